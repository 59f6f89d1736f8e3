"""Screenshot the views in JupyterLab for the manual: python -m docs.make_pictures [NAME ...]

Run it in the repository's root. It needs the test extra, and Chromium on the path.
"""

import io
import sys
from pathlib import Path

from PIL import Image

from tests.browser import harness

CELLS = {
    "player": """\
x = Blob.from_array([[1, 2], [3, 4]], name="x")
with record() as trace:
    x.gpu_data()
    total = x.data.sum()
    x.gpu_data()
show(trace, step=2)""",
    "predict": """\
x = Blob.from_array([1, 2, 3, 4], name="x")
with record() as trace:
    x.gpu_data()
    x.cpu_data()
    x.mutable_gpu_data()
show(trace, predict=True, step=1)""",
    "timeline": """\
batch, copying = caffeviz.pinned(np.ones(4_000_000, np.float32)), caffeviz.Stream()
with record() as blocking:
    for _ in range(8):
        caffeviz.host_work(0.0015, "decode")
        caffeviz.to_device(batch)
with record() as overlapped:
    for _ in range(8):
        caffeviz.host_work(0.0015, "decode")
        caffeviz.to_device(batch, stream=copying)
show(blocking.timeline("T4"), overlapped.timeline("T4"))""",
    "blob": """\
x = Blob.from_array(np.arange(24).reshape(2, 3, 4), name="x")
x.mutable_gpu_data()[0, 0] = -1
show(x, side="both", selection=(0, 0, 1))""",
    "profiler": """\
from importlib.resources import files
show(files("caffeviz.course") / "data" / "h100_profile.json")""",
    "explainer": 'show(caffeviz.Gemm(3, 5, 4, "NT"), cell=(2, 1))',
    "gallery": """\
from caffeviz.course.samples import FASHION_CLASSES, fashion_lmdb
show(fashion_lmdb(), classes=FASHION_CLASSES)""",
    "net": """\
from caffeviz.course.lenet import write_lenet
solver = caffeviz.SGDSolver(write_lenet("lenet").solver)
solver.step(50, progress=False)
show(solver.net)""",
}

folder = Path(__file__).with_name("pictures")
folder.mkdir(exist_ok=True)
with harness.chromium() as browser, harness.jupyterlab(browser) as lab:
    for name in sys.argv[1:] or CELLS:
        view = lab.show(CELLS[name])
        lab.page.wait_for_timeout(1500)  # Animations end, and the gallery counts its labels.
        picture = Image.open(io.BytesIO(view.screenshot())).convert("RGB")
        picture.quantize(256, Image.Quantize.FASTOCTREE).save(folder / f"{name}.png", optimize=True)
