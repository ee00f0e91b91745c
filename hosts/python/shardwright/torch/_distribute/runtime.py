"""Runs a distributed module's calls. Each new form of call is traced once, and each new shape of it planned once."""

import collections
import contextlib
import inspect
import pathlib
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh

from shardwright._errors import Refusal
from shardwright.torch._distribute import batches, forms, weights
from shardwright.torch._distribute.batches import Joined, Shapes
from shardwright.torch._distribute.calls import Planned, Request, plan_call, variant_for
from shardwright.torch._distribute.executables import Context, Target, Tensors
from shardwright.torch._distribute.exports import Exports
from shardwright.torch._distribute.graphs import is_named
from shardwright.torch._distribute.pipeline import across, holding
from shardwright.torch._distribute.pipeline.stages import depth_of, holders_of
from shardwright.torch._distribute.planning import Planner
from shardwright.torch._distribute.tracing import Tracer
from shardwright.torch._distribute.variants import Placement, Variant, shared_outputs
from shardwright.torch._export import register_dataclasses
from shardwright.torch._plan import Plan
from shardwright.torch._process_groups import ProcessGroups, reshaped
from shardwright.torch._reader import Arguments, Model, named_inputs
from shardwright.torch._rng import draw_seed, peek_seed
from shardwright.torch._stored import distinct_tensors, like

MOST_FORMS, MOST_VARIANTS = 32, 256  # That are kept.


class Options(NamedTuple):
    pad: batches.Fillers | None
    outputs: Collection[str] | None
    reduce_dtype: torch.dtype | None


class Call(NamedTuple):
    """This rank's call, and what the ranks have agreed on. Calls of one `form` share their traces."""

    arguments: Arguments
    inputs: dict[str, Tensor]
    form: Hashable
    joined: Joined
    with_gradients: bool

    @property
    def key(self) -> Hashable:
        return self.form, tuple(self.joined.shapes.items()), self.joined.ones


class Ready(NamedTuple):
    model: Model
    variant: Variant
    constants: Tensors
    own_shapes: dict[Hashable, Shapes]  # The outputs' shapes for inputs that are shorter than the padded ones.


def stage_mesh(mesh: DeviceMesh, plan: Plan) -> DeviceMesh:
    """All the ranks, in the plan's shape, or with stages those of this rank's."""
    axes = {"pp": depth_of(plan)} | plan.mesh if depth_of(plan) > 1 else plan.mesh
    shaped = reshaped(mesh, axes)
    return shaped[(*plan.mesh,)] if depth_of(plan) > 1 else shaped


