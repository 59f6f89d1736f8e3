import copy
import csv
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2

from caffeviz import proto

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "caffeviz" / "proto" / "caffe.binpb"
Field = descriptor_pb2.FieldDescriptorProto


def schema(path):
    return descriptor_pb2.FileDescriptorSet.FromString(path.read_bytes())


def default(text, kind):
    return np.float32(text) if text and kind == "float" else text.strip('"')


def test_the_schema_is_caffes_with_a_few_more_fields():
    file, ours = schema(SHIPPED).file[0], set()
    enums = [(enum.name, enum) for enum in file.enum_type]
    for message in file.message_type:
        enums += [(f"{message.name}.{enum.name}", enum) for enum in message.enum_type]
        for field in message.field:
            kind = Field.Type.Name(field.type)[5:].lower() + field.type_name.replace(".caffe.", ":")
            label = Field.Label.Name(field.label)[6:].lower()
            details = (label, kind, default(field.default_value, kind), str(field.options.packed).lower())
            ours.add((message.name, field.name, field.number, *details))
    ours |= {(name, value.name, value.number, "", "", "", "") for name, enum in enums for value in enum.value}
    with (ROOT / "tests" / "data" / "schema.tsv").open(encoding="utf-8") as table:
        rows = list(csv.reader(table, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]
    caffes = {(r[1], r[2], int(r[3]), r[4], r[5], default(r[6], r[5]), r[7]) for r in rows}
    messages = {row[0] for row in caffes}
    assert caffes <= ours
    assert {row[:3] for row in ours - caffes if row[0] in messages} == {
        ("BlobProto", "raw_data_type", 10),
        ("BlobProto", "raw_data", 12),
        ("LayerParameter", "permute_param", 202),
        ("LayerParameter", "prior_box_param", 203),
        ("LayerParameter", "detection_output_param", 204),
        ("LayerParameter", "norm_param", 206),
        ("SolverState", "solver_type", 1000),
    }


def test_the_shipped_descriptor_is_in_step_with_caffe_proto(tmp_path):
    pytest.importorskip("grpc_tools")
    subprocess.run([sys.executable, ROOT / "proto" / "build.py", tmp_path / "fresh"], check=True)
    assert schema(tmp_path / "fresh") == schema(SHIPPED), "run: python proto/build.py"


def test_messages_pickle_and_copy():
    net = proto.NetParameter(name="n", state={"phase": proto.TEST})
    assert pickle.loads(pickle.dumps(net)) == copy.deepcopy(net) == net
    assert (proto.TRAIN, proto.TEST, proto.DataParameter.LMDB) == (0, 1, 1)


def test_another_caffe_proto_can_live_beside_ours():
    script = """
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from caffeviz import io, proto
file = descriptor_pb2.FileDescriptorProto.FromString(proto.DESCRIPTOR.serialized_pb)
file.message_type.add(name="ForkParameter")
descriptor_pool.Default().Add(file)
Theirs = message_factory.GetMessageClass(descriptor_pool.Default().FindMessageTypeByName("caffe.BlobProto"))
assert io.blobproto_to_array(Theirs(shape={"dim": [100]}, data=range(100))).sum() == 4950
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
