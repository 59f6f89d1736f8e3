"""Each of these views fits JupyterLab at 1280 x 720, a projector, and the width of a phone."""

from pathlib import Path

import pytest

import caffeviz.course
from tests.browser.test_training import SOLVERS

H100 = str(Path(caffeviz.course.__file__).with_name("data") / "h100_profile.json")
STATE = str(Path(__file__).parents[1] / "data" / "written" / "tiny_iter_5.solverstate")
STALE = "x = Blob.from_array(np.random.default_rng(0).normal(size={})); x.mutable_gpu_data()[0] = 1\n"
LENET = (
    "import tempfile; from caffeviz.course.lenet import write_deploy\n"
    "with tempfile.TemporaryDirectory() as folder: net = caffeviz.Net(write_deploy(folder), caffeviz.TEST)\n"
    "net.forward(data=np.ones((1, 1, 28, 28)))\n"
)
MODEL = (
    "from caffeviz.proto import NetParameter\n"
    "blob = Blob.from_array(np.random.default_rng(0).normal(size=(8, 4, 3, 3))).to_proto()\n"
    "names = [f'stage_{i}/' + 'bottleneck_branch_' * 3 for i in range(30)]\n"
    "model = NetParameter(layer=[dict(name=n, type='Convolution', top=[n], blobs=[blob]) for n in names])\n"
)
#: The code, and the readout or panel that must be in sight.
VIEWS = {
    "channels": (STALE.format((2, 256, 6, 6)) + "view = show(x, selection=(1, 200, 1, 1))", ".cvb-readout"),
    "compare": (
        STALE.format((3, 32, 32)) + "view = show(x, side='both', selection=(0, 1, 1))",
        ".cvb-readout",
    ),
    "explainer": ("view = show(caffeviz.profiling.Gemm(64, 500, 784, 'NT'))", ".cv-gm-sum"),
    "speed": (f"view = show({H100!r}, row=-1)", ".cv-pf-detail"),
    "roofline": (f"view = show({H100!r}, tab='roofline')", ".cv-pf-detail"),
    "net": (LENET + "view = show(net, selection='conv2')", ".cvb-readout"),
    "model": (MODEL + "view = show(model)", "th:text('histogram')"),
    "solverstate": (f"view = show({STATE!r}, blob='history[2]')", ".cvb-readout"),
    "training": (SOLVERS + "solver = tiny_solver(); solver.step(50); view = show(solver)", ".cvt-reading"),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_fits_jupyterlab_and_a_projector(lab, name):
    code, selector = VIEWS[name]
    lab.resize(1280, 720)
    view = lab.show(code)
    readout = view.locator(selector).first
    assert lab.misfits(view, view, readout) == []
    lab.execute("view.projector = True")
    lab.page.locator(".cv-projector").wait_for()
    for size in [(1280, 720), (1024, 768)]:
        lab.resize(*size)
        assert lab.misfits(view, view, readout) == []


@pytest.mark.parametrize("name", VIEWS)
def test_on_a_phone_nothing_is_too_wide_or_overprinted(saved, name):
    saved.resize(360, 740)
    view = saved.show(VIEWS[name][0])
    assert saved.misfits(view, view.locator(".cv-title")) == []


def test_on_a_phone_a_nets_chosen_layer_and_its_readout_are_in_sight_together(saved):
    saved.resize(360, 740)
    view = saved.show(VIEWS["net"][0])
    assert saved.misfits(view, view.locator(".cvn-listing"), view.locator(".cvb-readout")) == []


@pytest.mark.parametrize("name", ["model", "solverstate"])
def test_on_a_phone_no_figure_of_a_table_is_cut(saved, name):
    saved.resize(360, 740)
    listing = saved.show(VIEWS[name][0]).locator(".cvn-listing")
    assert listing.evaluate("rows => rows.scrollWidth - rows.clientWidth") == 0
