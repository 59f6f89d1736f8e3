import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffeviz import Net
from caffeviz.pycaffe import NetSpec
from caffeviz.pycaffe import layers as L
from caffeviz.pycaffe.coord_map import AxisMismatchException, coord_map_from_to, crop

ONES = {"num_output": 1, "bias_term": False, "weight_filler": {"value": 1}}


def image():
    return L.Input(shape={"dim": [1, 1, 40, 40]})


def upsample(top, factor):
    return L.Deconvolution(top, convolution_param={"kernel_size": 2 * factor, "stride": factor, **ONES})


def test_fcn_8s_gets_its_published_offsets():
    data = top = image()
    pools = []
    for pad in 100, 1, 1, 1, 1:
        top = L.ReLU(L.Convolution(top, kernel_size=3, pad=pad, **ONES), in_place=True)
        pools.append(top := L.Pooling(top, kernel_size=2, stride=2))
    top = L.Dropout(L.Convolution(top, kernel_size=7, **ONES))
    crops = [crop(upsample(top, 32), data)]
    for pool in pools[3], pools[2]:
        top = upsample(top, 2)
        crops.append(crop(L.Convolution(pool, kernel_size=1, **ONES), top))
        top = L.Eltwise(top, crops[-1])
    crops.append(crop(upsample(top, 8), data))
    found = [each.to_proto().layer[-1].crop_param for each in crops]
    assert [(options.axis, *options.offset) for options in found] == [(2, 19), (2, 5), (2, 9), (2, 31)]


@given(st.integers(0, 2), st.integers(0, 2), st.integers(1, 2), st.integers(4, 7))
def test_a_cropped_blur_is_centred_on_its_dot(half_height, half_width, dilation, pad):
    n = NetSpec()
    n.data = image()
    kernel = {"kernel_h": 2 * half_height + 1, "kernel_w": 2 * half_width + 1}
    n.blur = crop(L.Convolution(n.data, dilation=dilation, pad=pad, **kernel, **ONES), n.data)
    dot = np.zeros((1, 1, 40, 40))
    dot[0, 0, 15, 22] = 1
    assert np.argwhere(Net(n.to_proto()).forward(data=dot)["blur"][0, 0]).mean(axis=0).tolist() == [15, 22]


def test_scripts_import_it_from_caffe(caffe):
    from caffe.coord_map import crop as imported

    assert imported is crop


def test_what_no_crop_can_line_up_is_refused():
    data = image()
    for options, cause in (
        ({"stride": 2}, "scales"),
        ({}, "not negative"),
        ({"kernel_size": 2, "pad": 1}, "whole"),
    ):
        with pytest.raises(AssertionError, match=cause):
            crop(L.Convolution(data, **{"kernel_size": 3} | options), data)
    with pytest.raises(RuntimeError, match="do not come from one blob"):
        coord_map_from_to(L.InnerProduct(data), data)
    with pytest.raises(AxisMismatchException):
        coord_map_from_to(L.Convolution(L.Convolution(data, kernel_size=1), kernel_size=1, axis=2), data)
