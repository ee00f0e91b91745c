"""Views between arrays on the host and ONNX Runtime's values."""

import functools
import math

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import OrtValue

from shardwright._arrays import Array

# ONNX Runtime packs several of these into a byte, and NumPy does not, so they alone are copied.
PACKED = {TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT4E2M1, TensorProto.INT2, TensorProto.UINT2}

kind_of = functools.cache(helper.np_dtype_to_tensor_dtype)  # It builds a table at each call.


class HostBuffer:
    """The bytes of a value on the host, for NumPy to view. The view keeps the value alive.

    `OrtValue.numpy()` will not do: its view does not keep alive the array that the value was made from.
    """

    def __init__(self, value: OrtValue) -> None:
        self._owner = value
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (value.tensor_size_in_bytes(),),
            "data": (value.data_ptr(), False),
        }


def to_array(value: OrtValue) -> Array:
    """Of a value on the host. `Device.fetch` takes any."""
    kind, shape = value.element_type(), value.shape()
    dtype = helper.tensor_dtype_to_np_dtype(kind)
    if math.prod(shape) == 0:
        return np.empty(shape, dtype)
    if kind in PACKED:
        return numpy_helper.to_array(
            helper.make_tensor("", kind, shape, np.asarray(HostBuffer(value)).tobytes(), raw=True)
        )
    return np.asarray(HostBuffer(value)).view(dtype).reshape(shape)


def to_value(array: Array) -> OrtValue:
    kind = kind_of(array.dtype)
    if kind not in PACKED:
        return OrtValue.ortvalue_from_numpy_with_onnx_type(np.asarray(array, order="C"), kind)
    value = OrtValue.ortvalue_from_shape_and_type(array.shape, kind)
    if array.size:
        np.asarray(HostBuffer(value)).data[:] = numpy_helper.from_array(array).raw_data
    return value
