"""Running another program for one step of a job."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path


def path_with_our_commands() -> str:
    """PATH as it would be had this environment been activated: with ``caffeviz`` and its neighbours on it."""
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes]
    ours = [folder for folder in folders if shutil.which("caffeviz", path=folder)]
    return os.pathsep.join([*ours[:1], os.environ.get("PATH", os.defpath)])


def run_tool(job: str, *command: str | Path, cwd: Path) -> None:
    """Run a program, and quote its last errors if it fails."""
    program = shutil.which(command[0]) or command[0]  # On Windows, npm is npm.cmd.
    environment = os.environ | {"PATH": path_with_our_commands()}  # nbgrader looks for alembic there.
    done = subprocess.run(
        [program, *command[1:]], cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        lines = done.stdout.decode(errors="replace").strip().splitlines()
        last = ([line.strip() for line in lines if re.search(r"(?i)error:|error\]", line)] or lines)[-6:]
        raise RuntimeError("\n".join([f"could not {job}:", *last]))
