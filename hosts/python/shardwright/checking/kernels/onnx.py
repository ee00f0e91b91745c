"""ONNX Runtime's CPU kernels, each call as a model of one node."""

import re
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import AttributeProto, helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, get_all_operator_schema

from shardwright._arrays import Array
from shardwright._native import Json
from shardwright.checking.attributes import Choices, choices_of
from shardwright.checking.calls import Argument, Call, Example
from shardwright.checking.kernels import Framework

OLDEST_OPSET = 7  # ONNX Runtime promises nothing before it.
DEFAULT_OPSET = 21
# How a schema's prose marks the values of a text attribute: in quotes, or in capitals.
MARKED_WORDS = re.compile(r"""(?<=[`'"])\w+(?=[`'"])|\b[A-Z_]{3,}\b""")


def typed(value: Json, kind: int) -> Any:
    if kind == AttributeProto.TENSOR:
        return onnx.numpy_helper.from_array(np.array([value]).ravel())
    if kind in (AttributeProto.FLOATS, AttributeProto.INTS):
        return np.array([value], float if kind == AttributeProto.FLOATS else int).ravel().tolist()
    return float(value) if kind == AttributeProto.FLOAT else value


def as_input(argument: Argument, schema: Any, position: int) -> Argument:
    """A constant that this version of the operator takes as an input."""
    value = np.asarray(argument.value)
    allowed = schema.inputs[position].types if position < len(schema.inputs) else []
    integers = [name for name in ("int64", "int32") if f"tensor({name})" in allowed and value.dtype.kind != "f"]
    return Argument("", True, None, list(value.shape), [*integers, "float32"][0], str(value.tolist()))


class Runtime(Framework):
    def __init__(self, libraries: list[Path]) -> None:
        onnxruntime.set_default_logger_severity(4)
        self._options = onnxruntime.SessionOptions()
        self._options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self._options.intra_op_num_threads = 1
        self._options.log_severity_level = 4
        for library in libraries:
            self._options.register_custom_ops_library(str(library))
        self._schemas: dict[str, dict[int, Any]] = defaultdict(dict)
        for schema in get_all_operator_schema():
            self._schemas[f"{schema.domain or 'onnx'}.{schema.name}"][schema.since_version] = schema
        self._session = lru_cache(maxsize=64)(self._open)

    def _schema(self, op: str, opset: int) -> Any:
        versions = [version for version in self._schemas[op] if version <= opset]
        return self._schemas[op][max(versions)] if versions else None

    def calls(self, example: Example, random: np.random.Generator) -> list[Call]:
        """One for each version of the operator, the newest first."""
        oldest = OLDEST_OPSET if example.op.startswith("onnx.") else 1
        opsets = {max(version, oldest) for version in self._schemas[example.op]} or {1}
        calls = []
        for opset in [example.opset] if example.opset else sorted(opsets, reverse=True):
            schema, arguments = self._schema(example.op, opset), list[Argument]()
            for argument in example.arguments:
                is_constant = argument.positional and argument.value is not None
                is_input = is_constant and schema and argument.name not in schema.attributes
                position = sum(each.positional and each.value is None for each in arguments)
                arguments.append(as_input(argument, schema, position) if is_input else argument)
            call = replace(example, arguments=arguments).call(random)
            calls.append(replace(call, opset=opset, outputs=example.outputs or 1))
        return calls

    def choices(self, call: Call, attribute: str) -> Choices | None:
        schema = self._schema(call.op, call.opset)
        if not schema:  # A custom operator has none. An attribute that changes the sharding is most often a flag.
            return choices_of(bool, 0)
        if not (formal := schema.attributes.get(attribute)):
            return None
        stored = AttributeProto.FromString(formal._default_value)
        default = helper.get_attribute_value(stored) if stored.type else None
        match int(formal.type):
            case AttributeProto.STRING:
                words = dict.fromkeys(MARKED_WORDS.findall(formal.description))
                return Choices(default and default.decode(), list(words))
            case AttributeProto.INTS:  # As strides and pads are: one or two for each spatial dimension.
                spatial = max((each.ndim - 2 for each in call.tensors().values()), default=0)
                return Choices(default, [[2] * spatial, [1] * 2 * spatial] if spatial > 0 else [])
            case AttributeProto.INT:
                return choices_of(int, default)
            case AttributeProto.FLOAT:
                return choices_of(float, default)
        return Choices(None, [])

    def may_omit_outputs(self, op: str) -> bool:
        """Nothing checks the node of a custom operator, whose kernel would write to outputs that are not there."""
        return bool(self._schemas[op])

    def _open(self, model: bytes) -> Any:
        return onnxruntime.InferenceSession(model, self._options, ["CPUExecutionProvider"])

    def invoke(self, call: Call) -> list[Array]:
        try:
            return self._invoked(call, static=False)  # Shards of all sizes then share a session.
        except Fail:  # Some operators' shape inference needs the extents.
            return self._invoked(call, static=True)

    def _invoked(self, call: Call, static: bool) -> list[Array]:
        domain, _, name = call.op.rpartition(".")
        domain = "" if domain == "onnx" else domain
        schema = self._schema(call.op, call.opset)
        kinds = {key: int(each.type) for key, each in schema.attributes.items()} if schema else {}
        feeds = {f"x{index}": array for index, array in enumerate(call.inputs) if array is not None}
        inputs = ["" if array is None else f"x{index}" for index, array in enumerate(call.inputs)]
        outputs = [f"y{index}" for index in range(call.outputs)]
        node = helper.make_node(name, inputs, outputs, domain=domain)
        node.attribute.extend(helper.make_attribute(k, typed(v, kinds.get(k, 0))) for k, v in call.attrs.items())
        declared = [
            helper.make_tensor_value_info(
                key, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape if static else [None] * array.ndim
            )
            for key, array in feeds.items()
        ]
        graph = helper.make_graph([node], "call", declared, [onnx.ValueInfoProto(name=each) for each in outputs])
        imports = [helper.make_opsetid(*each) for each in ({"": DEFAULT_OPSET} | {domain: call.opset}).items()]
        model = helper.make_model(graph, opset_imports=imports, ir_version=10).SerializeToString()
        # A seeded generator moves on with each run, so its session is not used again.
        session = self._open(model) if "seed" in call.attrs else self._session(model)
        return [np.asarray(each) for each in session.run(None, {key: each.copy() for key, each in feeds.items()})]


def load(libraries: list[Path]) -> Framework:
    return Runtime(libraries)
