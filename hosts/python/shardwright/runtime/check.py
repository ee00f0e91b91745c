"""The whole ONNX model, which `run --check` holds the ranks' outputs against."""

from collections.abc import Iterable
from pathlib import Path

import onnx

from shardwright._arrays import Arrays
from shardwright._errors import Refusal
from shardwright.runtime.devices import Device
from shardwright.runtime.subgraphs import graphs_in
from shardwright.runtime.team import describe
from shardwright.runtime.tensors import to_array, to_value

QUANTISED = (
    "the model quantises its activations, so a sum in another order may round to the next step, and later layers "
    "spread that. Differences of about a percent need not be a fault; --tolerance allows for them"
)


def whole_outputs(model: Path, inputs: Arrays, names: Iterable[str], kernels: tuple[Path, ...]) -> Arrays:
    """Runs it on the CPU, in this process."""
    names = list(names)
    try:
        session = Device(kernels=kernels).open(model, model.parent)
        values = session.run_with_ort_values(names, {name: to_value(array) for name, array in inputs.items()})
    except Exception as error:  # ONNX Runtime's exceptions have no other common base.
        raise Refusal(f"{model} does not run as the whole of these programs: {describe(error)}") from error
    return {name: to_array(value) for name, value in zip(names, values, strict=True)}


def quantises_activations(model: Path) -> bool:
    graphs = graphs_in(onnx.load(model, format="protobuf", load_external_data=False).graph)
    return any(
        node.op_type.startswith(("Quantize", "DynamicQuantize"))
        or any(each.name == "accuracy_level" and each.i == 4 for each in node.attribute)  # MatMulNBits in int8.
        for graph in graphs
        for node in graph.node
    )
