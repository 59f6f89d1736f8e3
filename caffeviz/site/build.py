"""Putting the site together in a temporary folder, and only then into its place."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from caffeviz.course.handout import hand_out, notebook_bytes, read_notebook
from caffeviz.site import lite, runtime
from caffeviz.site.reading import Lesson, needs, read_lesson
from caffeviz.site.session import run_program
from caffeviz.util import atomic
from caffeviz.views import palette

_HERE = Path(__file__).parent
_MANIFEST = ".caffeviz-site"  # The files that the last build wrote: the only ones that the next may replace.
_ONLY_FOR_NOTEBOOKS = {"ipykernel", "jedi", "micropip", "parso", "piplite", "pyodide-kernel"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"), autoescape=True, undefined=jinja2.StrictUndefined
)


def build_site(folder: Path, source: Path | None = None, report: Callable[[str], object] = print) -> None:
    """Build the site, with the lessons in ``source`` or else the course's. A failure leaves ``folder`` as it was."""
    ours = _built_earlier(folder)
    with tempfile.TemporaryDirectory(prefix="caffeviz-site-") as temporary:
        work, site = Path(temporary), Path(temporary, "site")
        notebooks, _, others, _ = hand_out(work / "files", source=source)
        for line in others.report():
            report(line)
        for path in notebooks:
            _adapt(path, "caffeviz lab --source FOLDER" if source else "caffeviz lab")
        shutil.copytree(work / "files", work / "run")  # Lessons write files, which students should not get.
        lessons = []
        for path in notebooks:
            report(f"Running {path.name}")
            lessons.append(read_lesson(work / "run" / path.name))

        report("Fetching and compiling Python for the browser")
        wheels = runtime.download(work / "downloads")
        extensions = [wheels["anywidget"], wheels.pop("jupyterlab-widgets")]
        packages = runtime.assemble(
            work / "pyodide", work / "downloads", [*wheels.values(), *lite.kernel_wheels()]
        )
        report("Building JupyterLite")
        lite.build_lite(work / "lite", site, work / "files", extensions, list(packages))
        _write_pages(site, lessons, packages)
        shutil.copytree(work / "pyodide", site / "static" / "pyodide")
        _publish(site, folder, ours)


def _adapt(path: Path, command: str) -> None:
    """Name the browser's kernel in a notebook, and say in its first cell if it cannot run there."""
    notebook = read_notebook(path)
    notebook["metadata"]["kernelspec"] = {"name": "python", "display_name": "Python", "language": "python"}
    if needs(notebook):
        note = (
            f"> **This lesson needs {needs(notebook)}, which Python in a browser lacks.** "
            f"To run it, install caffeviz on your own computer and type `{command}`."
        )
        first = notebook["cells"][0]
        if first["cell_type"] == "markdown":
            first["source"] += f"\n\n{note}"
        else:
            notebook["cells"].insert(
                0, {"cell_type": "markdown", "id": "needs", "metadata": {}, "source": note}
            )
    path.write_bytes(notebook_bytes(notebook))


def _examples() -> list[dict[str, str]]:
    """Each file's first line is a comment with its title."""
    texts = [path.read_text("utf-8") for path in sorted((_HERE / "examples").glob("*.txt"))]
    return [{"title": text.partition("\n")[0].removeprefix("# "), "code": text.rstrip()} for text in texts]


def _write_pages(site: Path, lessons: list[Lesson], packages: dict[str, Path]) -> None:
    def write(name: str, text: str) -> None:
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text, encoding="utf-8")

    def render(name: str, template: str, **values: Any) -> None:
        write(name, _TEMPLATES.get_template(template).render(root="../" * name.count("/"), **values))

    shutil.copytree(_HERE / "static", site / "static", dirs_exist_ok=True)
    shared = Path(palette.__file__).with_name("shared") / "host.css"
    write("static/views.css", palette.style_sheet() + shared.read_text("utf-8"))
    write(".nojekyll", "")  # Or GitHub Pages would leave out names that start with an underscore.

    examples = _examples()
    write("static/player.html", run_program(examples[0]["code"])["pages"][0])
    render("index.html", "front.html", lessons=lessons)

    unused = [packages[name] for name in _ONLY_FOR_NOTEBOOKS]
    fetched = [path for path in unused[0].parent.iterdir() if path not in unused]
    settings = {
        "examples": examples,
        "options": {
            "packages": [name for name in packages if name not in _ONLY_FOR_NOTEBOOKS],
            "env": runtime.ENVIRONMENT,
        },
        "bytes": sum(path.stat().st_size for path in fetched if path.suffix != ".mjs"),
    }
    render("try.html", "try.html", settings=settings)

    for lesson in lessons:
        render(f"lessons/{lesson.name}.html", "lesson.html", lesson=lesson)
        for name, page in lesson.views.items():
            write(f"lessons/views/{name}", page)


def _built_earlier(folder: Path) -> set[str]:
    if (folder / _MANIFEST).is_file():
        return set(json.loads((folder / _MANIFEST).read_bytes()))
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise FileExistsError(f"{folder} exists, and caffeviz site did not make it; name a new folder")
    return set()


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _publish(site: Path, folder: Path, ours: set[str]) -> None:
    """Replace the last build's files, and leave what others have added, such as a git folder or a CNAME."""
    new, there = _files_in(site), _files_in(folder)
    if taken := sorted(new & there - ours):
        raise FileExistsError(f"{folder / taken[0]} is in the way, and caffeviz site did not make it")
    folder.mkdir(parents=True, exist_ok=True)
    atomic.write_bytes(
        folder / _MANIFEST, json.dumps(sorted(new | ours)).encode()
    )  # In case this is cut short.
    for name in new:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(site / name, folder / name)
    for name in there & ours - new:
        (folder / name).unlink()
    atomic.write_bytes(folder / _MANIFEST, json.dumps(sorted(new)).encode())