class Runtime:
    """It holds no weights, so copies of the model share it. Every rank makes the same calls of it.

    `groups` has the ranks of this one's stage, which are `everyone` unless the plan has stages.
    """

    def __init__(
        self, skeleton: nn.Module, example: Arguments, planner: Planner, mesh: DeviceMesh, options: Options
    ) -> None:
        self.compiler: Callable[[Any], Any] | None = None
        self._class, self._forward, self._options = type(skeleton), vars(skeleton).get("forward"), options
        self._signature = inspect.signature(skeleton.forward)
        self._states: dict[Hashable, int] = {}
        self._exports: dict[Hashable, Exports] = {}
        self._ready = collections.OrderedDict[Hashable, Ready]()
        self.groups = self.everyone = ProcessGroups(mesh, [])
        self._length_unit = planner.length_unit()
        with torch.enable_grad():
            call = self._join(skeleton, example, 0)
            self._example = call, self._plan(skeleton, call, planner, None)
        self.plan = self._example[1].plan
        for name in options.outputs or ():
            if not any(is_named(each, [name]) for each in self._example[1].model.reaches):
                raise Refusal(f"`outputs` names {name}, and the module gives no such tensor for the example")
        if planner.mesh is None:
            self.groups = ProcessGroups(stage_mesh(mesh, self.plan), [])
        self._planner, self._tracer = planner.settled_by(self.plan), Tracer(self.groups.device)
        self._length_unit = self._planner.length_unit()
        self._holders = holders_of(self.plan, dict(skeleton.named_parameters())) if depth_of(self.plan) > 1 else {}
        self.specs = weights.specs_for(skeleton, self.plan, self._holders, self.groups, self.everyone)

    def __deepcopy__(self, memo: Any) -> "Runtime":
        return self

    def fill(self, model: nn.Module, module: nn.Module, path: pathlib.Path | None) -> None:
        """Gives the skeleton its shards, and generates the example's code."""
        found = weights.local_tensors(module, self.specs, path, self.everyone)
        held = weights.as_held(model, found, self.specs)
        weights.replace_tensors(model, held)
        if self._holders:
            holding.hide(model, [each for name, each in held.items() if weights.is_elsewhere(self.specs[name])])
            across.look_across(self.groups.mesh, self.everyone)
        self._states = {forms.state_of(model): 0}
        call, planned = self._example
        self._ready[call.key] = self._made_ready(planned, self._placement(model))

    def all_tensors(self, model: nn.Module) -> dict[str, Tensor]:
        """Every rank calls it. With stand-ins for the weights that other stages hold."""
        if self._holders:
            holding.follow_holders(model, self.everyone)
        with holding.listing_all(model):
            return distinct_tensors(model)

    def planned_dtype(self, name: str, tensor: Tensor) -> torch.dtype:
        """The module's own for a weight that is held in float32."""
        return self.specs[name].dtype if tensor.dtype == torch.float32 and name in self.specs else tensor.dtype

    def whole(self, name: str, tensor: Tensor, receiver: int | None = None) -> Any:
        """A parameter or buffer in the module's own dtype, on every rank or only on the `receiver`."""
        spec = self.specs.get(name)
        local = tensor if weights.is_elsewhere(spec) else weights.local_of(name, tensor, spec)
        return self.specs[name].gather(local.to(self.planned_dtype(name, tensor)), receiver)

    @contextlib.contextmanager
    def as_plain(self, model: nn.Module, tensors: Mapping[str, Tensor] | None = None) -> Iterator[None]:
        """The model is the user's module again, with those whole tensors, or else ones on the meta device."""
        kind, forward = type(model), vars(model).pop("forward", None)
        model.__class__ = self._class
        if self._forward:
            vars(model)["forward"] = self._forward
        try:
            with holding.listing_all(model):
                held = distinct_tensors(model)
                absent = {name: weights.on_meta(x, self.planned_dtype(name, x)) for name, x in held.items()}
                given = {name: like(held[name], x) for name, x in (tensors or {}).items()}
                with weights.holding(model, absent | given):
                    yield
        finally:
            model.__class__ = kind
            vars(model).pop("forward", None)
            if forward:
                vars(model)["forward"] = forward

    def _join(self, model: nn.Module, arguments: Arguments, seed: int) -> Call:
        register_dataclasses(arguments)
        inputs, state = named_inputs(self._signature, *arguments), forms.state_of(model)
        # An attribute may differ between ranks for good reason. So only their graphs are compared, when one changes.
        number, facts = self._states.setdefault(state, len(self._states)), forms.facts_of(inputs, self.groups.device)
        joined = batches.join(inputs, facts, seed, number, self._options.pad, self.everyone)
        joined = batches.with_length_rounded(joined, self._length_unit, self._options.pad)
        tensors = {name: each for name, each in inputs.items() if isinstance(each, Tensor)}
        return Call(arguments, tensors, (*sorted(facts.items()), joined.states), joined, torch.is_grad_enabled())

    def _request(self, module: nn.Module, call: Call, shapes: Shapes) -> Request:
        if call.form not in self._exports:
            if len(self._exports) == MOST_FORMS:
                del self._exports[next(iter(self._exports))]
            self._exports[call.form] = Exports(call.arguments, self.groups.device, call.with_gradients)
        whole, exports = batches.whole_shapes(shapes, self.everyone.size), self._exports[call.form]
        return Request(module, exports, whole, call.joined.ones, self._options.outputs, call.with_gradients)

    def _plan(self, module: nn.Module, call: Call, planner: Planner, placement: Placement | None) -> Planned:
        with self.everyone.raising_on_all_ranks(), forms.without_own_hooks(module), torch.inference_mode(False):
            planned = plan_call(self._request(module, call, call.joined.shapes), planner, placement)
        nodes = [(each.op, each.inputs, each.attrs) for each in planned.model.nodes]
        if not self.everyone.all_agree((nodes, planned.plan.tensors)):
            raise Refusal("the ranks have different modules or modes, or gave distribute different arguments")
        return planned

    def _placement(self, model: nn.Module) -> Placement:
        held = self.all_tensors(model)
        dtypes = {name: each.dtype for name, each in held.items()}
        layouts = {name: self.specs[name].layout for name, each in held.items() if isinstance(each, nn.Parameter)}
        target = Target(self.groups, self.everyone, self._tracer, dtypes, self._options.reduce_dtype)
        return Placement(self.plan.mesh, layouts, self._holders, target)

    def _made_ready(self, planned: Planned, placement: Placement) -> Ready:
        device = self.groups.device
        with torch.autocast(device.type, enabled=False), torch.inference_mode(False):
            constants = {name: each.detach().to(device).contiguous() for name, each in planned.model.constants.items()}
            return Ready(planned.model, variant_for(planned, self._planner, placement), constants, {})

    def _ready_for(self, model: nn.Module, call: Call) -> Ready:
        if call.key not in self._ready:
            placement = self._placement(model)
            with self.as_plain(model):
                planned = self._plan(model, call, self._planner, placement)
            self._ready[call.key] = self._made_ready(planned, placement)
            if len(self._ready) > MOST_VARIANTS:
                self._ready.popitem(last=False)
        self._ready.move_to_end(call.key)
        return self._ready[call.key]

    def _own_shapes(self, model: nn.Module, call: Call, ready: Ready) -> Shapes:
        """The outputs' shapes without the padding: the module's own for these lengths, and a share of the rows."""
        own, padded = {name: tuple(each.shape) for name, each in call.inputs.items()}, call.joined.shapes
        lengths = {name: (*padded[name][:1], *own[name][1:]) for name in padded}
        key, shared = tuple(lengths.items()), shared_outputs(ready.model)
        with self.everyone.raising_on_all_ranks():
            if key not in ready.own_shapes:
                short = ready.model
                if lengths != padded:
                    with self.as_plain(model), forms.without_own_hooks(model), torch.inference_mode(False):
                        short = self._request(model, call, lengths).read()
                ready.own_shapes[key] = batches.unpadded_shapes(ready.model, short, shared)
        rows, most = batches.rows_in(own), batches.rows_in(padded) * self.everyone.size
        return {name: (shape[0] // most * rows, *shape[1:]) for name, shape in ready.own_shapes[key].items()}

    def __call__(self, model: nn.Module, arguments: Arguments, compiler: Callable[[Any], Any] | None) -> Any:
        call, held = self._join(model, arguments, peek_seed()), distinct_tensors(model)
        stored = {name: weights.local_of(name, each, self.specs.get(name)) for name, each in held.items()}
        ready, device, fillers = self._ready_for(model, call), self.groups.device, self._options.pad or {}
        own_shapes = self._own_shapes(model, call, ready) if call.joined.is_padded else {}
        if ready.model.is_random:
            draw_seed()  # Only a call that uses the seed takes it from the generator.
        tensors = ready.constants | stored | {name: stored[name].clone() for name in ready.model.updates}
        for name, each in call.inputs.items():
            tensors[name] = batches.padded_to(each.detach().to(device), call.joined.shapes[name], fillers.get(name))
        with torch.autocast(device.type, enabled=False):
            results = ready.variant(tensors, held, Context(torch.tensor(call.joined.seed, device="cpu"), compiler))
        for name, output in ready.model.updates.items():
            stored[name].copy_(results[output])
        results |= {name: results[name][tuple(map(slice, shape))] for name, shape in own_shapes.items()}
        return ready.model.returned(results)
