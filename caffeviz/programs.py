"""Running another program for one step of a job."""

import re
import shutil
import subprocess
from pathlib import Path


def run_tool(job: str, *command: str | Path, cwd: Path) -> None:
    """Run a program, and quote its last errors if it fails."""
    program = shutil.which(command[0]) or command[0]  # On Windows, npm is npm.cmd.
    done = subprocess.run([program, *command[1:]], cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        lines = done.stdout.decode(errors="replace").strip().splitlines()
        last = ([line.strip() for line in lines if re.search(r"(?i)error:|error\]", line)] or lines)[-6:]
        raise RuntimeError("\n".join([f"could not {job}:", *last]))
