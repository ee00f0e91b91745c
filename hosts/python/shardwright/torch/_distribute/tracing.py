"""Traces small functions on fake tensors, once for each set of operand types, and copies their calls into code."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from shardwright._errors import Refusal
from shardwright.torch._distribute.code import (
    COMMUNICATING,
    Call,
    TensorType,
    Var,
    aten,
    instances,
    storages,
    substituted,
)
from shardwright.torch._distribute.seeding import is_random, seeded_call

T = TypeVar("T")
IDENTITIES = (aten.detach.default, aten.alias.default)


class Recorder(TorchDispatchMode):
    """Notes the ATen calls that reach kernels, so below autograd and after composite operators are taken apart."""

    def __init__(self, mode: FakeTensorMode, device: torch.device) -> None:
        super().__init__()
        self._mode, self._device = mode, device
        self._calls: list[Call] = []
        self._variables: dict[int, tuple[Var, Tensor]] = {}  # The tensor is kept so that its id stays its own.

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Call]]:
        self._calls = []
        # A recurrent layer of oneDNN asks for the gradient mode when it runs, and generated code runs without one.
        without_onednn = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None)
        on_this_thread = torch.autograd.set_multithreading_enabled(False)
        with without_onednn, on_this_thread, torch.enable_grad(), self._mode, self:
            yield self._calls

    def input(self, type: TensorType) -> Tensor:
        with self._mode:
            tensor = torch.empty_strided(type.shape, type.strides, dtype=type.dtype, device=self._device)
        self._define(tensor)
        return tensor

    def variable(self, tensor: Tensor) -> Var:
        return self._variables[id(tensor)][0]

    def _define(self, tensor: Tensor) -> Var:
        self._variables[id(tensor)] = Var(TensorType.of(tensor)), tensor
        return self.variable(tensor)

    def _argument(self, tensor: Tensor) -> Var | Tensor:
        return self.variable(tensor) if isinstance(tensor, FakeTensor) else tensor

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.namespace in COMMUNICATING:
            for each in instances(args, FakeTensor):
                each.constant = None  # On a known constant, fake mode would make the call for real, on this rank alone.
        result = func(*args, **(kwargs or {}))
        if func in IDENTITIES and isinstance(args[0], FakeTensor):
            self._variables[id(result)] = self.variable(args[0]), result
        elif any(True for _ in instances(result, Tensor)) or func._schema.is_mutable:
            arguments, keywords = substituted([args, kwargs or {}], Tensor, self._argument)
            unpacks = isinstance(result, list | tuple)
            made = [
                self._define(each) if isinstance(each, Tensor) else None for each in (result if unpacks else [result])
            ]
            target = aten.clone.default if func is aten.lift_fresh.default else func
            self._calls.append(Call(target, arguments, keywords, made, unpacks))
        return result


class Template(NamedTuple):
    """Calls to be copied, with other variables for the `inputs`."""

    calls: list[Call]
    inputs: list[Var]
    outputs: list[Var]


def checked(template: Template) -> Template:
    """An operand's offset in its storage is not traced, so nothing may depend on it."""
    owners = storages(template.calls)
    for call in template.calls:
        if call.target is aten.as_strided.default and owners.get(call.args[0], call.args[0]) in template.inputs:
            raise Refusal("its kernel depends on how an operand lies in memory")
    return template


class Tracer:
    """Holds the templates, which repeated layers share."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._mode = FakeTensorMode(allow_non_fake_inputs=True)
        self._traces: dict[Hashable, Any] = {}

    def recorder(self) -> Recorder:
        return Recorder(self._mode, self.device)

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._traces:
            self._traces[key] = make()
        found: T = self._traces[key]
        return found

    def trace(self, function: Callable[..., Sequence[Tensor]], types: Sequence[TensorType]) -> Template:
        recorder = self.recorder()
        operands = [recorder.input(each) for each in types]
        inputs = [recorder.variable(each) for each in operands]
        with recorder.recording() as calls:
            outputs = [recorder.variable(each) for each in function(*operands)]
        return checked(Template(calls, inputs, outputs))


class Writer:
    """Appends calls to one piece of code. Random calls draw from `seed`, a variable that is set for each run."""

    def __init__(self, tracer: Tracer, seed: Var) -> None:
        self.tracer, self.seed = tracer, seed
        self.calls: list[Call] = []

    def copy(self, call: Call, look_up: Callable[[Var], Var], stream: Sequence[int] = ()) -> dict[Var, Var]:
        """Returns the new variable for each of the call's results. Calls with equal `stream`s draw equal numbers."""
        args, kwargs = substituted([call.args, call.kwargs], Var, look_up)
        copied = Call(call.target, args, kwargs, [each and Var(each.type) for each in call.results], call.unpacks)
        self.calls.append(seeded_call(copied, self.seed, stream) if is_random(call) else copied)
        return {old: new for old, new in zip(call.results, copied.results, strict=True) if old and new}

    def inline(self, template: Template, operands: Sequence[Var], stream: Sequence[int] = ()) -> dict[Var, Var]:
        """Returns what each variable of the template has become."""
        variables = dict(zip(template.inputs, operands, strict=True))
        for at, call in enumerate(template.calls):
            variables |= self.copy(call, variables.__getitem__, (*stream, at))
        return variables

    def call(
        self,
        key: Hashable,
        function: Callable[..., Sequence[Tensor]],
        operands: Sequence[Var],
        stream: Sequence[int] = (),
    ) -> list[Var]:
        """Equal keys must stand for equal functions."""
        types = tuple(each.type for each in operands)
        template = self.tracer.cached((key, types), lambda: self.tracer.trace(function, types))
        variables = self.inline(template, operands, stream)
        return [variables[each] for each in template.outputs]

    def method(self, name: str, x: Var, *args: Hashable) -> Var:
        """`x.name(*args)`, of which any argument may be a variable."""
        others = [each for each in args if isinstance(each, Var)]
        fixed = tuple(Var if isinstance(each, Var) else each for each in args)

        def function(first: Tensor, *rest: Tensor) -> list[Tensor]:
            tensors = iter(rest)
            return [getattr(first, name)(*(next(tensors) if each is Var else each for each in fixed))]

        return self.call((name, fixed), function, [x, *others])[0]
