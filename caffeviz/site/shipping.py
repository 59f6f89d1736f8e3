"""What a student takes from the site to their own computer: caffeviz as a wheel, and the folder of lessons."""

import base64
import hashlib
import io
import re
import tarfile
import time
import zipfile
from collections.abc import Mapping
from importlib.metadata import distribution
from pathlib import Path

import caffeviz
from caffeviz.course.handout import find_lessons, notebook_bytes, read_student_copy

WHEEL = f"caffeviz-{caffeviz.__version__}-py3-none-any.whl"
FOLDER = "caffeviz-course"  # The one that `caffeviz lab` opens.
_INFO = f"caffeviz-{caffeviz.__version__}.dist-info"


def write_zip(path: Path, files: Mapping[str, bytes], compression: int = zipfile.ZIP_DEFLATED) -> None:
    """Without dates, so that the same files give the same archive."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o100644 << 16  # A file that all may read.
            archive.writestr(member, content, compression)


def package_files() -> dict[str, bytes]:
    """This package and its metadata, without the lessons, which hold their solutions."""
    package = Path(caffeviz.__file__).parent
    names = [path.relative_to(package.parent) for path in sorted(package.rglob("*")) if path.is_file()]
    files = {
        name.as_posix(): (package.parent / name).read_bytes()
        for name in names
        if not any(part in ("__pycache__", "notebooks") or part.startswith(".") for part in name.parts)
    }
    installed = distribution("caffeviz")
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        # An editable install keeps the version that it was made with.
        text = re.sub(
            r"(?m)^Version: .*", f"Version: {caffeviz.__version__}", installed.read_text(name) or ""
        )
        files[f"{_INFO}/{name}"] = text.encode()
    return files


def write_wheel(folder: Path) -> None:
    """A wheel for pip. Its lessons are the students' copies, so that it gives no solution away."""
    files = package_files()
    for path in find_lessons():
        files[f"caffeviz/course/notebooks/{path.name}"] = notebook_bytes(read_student_copy(path))
    files[f"{_INFO}/WHEEL"] = (
        b"Wheel-Version: 1.0\nGenerator: caffeviz\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    )
    record = [f"{_INFO}/RECORD,,"]
    for name, content in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        record.append(f"{name},sha256={digest},{len(content)}")
    write_zip(folder / WHEEL, files | {f"{_INFO}/RECORD": "\n".join(record).encode()})


def write_handout(folder: Path, handout: Path) -> None:
    """A zip file to click on, and a tar file for the commands: tar can unpack without overwriting, on every system."""
    paths = [path for path in sorted(handout.rglob("*")) if path.is_file()]
    files = {f"{FOLDER}/{path.relative_to(handout).as_posix()}": path.read_bytes() for path in paths}
    write_zip(folder / f"{FOLDER}.zip", files)
    with tarfile.open(folder / f"{FOLDER}.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), int(time.time())
            archive.addfile(member, io.BytesIO(content))
