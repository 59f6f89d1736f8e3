"""``from caffe.proto import caffe_pb2``."""

from caffeviz import proto as caffe_pb2

__all__ = ["caffe_pb2"]
