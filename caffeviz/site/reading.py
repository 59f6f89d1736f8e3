"""A lesson as a page to read: its student's copy is run once, so that no output can hold a solution."""

import html
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import mistune
import nbformat
from latex2mathml.converter import convert
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from caffeviz.course.refresh import kernel
from caffeviz.site.session import PAGE

_PRELUDE = "__import__('caffeviz.site.session').site.session.display_pages()"
_ADDRESS = re.compile(r"""(<\w[^<>]*?\s(?:src|href)=)(["'])(.*?)\2""")


class Lesson(NamedTuple):
    name: str  # The notebook's, without its suffix.
    title: str
    question: str
    needs: str  # What it needs that a browser lacks; empty if it runs there.
    parts: list[tuple[str, str]]  # (kind, HTML), where the kinds are those of templates/lesson.html.
    views: dict[str, str]  # Saved pages by file name.


def _markdown(text: str) -> str:
    renderer = mistune.HTMLRenderer(escape=False, allow_harmful_protocols=["attachment:"])
    render: Any = mistune.create_markdown(
        renderer=renderer, plugins=["table", "strikethrough", "url", "math"]
    )
    render.renderer.register("inline_math", lambda _, tex: convert(tex))
    render.renderer.register("block_math", lambda _, tex: convert(tex, display="block"))
    return render(text)


def _prose(cell: Any) -> str:
    """Links to notebooks lead to their pages, and other local links into JupyterLite's files."""

    def moved(match: re.Match[str]) -> str:
        target = match[3]
        if attached := cell.get("attachments", {}).get(unquote(target.removeprefix("attachment:"))):
            kind, data = next(iter(attached.items()))
            target = html.escape(f"data:{kind};base64,{data}")
        elif not re.match(r"[\w+.-]+:|/|#", target):
            page, is_lesson = re.subn(r"\.ipynb(?=#|$)", ".html", target)
            target = page if is_lesson else f"../files/{target}"
        return f"{match[1]}{match[2]}{target}{match[2]}"

    def anchored(heading: re.Match[str]) -> str:
        name = re.sub(r"<.*?>", "", heading[2]).replace(" ", "-")  # As Jupyter names them.
        return f'<h{heading[1]} id="{name}">{heading[2]}</h'

    return re.sub(r"<h(\d)>(.*?)</h", anchored, _ADDRESS.sub(moved, _markdown(cell.source)))


def _output(data: dict[str, str]) -> tuple[str, str]:
    if "text/html" in data:
        return "rich", data["text/html"]
    for kind in data.keys() & {"image/png", "image/jpeg"}:
        return "rich", f'<img alt="" src="data:{kind};base64,{html.escape(data[kind])}">'
    if "image/svg+xml" in data:
        return "rich", data["image/svg+xml"]
    return "text", html.escape(data.get("text/plain", "").rstrip())


def read_lesson(path: Path) -> Lesson:
    """Run a student's copy in its folder. A cell that fails for want of an answer shows no output."""
    notebook = nbformat.read(path, as_version=4)
    with kernel(path.parent, allow_errors=True) as run:
        run(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(_PRELUDE)]))
        run(notebook)

    parts: list[tuple[str, str]] = []
    views: dict[str, str] = {}
    unanswered = False
    for number, cell in enumerate(notebook.cells, 1):
        if cell.cell_type == "markdown":
            parts.append(("prose", _prose(cell)))
        if cell.cell_type != "code" or not cell.source.strip():
            continue
        parts.append(("code", highlight(cell.source, PythonLexer(), HtmlFormatter(nowrap=True))))
        if "YOUR CODE HERE" in cell.source:
            unanswered = True
            parts.append(("exercise", ""))
            continue
        for output in cell.outputs:
            if output.output_type == "error":
                if not (unanswered or "raises-exception" in cell.metadata.get("tags", ())):
                    raise ValueError(f"{path.name}: cell {number} raised {output.ename}: {output.evalue}")
            elif output.get("name") == "stdout":
                parts.append(_output({"text/plain": output.text}))
            elif PAGE in output.get("data", {}):
                file = f"{path.stem}-{len(views) + 1}.html"
                views[file] = output.data[PAGE]
                parts.append(("view", quote(file)))
            elif "data" in output:
                parts.append(_output(output.data))

    opening = next((cell.source for cell in notebook.cells if cell.cell_type == "markdown"), "")
    title, question = (re.search(pattern, opening, re.M) for pattern in (r"^# +(.+)", r"^\*\*(.+\?)\*\*$"))
    return Lesson(
        path.stem,
        title[1].replace("`", "") if title else path.stem,
        question[1].replace("`", "") if question else "",
        needs(notebook),
        parts,
        views,
    )


def needs(notebook: Any) -> str:
    return notebook["metadata"].get("caffeviz", {}).get("needs", "")
