"""The views of nets and their files, in JupyterLab and as saved pages."""

from pathlib import Path

from playwright.sync_api import expect

from tests.views.databases import NASTY

WRITTEN = Path(__file__).parents[1] / "data" / "written"


def lenet(place, folder):
    return place.show(
        "from caffeviz.course.lenet import write_deploy\n"
        f"net = caffeviz.Net(write_deploy({str(folder)!r}), caffeviz.TEST)\n"
        "caffeviz.set_mode_gpu()\n"
        "net.forward(data=np.ones((1, 1, 28, 28)))\n"
        "view = show(net)"
    )


def test_heads_are_drawn_and_a_click_opens_filters_or_a_blob(place, tmp_path):
    view = lenet(place, tmp_path)
    graph, pane = view.locator(".cvn-graph"), view.locator(".cvn-pane")
    expect(graph.locator("[data-blob=pool1]")).to_have_text("→ pool11×20×12×1211.5 kBGPU")
    expect(graph.locator("[data-blob=data]")).to_contain_text("both")
    expect(pane).to_contain_text("conv1.weights")
    graph.locator("[data-layer=conv2]").click()
    expect(pane).to_contain_text("conv2.weights")
    graph.locator("[data-layer=conv1]").click()
    expect(pane).to_contain_text("conv1.weights20 × 1 × 5 × 5")
    expect(pane.get_by_role("radio", name="Filter bank")).to_be_checked()
    expect(view.locator(".cvn-text")).to_contain_text("kernel_size: 5")
    graph.locator("[data-blob=pool2]").click()
    expect(pane).to_contain_text("HEAD_AT_GPU")
    expect(pane.locator("canvas")).to_be_visible()
    view.press("PageDown")
    expect(pane).to_contain_text("ip1.weights500 × 800")
    expect(view.locator(".cv-sr").last).to_contain_text("Layer ip1, InnerProduct")
    if place.live:
        place.expect_value("(view.selection, view.blob)", ("ip1", "ip1.weights"))
        place.expect_value("net.blobs['pool2'].data_memory.head.name", "HEAD_AT_GPU")

    view.get_by_role("radiogroup", name="Heads of").get_by_role("radio", name="diff").click()
    expect(graph.locator("[data-blob=pool1]")).to_contain_text("none")
    pane.get_by_role("button", name="Close").click()
    expect(pane).to_be_hidden()
    width = graph.bounding_box()["width"]
    view.get_by_role("button", name="Zoom out").click()
    assert graph.bounding_box()["width"] < 0.9 * width
    view.get_by_role("radio", name="Table").click()
    expect(view.locator(".cvn-listing").get_by_role("row", name="relu1")).to_contain_text("in place")


def test_refreshing_and_a_net_that_is_gone(lab, tmp_path):
    view = lenet(lab, tmp_path)
    lab.execute("net.blobs['pool1'].data[...] = 7; view.blob = 'pool1'")
    expect(view.locator(".cvn-pane")).to_contain_text("HEAD_AT_CPU")
    row = view.locator(".cvn-graph [data-blob=pool1]")
    expect(row).to_contain_text("GPU")
    view.get_by_role("button", name="Refresh").click()
    expect(row).to_contain_text("CPU")
    lab.execute("del net; import gc; gc.collect()")
    view.locator(".cvn-graph [data-blob=pool2]").click()
    expect(view.locator(".cvn-pane")).to_contain_text("no longer exists")


def test_a_caffemodel_lists_statistics_and_opens_each_blob(place):
    view = place.show(f"view = show({str(WRITTEN / 'tiny_iter_5.caffemodel')!r})")
    expect(view.get_by_role("row", name="conv.weights")).to_contain_text("2 × 1 × 7 × 7392 B-0.270.295")
    for name in ("conv.weights", "conv.bias", "ip.weights", "ip.bias"):
        view.get_by_role("button", name=name).click()
        expect(view.locator(".cvn-pane .cv-heading b")).to_have_text(name)
        expect(view.locator(".cvn-pane canvas")).to_be_visible()


def test_a_solverstate_steps_through_its_blobs(place):
    view = place.show(f"view = show({str(WRITTEN / 'tiny_iter_5.solverstate')!r}, blob='history[1]')")
    expect(view.locator(".cvn-pane")).to_contain_text("history[1]")
    view.press("PageDown")
    expect(view.locator(".cvn-pane")).to_contain_text("history[2]10 × 32")


def test_a_fork_draws_in_both_phases_and_its_names_stay_text(place, tmp_path):
    (path := tmp_path / "fork.prototxt").write_text(
        f'name: "{NASTY}"\n'
        'layer { name: "in" type: "Input" top: "x" input_param { shape { dim: [1, 3] } } }\n'
        f'layer {{ name: "{NASTY}" type: "Warp" bottom: "x" top: "{NASTY}" warp_param {{ by: 2 }} }}\n'
        'layer { name: "drop" type: "Dropout" bottom: "x" top: "y" include { phase: TRAIN } }',
        encoding="utf-8",
    )
    view = place.show(f"view = show({str(path)!r})")
    expect(view.locator(".cv-title")).to_have_text(NASTY)
    expect(view).to_contain_text('line 3: LayerParameter has no "warp_param"')
    view.get_by_role("button", name="cannot run").click()
    expect(view.locator(".cvn-title")).to_have_text(NASTY)
    expect(view.locator(".cvn-side")).to_contain_text("the layer type 'Warp' is not supported")
    expect(view.locator(".cvn-box")).to_have_count(3)
    view.get_by_role("radio", name="TEST").click()
    expect(view.locator(".cvn-box")).to_have_count(2)
    expect(view.locator("img")).to_have_count(0)


def test_choosing_a_far_layer_scrolls_to_it(saved):
    view = saved.show(
        "from caffeviz.proto import NetParameter\n"
        "layers = [dict(name=f'l{i}', type='TanH', bottom=[f'b{i}'], top=[f'b{i + 1}']) for i in range(300)]\n"
        "view = show(NetParameter(layer=layers), projector=True)"
    )
    far = view.locator("[data-layer=l250]")
    expect(far).not_to_be_in_viewport()
    view.get_by_label("Layer", exact=True).select_option("l250")
    expect(far).to_be_in_viewport()
