"""A lesson as a page to read: its student's copy is run once, so that no output can hold a solution."""

import html
import json
import re
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import mistune
from latex2mathml.converter import convert
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from caffeviz.site.needs import STARTER
from caffeviz.site.session import PAGE

_ADDRESS = re.compile(r"""(<\w[^<>]*?\s(?:src|href)=)(["'])(.*?)\2""")


class Lesson(NamedTuple):
    name: str  # The notebook's, without its suffix.
    title: str
    question: str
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


def _prose(text: str, attachments: dict[str, dict[str, str]]) -> str:
    """Links to notebooks lead to their pages, and other local links into JupyterLite's files."""

    def moved(match: re.Match[str]) -> str:
        target = match[3]
        if attached := attachments.get(unquote(target.removeprefix("attachment:"))):
            kind, data = next(iter(attached.items()))
            target = html.escape(f"data:{kind};base64,{data}")
        elif not re.match(r"[\w+.-]+:|/|#", target):
            page, is_lesson = re.subn(r"\.ipynb(?=#|$)", ".html", target)
            target = page if is_lesson else f"../files/{target}"
        return f"{match[1]}{match[2]}{target}{match[2]}"

    def anchored(heading: re.Match[str]) -> str:
        name = re.sub(r"<.*?>", "", heading[2]).replace(" ", "-")  # As Jupyter names them.
        return f'<h{heading[1]} id="{name}">{heading[2]}</h'

    return re.sub(r"<h(\d)>(.*?)</h", anchored, _ADDRESS.sub(moved, _markdown(text)))


def _output(data: dict[str, Any]) -> tuple[str, str]:
    """The richest form that a page without a kernel can show, in Jupyter's order of preference."""
    if "text/html" in data:
        return "rich", data["text/html"]
    if "text/markdown" in data:
        return "prose", _prose(data["text/markdown"], {})
    if "text/latex" in data:
        return "prose", _latex(data["text/latex"].strip())
    if "image/svg+xml" in data:
        return "rich", data["image/svg+xml"]
    for kind in filter(lambda kind: kind.startswith("image/"), data):
        return "rich", f'<img alt="" src="data:{html.escape(kind)};base64,{html.escape(data[kind])}">'
    if "application/json" in data:
        return "text", html.escape(json.dumps(data["application/json"], indent=2, ensure_ascii=False))
    if any(kind.startswith("application/") for kind in data):  # A script or a widget.
        return "live", ""
    return "text", html.escape(data.get("text/plain", "").rstrip())


def _latex(text: str) -> str:
    """One formula, or else text with formulas between dollar signs."""
    formula = text.strip("$")
    return _markdown(text) if "$" in formula else convert(formula, display="block")


def read_lesson(name: str, notebook: Any) -> Lesson:
    """From a student's copy that has been run. A cell that failed for want of an answer shows no error."""
    parts: list[tuple[str, str]] = []
    views: dict[str, str] = {}
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            parts.append(("prose", _prose(cell.source, cell.get("attachments", {}))))
        if cell.cell_type != "code" or not cell.source.strip():
            continue
        parts.append(("code", highlight(cell.source, PythonLexer(), HtmlFormatter(nowrap=True))))
        if STARTER in cell.source:
            parts.append(("exercise", ""))
            continue
        for output in cell.outputs:
            if output.get("name") == "stdout":
                parts.append(_output({"text/plain": output.text}))
            elif PAGE in output.get("data", {}):
                file = f"{name}-{len(views) + 1}.html"
                views[file] = output.data[PAGE]
                parts.append(("view", quote(file)))
            elif "ename" in output and "raises-exception" in cell.metadata.get("tags", ()):
                parts.append(_output({"text/plain": f"{output.ename}: {output.evalue}"}))
            elif "data" in output:
                parts.append(_output(output.data))

    opening = next((cell.source for cell in notebook.cells if cell.cell_type == "markdown"), "")
    title, question = (re.search(pattern, opening, re.M) for pattern in (r"^# +(.+)", r"^\*\*(.+\?)\*\*$"))
    return Lesson(
        name,
        title[1].replace("`", "") if title else name,
        question[1].replace("`", "") if question else "",
        parts,
        views,
    )
