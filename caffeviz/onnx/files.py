"""Exporting from a prototxt and a caffemodel, which must belong together."""

import os
import warnings

from caffeviz import io
from caffeviz.io.protos import StrPath, naming
from caffeviz.net import TEST, Net, filter_net
from caffeviz.net.weights import few, load_weights
from caffeviz.onnx.deploy import require_deploy_net
from caffeviz.onnx.exporting import Export, export


def export_files(prototxt: StrPath, caffemodel: StrPath, path: StrPath) -> Export:
    for source in prototxt, caffemodel:
        if os.path.realpath(os.path.expanduser(source)) == os.path.realpath(os.path.expanduser(path)):
            raise ValueError(f"the ONNX file would replace {source}; give it a name of its own")
    # A training net or a fork's layer says more than the fork's first field, which Net refuses.
    with warnings.catch_warnings(action="ignore"):
        param = io.read_net_params_from_text_file(prototxt, skip_unknown=True)
    with naming(prototxt):
        require_deploy_net(filter_net(param, TEST).layer)
    net = Net(prototxt, TEST)
    filled = {blob.data_memory for blob in load_weights([net.layers], caffemodel)}  # Layers may share one.
    if lacking := [layer.name for layer in net.layers if {b.data_memory for b in layer.blobs} - filled]:
        raise ValueError(
            f"{caffemodel} has no weights for {few(lacking)}; is it the model of {prototxt}? "
            "If your code sets those weights, set them in Net.params and call Net.export_onnx"
        )
    return export(net, path)
