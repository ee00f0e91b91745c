"""If and Loop, where a body has a collective. Where ONNX leaves room, they do as ONNX Runtime's kernels do."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
import onnx
from onnx import helper
from onnxruntime import OrtValue

from shardwright._arrays import Array
from shardwright._errors import Refusal
from shardwright.runtime.devices import Device
from shardwright.runtime.steps import Block, Communicate, Values
from shardwright.runtime.subgraphs import Control
from shardwright.runtime.tensors import to_value


class ControlStep:
    """What If and Loop share. `inside` has the collectives of the bodies, at any depth."""

    def __init__(
        self, control: Control, bodies: Mapping[str, Block], inside: Iterable[Communicate], device: Device
    ) -> None:
        self.inputs = [name for name in (*control.operands, *control.captured) if name]
        self.outputs = [name for name in control.results if name]
        self._op, self._operands, self._results = control.op, control.operands, control.results
        self._outer, self._bodies = control.captured, bodies
        self._fetch = device.fetch
        self._one_of_each_group = list({each.collective.group: each for each in inside}.values())

    def _agreed(self, condition: bool) -> bool:
        """Ranks that went different ways would wait for ever, or pair collectives that do not belong together."""
        for each in self._one_of_each_group:
            if len(set(each.members.allgather(condition))) > 1:
                raise Refusal(
                    f"the ranks {list(each.collective.group)} disagree on the condition "
                    f"of the {self._op} that gives '{self.outputs[0]}'"
                )
        return condition

    def _captured(self, values: Values) -> Values:
        return {name: values[name] for name in self._outer}

    def _give(self, results: Iterable[OrtValue], values: Values) -> None:
        values.update((name, value) for name, value in zip(self._results, results, strict=False) if name)


class Branch(ControlStep):
    def run(self, values: Values) -> None:
        condition = self._agreed(self._fetch(values[self._operands[0]]).item())
        self._give(self._bodies["then_branch" if condition else "else_branch"].run(self._captured(values)), values)


def one_element(element: np.generic, port: onnx.ValueInfoProto) -> OrtValue:
    """A body takes its counter and its condition as scalars or as vectors."""
    return to_value(np.full([1] * len(port.type.tensor_type.shape.dim), element))


def stacked(rows: list[Array], port: onnx.ValueInfoProto) -> Array:
    if rows:
        return np.stack(rows)
    declared = port.type.tensor_type
    if not declared.elem_type:
        raise Refusal(f"a Loop made no trip, and the program does not give the type of its scan output '{port.name}'")
    extents = [max(dim.dim_value, 0) for dim in declared.shape.dim]
    return np.empty([0, *extents], helper.tensor_dtype_to_np_dtype(declared.elem_type))


class Loop(ControlStep):
    def run(self, values: Values) -> None:
        limit_name, condition_name, *initial = self._operands
        limit = self._fetch(values[limit_name]).item() if limit_name else math.inf
        going = self._fetch(values[condition_name]).item() if condition_name else True
        body = self._bodies["body"]
        counter, condition, *state_ports = body.inputs
        scan_ports = body.outputs[1 + len(initial) :]
        state = [values[name] for name in initial]
        scans: list[list[Array]] = [[] for _ in scan_ports]
        trip = 0
        while self._agreed(going and trip < limit):
            scope = self._captured(values)
            scope[counter.name] = one_element(np.int64(trip), counter)
            scope[condition.name] = one_element(np.True_, condition)
            # Handed over, so that the body frees each as soon as it has read it.
            scope.update((port.name, state.pop(0)) for port in state_ports)
            more, *state = body.run(scope)
            for rows in scans:
                rows.append(self._fetch(state.pop(len(initial))))
            going, trip = self._fetch(more).item(), trip + 1
        self._give([*state, *(to_value(stacked(*each)) for each in zip(scans, scan_ports, strict=True))], values)
