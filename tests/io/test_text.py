import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffeviz import io, load
from caffeviz.loading import load_with_skipped
from caffeviz.proto import BlobProto, Datum, NetParameter, SolverParameter
from tests.io.helpers import WRITTEN, damage

CLEAN = (WRITTEN / "tiny.prototxt").read_bytes().replace(b"\r\n", b"\n")
FORK = """name: "ssd"  # shuffle_param { in a comment
layer {
  name: "a } b"
  shuffle_param { order: 0 order: [2, 3] inner < x: "}" > }
  convolution_param { num_ouput: 3, engine: MKL2017; pad: 1 }
  extras: [{ a: 1 }, { b: -inf }]
  note: "one"
        "two"
  top: "t"
}
eval_type: - 3"""


@pytest.fixture
def file(tmp_path):
    def write(content, name="net.prototxt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        b"# old Mac\r" + CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", " # 卷积層 乗\n".encode("gbk")),
        "# größe \x85 x\n".encode("latin-1") + CLEAN,
        CLEAN.replace(b"  ", b"\t").rstrip(),
    ],
    ids=["bom", "crlf", "cr", "gbk", "latin-1", "tabs"],
)
def test_a_prototxt_as_people_save_it(file, content):
    assert load(file(content)) == load(WRITTEN / "tiny.prototxt")


@pytest.mark.parametrize("skip_unknown", [False, True])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('name: "a"\nlayer {\n  loss_weight: heavy\n}', "line 3: .*loss_weight: heavy"),
        ('name: "a"\nname: "b"', 'line 2: .*multiple.*name: "b"'),
        ('layer {\n name: "a\n}', 'line 2: .*quote.*name: "a'),
        ('layer {\n name: "a"\n\n', "line 2: .*ends inside a block"),
        ("layer { }\n}\nlayer { }", "line 2: .*}"),
        ('// a comment\nname: "a"', "line 1: .*// a comment"),
        ("layer {\n name: “a”\n}", "line 2: .*“a”"),
        ('\nname: "é"'.encode("latin-1"), "line 2: .*must be UTF-8"),
        ('name: "a"'.encode("utf-16"), ".*UTF-16"),
        (r'name: "C:\Users"', "line 1: .*backslash"),
        ("", ".*empty"),
        ("# nothing\n", ".*empty"),
        ("x { " * 5000 + "}" * 5000, "line 1: .*more than 100 deep"),
    ],
    ids=range(13),
)
def test_errors_give_file_line_and_text(file, content, cause, skip_unknown):
    with pytest.raises(ValueError, match=rf"net\.prototxt: {cause}"):
        io.read_net_params_from_text_file(file(content), skip_unknown=skip_unknown)


def test_a_forks_field_gives_its_line_and_the_nearest_name(file):
    with pytest.raises(ValueError, match=r'net\.prototxt: line 2: .*"num_ouput".*"num_output".*skip_unknown'):
        load(file("layer { convolution_param {\n num_ouput: 3 } }"))


def test_a_forks_fields_are_skipped_and_listed(file):
    net, skipped = load_with_skipped(file(FORK))
    layer = {"name": "a } b", "top": ["t"], "convolution_param": {"pad": [1]}}
    assert net == NetParameter(name="ssd", layer=[layer])
    names = ["shuffle_param", "num_ouput", "MKL2017", "extras", "note", "eval_type"]
    assert [(skip.name, skip.line) for skip in skipped] == list(zip(names, [4, 5, 5, 6, 7, 11], strict=True))
    with pytest.warns(UserWarning, match="(?s)shuffle_param.*eval_type"):
        assert io.read_net_params_from_text_file(file(FORK), skip_unknown=True) == net


def test_an_error_after_a_skip_keeps_its_line(file):
    with pytest.raises(ValueError, match="line 9: "):
        load_with_skipped(file(FORK.replace('top: "t"', "top: 1")))


def test_load_tells_a_solver_from_a_net(file):
    assert load(file("debug_info: true\nbase_lr: 0.5")) == SolverParameter(debug_info=True, base_lr=0.5)
    assert load(file('net_param { name: "n" }')).net_param.name == "n"
    with pytest.raises(ValueError, match=r"line 1: .*SolverParameter.*base_rl.*base_lr"):
        load(file("base_rl: 1\nmax_iter: 2"))


@given(st.text(), st.lists(st.floats(width=32, allow_nan=False)), st.binary())
def test_printed_text_parses_back(name, values, raw):
    for message in (NetParameter(name=name, layer=[{"loss_weight": values}]), Datum(data=raw, label=-1)):
        assert io.parse_text(io.format_proto(message), type(message))[0] == message


def test_print_cuts_long_arrays(capsys):
    io.print_proto(BlobProto(data=range(1000), num=1), max_values=2)
    assert capsys.readouterr().out == "num: 1\ndata: 0.0\ndata: 1.0\n# ... and 998 more values\n"


