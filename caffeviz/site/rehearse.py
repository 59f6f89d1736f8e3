"""Run under Pyodide by the build: run notebooks in the kernel that the site uses.

Each is written again with its outputs, under the suffix .rehearsed, and a line then tells the build so.
"""

import json
import os
from pathlib import Path
from typing import Any

import piplite.piplite
import pyodide_kernel
from js import console

import caffeviz


async def _outputs_of(code: str) -> list[dict[str, Any]]:
    """Only what shows whether it worked: the text of what it displayed, and its error."""
    outputs: list[dict[str, Any]] = []

    def displayed(data: dict[str, str], *_: Any) -> None:
        outputs.append({"output_type": "display_data", "data": {"text/plain": data.get("text/plain", "")}})

    pyodide_kernel.ipython_shell.display_pub.display_data_callback = displayed
    reply = await pyodide_kernel.kernel_instance.run(code)
    if reply["status"] == "error":
        name = reply["ename"].rstrip("'>").rpartition("'")[2]  # It comes as "<class 'NameError'>".
        outputs.append({"output_type": "error", "ename": name, "evalue": reply["evalue"]})
    return outputs


async def main(*names: str) -> None:
    piplite.piplite._PIPLITE_DISABLE_PYPI = True
    pyodide_kernel.ipython_shell.send_comm = lambda *_: None
    console.log("rehearsal: next")
    for name in names:
        os.chdir("/drive")
        pyodide_kernel.ipython_shell.reset()
        caffeviz.reset()
        path = Path("/drive", name)
        notebook = json.loads(path.read_bytes())
        for cell in notebook["cells"]:
            if cell["cell_type"] == "code":
                cell["outputs"] = await _outputs_of(cell["source"])
        path.with_suffix(".rehearsed").write_text(json.dumps(notebook))
        console.log("rehearsal: next")
