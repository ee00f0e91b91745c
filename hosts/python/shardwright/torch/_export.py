"""Exports a module as one flat graph, in which no call changes its operands and every cast is explicit."""

import contextlib
import dataclasses
import functools
import gc
import inspect
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import fx, nn
from torch._export.passes import replace_autocast_with_hop_pass, replace_set_grad_with_hop_pass
from torch._functorch import config as functorch_config
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export import ExportedProgram
from torch.fx._lazy_graph_module import _use_lazy_graph_module
from torch.utils import _pytree as pytree

from shardwright._errors import Refusal
from shardwright.torch import _python_effects as effects
from shardwright.torch import _repeats as repeats
from shardwright.torch._experts.interface import experts_as_operators
from shardwright.torch._gradient_ends import changed_operands, mark_gradient_ends
from shardwright.torch._hooks import check_hooks, drop_tensor_hook
from shardwright.torch._stand_ins import StandIns
from shardwright.torch._stored import like

aten = torch.ops.aten
TRACE = "shardwright.trace"  # The key of a `Trace` in an exported module's `meta`.


class Trace(NamedTuple):
    """What export saw that the graph does not say."""

    device: str = "cpu"  # The type of device that the module's tensors seemed to be on.
    autocasts: frozenset[str] = frozenset()  # The types for which the module turns autocast on.
    checkpointed: bool = False  # Whether it asks for activation checkpointing.


def without_cache(module: nn.Module, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, bool]:
    """By default a Hugging Face model returns a cache object, which cannot be exported. This argument turns it off."""
    signature, config = inspect.signature(module.forward), getattr(module, "config", None)
    takes_any = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    configs = [config, *(getattr(config, name, None) for name in getattr(config, "sub_configs", ()))]
    has_cache = "use_cache" in signature.parameters or (
        takes_any and any(hasattr(each, "use_cache") for each in configs)
    )
    is_given = "use_cache" in kwargs or "use_cache" in list(signature.parameters)[: len(args)]
    return {"use_cache": False} if has_cache and not is_given else {}


def register_dataclass(kind: type) -> None:
    names = [each.name for each in dataclasses.fields(kind)]

    def rebuilt(values: Any, _: None) -> Any:
        result: Any = object.__new__(kind)  # Its `__post_init__` has run already, and is in the graph.
        for name, value in zip(names, values, strict=True):
            object.__setattr__(result, name, value)
        return result

    def keyed(value: Any) -> Any:
        return [(pytree.GetAttrKey(name), getattr(value, name)) for name in names], None

    pytree.register_pytree_node(
        kind, lambda value: ([getattr(value, name) for name in names], None), rebuilt, flatten_with_keys_fn=keyed
    )


def register_dataclasses(tree: Any) -> None:
    """Lets PyTorch's trees look into the dataclasses in this one."""
    while kinds := {type(each) for each in pytree.tree_leaves(tree) if dataclasses.is_dataclass(type(each))}:
        for kind in kinds:
            register_dataclass(kind)


@contextlib.contextmanager
def faked(module: nn.Module, inputs: Any, device: torch.device) -> Iterator[Any]:
    """Swaps tensors that are elsewhere, as on the meta device, for fake ones on `device`, and gives the inputs so."""
    mode, fakes = FakeTensorMode(allow_non_fake_inputs=True), dict[int, torch.Tensor]()

    def is_elsewhere(value: Any) -> bool:
        return isinstance(value, torch.Tensor) and value.device.type != device.type

    def fake(tensor: torch.Tensor) -> torch.Tensor:
        with mode:
            empty = like(tensor, torch.empty(tensor.shape, dtype=tensor.dtype, device=device))
        return fakes.setdefault(id(tensor), empty)

    tables: list[Any] = [table for each in module.modules() for table in (each._parameters, each._buffers)]
    swapped = [(table, name, value) for table in tables for name, value in table.items() if is_elsewhere(value)]
    for table in map(vars, module.modules()):  # Other attributes become constants, whose values are needed.
        swapped += [(table, name, value) for name, value in table.items() if is_elsewhere(value) and value.is_meta]
    try:
        for table, name, value in swapped:
            table[name] = fake(value)
        yield pytree.tree_map_only(torch.Tensor, lambda x: fake(x) if swapped or is_elsewhere(x) else x, inputs)
    finally:
        for table, name, value in swapped:
            table[name] = value


@contextlib.contextmanager
def export_settings(device: torch.device) -> Iterator[None]:
    """Keeps `no_grad` and `autocast` as plain nodes. For speed, it skips stack traces and generated code."""

    def unchanged(*given: Any) -> Any:
        return given

    with contextlib.ExitStack() as stack:
        for each in (replace_autocast_with_hop_pass, replace_set_grad_with_hop_pass):
            stack.enter_context(mock.patch.object(each, each.__name__.rpartition(".")[2], unchanged))
        never = property(lambda _: False, lambda *_: None)
        stack.enter_context(mock.patch.object(fx.Tracer, "record_stack_traces", never))
        stack.enter_context(_use_lazy_graph_module(True))
        # A rank makes every tensor on its own device, so those that `forward` makes on the CPU may meet the others.
        stack.enter_context(mock.patch.object(functorch_config, "fake_tensor_prefer_device_type", device.type))
        if not torch.cuda.is_available():  # A plan may be made where there is no GPU, and autocast would turn off.
            stack.enter_context(mock.patch("torch.cuda.amp.common.amp_definitely_not_available", lambda: False))
            stack.enter_context(mock.patch("torch.cuda.is_bf16_supported", lambda *_, **__: True))
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "The tensor attribute.* assigned during export")  # `check_state` judges that.
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's, of its own code.
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        torch.clear_autocast_cache()
        stack.callback(torch.clear_autocast_cache)
        yield


