"""Opens one output of a TFLite model as an OpenCV network.

OpenCV 5.0 gives only the output of a model's last operator, and other versions give all in orders of their own. So the
model is cut down to one output before OpenCV reads it. A TFLite file is a FlatBuffer, and this reads the few fields
that it needs.
"""

import struct
from dataclasses import dataclass

import cv2
import numpy as np

_IDENTIFIER = b"TFL3"
_WORD = 4  # bytes

# The numbers of the fields in TFLite's schema.
_MODEL_SUBGRAPHS = 2
_SUBGRAPH_TENSORS = 0
_SUBGRAPH_INPUTS = 1
_SUBGRAPH_OUTPUTS = 2
_SUBGRAPH_OPERATORS = 3
_TENSOR_SHAPE = 0
_OPERATOR_OUTPUTS = 2


@dataclass(frozen=True)
class _Table:
    data: bytes
    start: int

    def vector_start(self, field: int) -> int:
        """Where a vector's length is stored. Its items follow."""
        field_offsets = self.start - _integer(self.data, self.start) + _WORD
        (offset,) = struct.unpack_from("<H", self.data, field_offsets + 2 * field)
        return _follow(self.data, self.start + offset)

    def integers(self, field: int) -> list[int]:
        return [_integer(self.data, place) for place in self._item_places(field)]

    def tables(self, field: int) -> list["_Table"]:
        return [_Table(self.data, _follow(self.data, place)) for place in self._item_places(field)]

    def _item_places(self, field: int) -> range:
        start = self.vector_start(field)
        first = start + _WORD
        return range(first, first + _WORD * _integer(self.data, start), _WORD)


def input_shape(model: bytes) -> list[int]:
    """The shape of the model's first input, as NHWC."""
    graph = _main_graph(model)
    tensor = graph.tables(_SUBGRAPH_TENSORS)[graph.integers(_SUBGRAPH_INPUTS)[0]]
    return tensor.integers(_TENSOR_SHAPE)


def open_output(model: bytes, position: int) -> cv2.dnn.Net:
    """A network that computes only the output that the model lists at this position."""
    graph = _main_graph(model)
    tensor = graph.integers(_SUBGRAPH_OUTPUTS)[position]
    operators = graph.tables(_SUBGRAPH_OPERATORS)
    last = [operator.integers(_OPERATOR_OUTPUTS)[0] for operator in operators].index(tensor)
    shortened = bytearray(model)
    struct.pack_into("<i", shortened, graph.vector_start(_SUBGRAPH_OPERATORS), last + 1)
    struct.pack_into("<ii", shortened, graph.vector_start(_SUBGRAPH_OUTPUTS), 1, tensor)
    return cv2.dnn.readNetFromTFLite(np.frombuffer(shortened, np.uint8))


def _main_graph(model: bytes) -> _Table:
    if model[_WORD : 2 * _WORD] != _IDENTIFIER:
        raise ValueError("it holds no TFLite model")
    return _Table(model, _follow(model, 0)).tables(_MODEL_SUBGRAPHS)[0]


def _follow(data: bytes, place: int) -> int:
    """The place that the offset stored here points to."""
    return place + _integer(data, place)


def _integer(data: bytes, place: int) -> int:
    return int(struct.unpack_from("<i", data, place)[0])