@given(
    st.sampled_from([CLEAN, FORK.encode()]),
    st.floats(0, 1),
    st.lists(st.tuples(st.integers(0, 999), st.sampled_from(b"{}<>[]:\"'\\#-.,;\n0x\xff")), max_size=6),
    st.booleans(),
)
def test_damaged_text_parses_or_raises_value_error(content, cut, edits, skip_unknown):
    text = damage(content, cut, edits).decode("utf-8", "surrogateescape")
    with contextlib.suppress(ValueError):
        net = io.parse_text(text, NetParameter, skip_unknown)[0]
        assert io.parse_text(io.format_proto(net), NetParameter)[0] == net


def test_a_net_and_a_solver_in_each_other_s_place_are_named():
    with pytest.raises(ValueError, match="looks like a SolverParameter"):
        io.read_net_params_from_text_file(WRITTEN / "tiny_solver.prototxt")
    with pytest.raises(ValueError, match="looks like a NetParameter"):
        io.read_solver_params_from_text_file(WRITTEN / "tiny.prototxt")


@pytest.mark.parametrize("skip_unknown", [False, True])
@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("layer {\n blobs_lr: 0 }", r"param \{ lr_mult: 0 \}"),
        ("layer {\n blobs_lr: [1, 2] }", r"param \{ lr_mult: \.\.\. \}"),
        ("layer {\n weight_decay: 1 }", r"param \{ decay_mult: 1 \}"),
        ("layer {\n param: 'w' }", r"param \{ name: 'w' \}"),
        ("layer {\n type: SOFTMAX_LOSS }", 'type: "SoftmaxWithLoss"'),
        ("layer {\n type: BatchNorm }", 'type: "BatchNorm"'),
        ("layer {\n kernelsize: 3 }", "kernel_size inside.*convolution_param"),
        ("layer {\n convolution_param { biasterm: false } }", "write bias_term"),
        ("layer {\n layer { name: 'a' } }", "called 'layers'"),
        ("layers {\n type: 'Convolution' }", "'layers' to 'layer'.*type: CONVOLUTION"),
        ("layers {\n type: InnerProduct }", "type: INNER_PRODUCT"),
        ("layers {\n type: 'RELU' }", "type: RELU"),
        ("layers {\n type: 'Scale' }", "'layers' to 'layer'"),
        ("layers {\n type: BatchNorm }", "'layers' to 'layer'"),
        ("layers {\n param { lr_mult: 1 } }", "blobs_lr for lr_mult"),
        ("layers {\n propagate_down: false }", "only a 'layer' block"),
        ("layer {\n type: 4 }", 'type: "Convolution"'),
        ("layer {\n lr_mult: 0 }", "inside param"),
        ("layer { param {\n blobs_lr: 0 } }", "write lr_mult"),
        ("layers {\n decay_mult: 0 }", "write weight_decay"),
        ("layers {\n kernelsize: 3 }", "kernel_size inside.*convolution_param"),
        ("layers { layer {\n kernel_size: 3 } }", "kernelsize for kernel_size"),
        ("layers { layer {\n type: CONVOLUTION } }", '"conv"'),
        ("layers { layer {\n pooling_param { } } }", "no pooling_param"),
        ("base_lr: 1\n type: ADAM", 'type: "Adam"'),
        ("base_lr: 1\n solver_type: 'RMSProp'", 'type: "RMSProp"'),
        ("base_lr: 1\n solver_type: Nesterov", 'type: "Nesterov"'),
    ],
)
def test_mixed_spellings_are_explained_and_never_skipped(file, text, advice, skip_unknown):
    with pytest.raises(ValueError, match=f"line 2: .*{advice}") as error:
        load(file(text), skip_unknown=skip_unknown)
    assert "fork" not in str(error.value).partition("line 2")[2]


@pytest.mark.parametrize("block", ["layer", "layers"])
@pytest.mark.parametrize(("value", "mode"), [("false", 1), ("True", 0), ("0", 1)])
def test_ceil_mode_is_read_as_round_mode(file, block, value, mode):
    path = file(f"{block} {{ pooling_param {{ ceil_mode: {value}, pad: 1 }} }}")
    assert load(path) == NetParameter(layer=[{"pooling_param": {"round_mode": mode, "pad": 1}}])
    assert load_with_skipped(path)[1] == []


@pytest.mark.parametrize(
    "text",
    [
        "layer { type: 'BN' bn_param { eps: 1 } name: 'norm' }",
        "layer: [{ name: 'other' }, { type: 'BN' bn_param { eps: 1 } name: 'no' 'rm' }]",
        "layers { type: BN bn_param { eps: 1 } name: 'norm' }",
        "layers { layer { type: 'BN' bn_param { eps: 1 } num_output: 3 name: 'norm' } }",
    ],
)
def test_a_forks_layer_keeps_its_type_and_owns_what_was_skipped(file, text):
    net, skipped = load_with_skipped(file(text))
    assert (net.layer[-1].name, net.layer[-1].type) == ("norm", "BN")
    assert {skip.layer for skip in skipped} == {"norm"}
    assert skipped[-1].path[-1] == "bn_param"