def traced(module: nn.Module, inputs: Any, dynamic_shapes: Any, around: Callable[[Any], Any]) -> ExportedProgram:
    """Export's call of the module, hooks included, is made by `around`, which is given it as a function."""
    plain = module._call_impl

    def call(*args: Any, **kwargs: Any) -> Any:
        with effects.restoring_buffers(module):
            return around(functools.partial(plain, *args, **kwargs))

    with mock.patch.multiple(module, _call_impl=call, _compiled_call_impl=None), effects.without_new_attributes(module):
        try:
            with torch.enable_grad():
                return torch.export.export(module, *inputs, dynamic_shapes=dynamic_shapes, strict=False)
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(f"torch.export cannot trace {type(module).__name__}: {error}") from error


def checked_trace(
    module: nn.Module,
    inputs: Any,
    dynamic_shapes: Any,
    train: bool,
    stand_ins: StandIns,
    sharing: contextlib.AbstractContextManager[Any],
) -> ExportedProgram:
    """Refuses a module of which the graph would not say all."""
    changed: effects.Attributes = {}
    drawn: dict[str, Any] = {}

    def once(call: Callable[[], Any]) -> Any:
        before = effects.attributes_of(module)
        with effects.noting_draws(module, drawn), effects.assignments_as_copies(module), stand_ins.installed():
            outputs = call()
        changed.update(effects.changed(before, effects.attributes_of(module)))
        register_dataclasses(outputs)
        if train and (lost := effects.custom_backwards(outputs)):
            remedy = "make it a torch.library.custom_op to train it"
            raise Refusal(f"torch.export drops the backward of {min(lost)}; {remedy}")
        return outputs

    def repeatedly(call: functools.partial[Any]) -> tuple[()]:
        weights = [each for each in module.parameters() if train and each.requires_grad]
        with stand_ins.installed():
            sources = pytree.tree_leaves((call.args, call.keywords, weights))
            effects.check_repeats(module, effects.assignments_as_copies(module)(call), sources, drawn)
        return ()

    with sharing:
        exported = traced(module, inputs, dynamic_shapes, once)
    if changed or drawn:
        traced(module, inputs, None, repeatedly)
    return exported


def functionalised(exported: ExportedProgram) -> ExportedProgram:
    torch.clear_autocast_cache()
    try:
        with torch.no_grad():  # Autograd would forbid a change to a weight.
            exported = exported.run_decompositions({})
    except RuntimeError as error:
        raise Refusal(f"torch.export cannot rewrite the module's changes in place: {error}") from error
    return exported


def autocast_devices(graph: fx.Graph) -> frozenset[str]:
    entries = graph.find_nodes(op="call_function", target=torch.amp.autocast_mode._enter_autocast)
    return frozenset(str(each.args[0]) for each in entries if each.args[2])


def export(
    module: nn.Module,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    train: bool,
    *,
    device: torch.device | str = "cpu",
    dynamic_shapes: Any = None,
) -> ExportedProgram:
    """As the module would run on that type of device, under the autocast that is around this call."""
    device = torch.device(device)
    register_dataclasses((args, kwargs))
    # Export takes one tensor that is passed twice, as `input_ids` and `labels` often are, for one input.
    inputs = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, (args, dict(kwargs)))
    check_hooks(module, train)

    def attempt(layers: Sequence[tuple[str, nn.Module]]) -> ExportedProgram:
        stand_ins = StandIns({torch.Tensor.register_hook: drop_tensor_hook} if train else {})
        with faked(module, inputs, device) as given:
            sharing = repeats.sharing_traces(layers, device.type)
            exported = checked_trace(module, given, dynamic_shapes, train, stand_ins, sharing)
        if layers:
            repeats.check_pure(exported)
        mark_gradient_ends(exported)
        autocasts = autocast_devices(exported.graph)
        casts = device.type in autocasts or torch.is_autocast_enabled(device.type)
        if casts or any(map(changed_operands, exported.graph.nodes)):
            exported = functionalised(exported)
        if layers:
            repeats.expand(exported)
        exported.graph_module.meta[TRACE] = Trace(device.type, autocasts, stand_ins.checkpointed)
        return exported

    with export_settings(device), experts_as_operators():
        if layers := list(repeats.repeated_layers(module)):
            try:
                return attempt(layers)
            except (Refusal, repeats.Unlike) as reason:  # A fault of the module's own will show again.
                logging.getLogger("shardwright").debug("every layer is traced: %s", reason)
        return attempt([])
