"""Putting the site together in a temporary folder, and only then into its place."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import jinja2

from caffeviz.course.handout import hand_out, notebook_bytes, read_notebook
from caffeviz.site import lite, runtime, shipping
from caffeviz.site.needs import Need, Report, find_needs, require_sound
from caffeviz.site.reading import Lesson, read_lesson
from caffeviz.site.running import run_here
from caffeviz.site.session import run_program
from caffeviz.util import atomic
from caffeviz.views import palette

_HERE = Path(__file__).parent
_MANIFEST = ".caffeviz-site"  # The files that the last build wrote: the only ones that the next may replace.
_ONLY_FOR_NOTEBOOKS = {"ipykernel", "jedi", "micropip", "parso", "piplite", "pyodide-kernel"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"), autoescape=True, undefined=jinja2.StrictUndefined
)


def build_site(folder: Path, source: Path | None = None, report: Report = print) -> None:
    """Build the site, with the lessons in ``source`` or else the course's. A failure leaves ``folder`` as it was."""
    ours = _built_earlier(folder)
    with tempfile.TemporaryDirectory(prefix="caffeviz-site-") as temporary:
        work, site = Path(temporary), Path(temporary, "site")
        notebooks, _, others, _ = hand_out(work / "files", source=source)
        _require_plain_names(work / "files")
        for line in others.report():
            report(line)
        (work / "install").mkdir()
        shipping.write_wheel(work / "install")
        shipping.write_handout(work / "install", work / "files")

        shutil.copytree(work / "files", work / "run")  # Lessons write files, which students should not get.
        ran = {path.stem: _run_for_page(work / "run" / path.name, report) for path in notebooks}

        report("Fetching and compiling Python for the browser")
        wheels = runtime.download(work / "downloads")
        extensions = [wheels["anywidget"], wheels.pop("jupyterlab-widgets")]
        packages = runtime.assemble(
            work / "pyodide", work / "downloads", [*wheels.values(), *lite.kernel_wheels()]
        )
        report("Trying the solved lessons in the browser's Python")
        solved = hand_out(work / "solved", solutions=True, source=source).lessons
        needs = find_needs(solved, ran, work / "pyodide", report)
        for path in notebooks:
            _adapt(path, needs.get(path.stem))

        report("Building JupyterLite")
        lite.build_lite(work / "lite", site, work / "files", extensions, list(packages))
        lessons = [read_lesson(name, notebook) for name, notebook in ran.items()]
        _write_pages(site, lessons, needs, packages, own_lessons=bool(source))
        shutil.copytree(work / "pyodide", site / "static" / "pyodide")
        shutil.copytree(work / "install", site / "install")
        _publish(site, folder, ours)


def _require_plain_names(files: Path) -> None:
    """JupyterLite puts a file's name into an address as it is."""
    for name in sorted(_files_in(files)):
        if signs := [sign for sign in "#?%" if sign in name]:
            raise ValueError(f"{name} could not be opened in a browser: rename it without the {signs[0]}")


def _run_for_page(path: Path, report: Report) -> Any:
    report(f"Running {path.name}")
    notebook = run_here(path)
    if library := require_sound(path, notebook):
        report(f"  Its page lacks outputs, since {library} is not installed here.")
    return notebook


def _adapt(path: Path, need: Need | None) -> None:
    """Name the browser's kernel in a notebook, and say in its first cell if it cannot run there."""
    notebook = read_notebook(path)
    notebook["metadata"]["kernelspec"] = {"name": "python", "display_name": "Python", "language": "python"}
    if need:
        note = (
            f"> **This lesson needs {need.what}, so it cannot run in a browser.** The site's "
            "[Install page](#install-caffeviz) gives the commands that open it on your own computer."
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


def _write_pages(
    site: Path, lessons: list[Lesson], needs: dict[str, Need], packages: dict[str, Path], own_lessons: bool
) -> None:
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
    write("static/player.html", run_program(examples[0]["code"], lambda text: None)["pages"][0])
    render("index.html", "front.html", lessons=lessons, needs=needs)
    files = {"wheel": shipping.WHEEL, "folder": shipping.FOLDER}
    render("install.html", "install.html", lessons=lessons, needs=needs, own_lessons=own_lessons, **files)

    unused = [packages[name] for name in _ONLY_FOR_NOTEBOOKS]
    fetched = [path for path in unused[0].parent.iterdir() if path not in unused]
    settings = {
        "examples": examples,
        "options": {
            "packages": [name for name in packages if name not in _ONLY_FOR_NOTEBOOKS],
            "env": runtime.ENVIRONMENT,
        },
        "sizes": {path.name: path.stat().st_size for path in sorted(fetched) if path.suffix != ".mjs"},
    }
    render("try.html", "try.html", settings=settings)

    for lesson in lessons:
        render(f"lessons/{lesson.name}.html", "lesson.html", lesson=lesson, need=needs.get(lesson.name))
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
