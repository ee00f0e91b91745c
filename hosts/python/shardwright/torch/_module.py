"""The module that runs a plan."""

import copy
import functools
import math
import pathlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from shardwright._aten import name_of, value_named
from shardwright._errors import Refusal
from shardwright._graph import Result
from shardwright._layouts import Shard, rows_layout
from shardwright._native import Path
from shardwright._rank_program import decode_program
from shardwright.torch import _misuse
from shardwright.torch._agreement import agreed
from shardwright.torch._gradient_ends import can_have_gradient
from shardwright.torch._plan import Plan, axes_of
from shardwright.torch._process_groups import ProcessGroups
from shardwright.torch._program import Program
from shardwright.torch._reader import named_inputs
from shardwright.torch._rng import ShardRng, draw_seed
from shardwright.torch._shard_spec import GatherWhole, ShardSpec
from shardwright.torch._stored import first_names, stored_tensors
from shardwright.torch._token_chain import TokenChain
from shardwright.torch._weights import Weights


def check_fit(module: nn.Module, plan: Plan, mesh: DeviceMesh) -> None:
    if list(axes_of(mesh).items()) != list(plan.mesh.items()):
        raise Refusal(f"the plan is for the mesh {plan.mesh}, and the device mesh is {axes_of(mesh)}")
    if mesh.get_coordinate() is None:
        raise Refusal("this process is not in the device mesh")
    trace, constants = plan._model.trace, plan._model.constants
    if trace.device != mesh.device_type and trace.autocasts & {trace.device, mesh.device_type}:
        raise Refusal(
            f"the module uses autocast and was traced for {trace.device}; plan with device={mesh.device_type!r}"
        )
    stored = stored_tensors(module) | constants
    for name, each in plan.tensors.items():
        if each.role != "computed" and name not in plan.summary["inputs"]:
            if name not in stored or (stored[name].shape, name_of(stored[name].dtype)) != (each.shape, each.dtype):
                raise Refusal(
                    f"the plan is of another module: this one has no {name} of {each.dtype} {list(each.shape)}"
                )
            if name in constants and constants[name].is_meta:
                raise Refusal(f"the constant {name} is on the meta device; plan a module that has its values")
        if (each.role != "computed" or name in plan.summary["outputs"]) and len(plan.shard(name, 0).pending) > 1:
            raise Refusal(f"{name} is pinned to {each.layout}, and an input, weight or output cannot be pending")


class ParallelModule(nn.Module):
    """Made by `parallelize`. Its parameters and buffers have the module's names, and are this rank's shards.

    A trained parameter is held in the layout of its optimiser state, so any optimiser that works element by element
    keeps its state so too. Each call moves it to the layout that the program reads, and its gradient comes back summed.
    """

    def __init__(
        self, module: nn.Module, plan: Plan, mesh: DeviceMesh, weights: "Path | ParallelModule | None", dtensors: bool
    ) -> None:
        super().__init__()
        check_fit(module, plan, mesh)
        self._plan, self._model, self._dtensors = plan, plan._model, dtensors
        rank = mesh.mesh.flatten().tolist().index(mesh.get_rank())
        trained = [name for name, each in plan.tensors.items() if each.state_layout]
        updates = [program for name in trained for program in plan.update(name, rank)]
        programs = [decode_program(each) for each in (plan.program(rank), *updates)]
        self._groups = groups = ProcessGroups(mesh, programs)
        if not groups.all_agree((plan.tensors, plan.summary["traffic"])):
            raise Refusal("the ranks have different plans; plan once, save it, and give each rank that file as `pins`")

        self._rng, collectives = ShardRng(0, groups.device), groups.connect(programs)
        self._program, *moves = [
            Program(each, self._model.nodes, collectives, groups.device, self._rng) for each in programs
        ]
        self._update_programs = dict(zip(trained, zip(moves[::2], moves[1::2], strict=True), strict=True))
        self._io_specs = {name: self._spec(name) for name in [*plan.summary["inputs"], *plan.summary["outputs"]]}
        self._results = [each.name for each in self._model.outputs if isinstance(each, Result)]
        for name in self._results if dtensors else []:
            self._io_specs[name].required_placements()
        self._constants = {
            name: self._spec(name).local_slice(value).to(groups.device)
            for name, value in self._model.constants.items()
            if name in plan.tensors
        }
        self._first_names = first_names(stored_tensors(module))
        self._weights = self._weights_for(module, weights)
        self._split = {name for name, each in self._weights.specs.items() if len(each.own.copies) < groups.size}
        self._untrained = (
            frozenset[str]().union(*self._model.reaches.values()).difference(trained) if trained else set()
        )
        self._register(module)
        self._note_pieces()
        with groups.raising_on_all_ranks():
            self._check_untrained(dict(module.named_parameters()))
        if trained and self._model.trace.checkpointed:
            warnings.warn(
                "the module's activation checkpointing is dropped, so it needs more memory than in one process; "
                "shardwright.torch.distribute recomputes",
                stacklevel=3,
            )

    def __getattr__(self, name: str) -> Any:
        if name == _misuse.DDP_PROBE and self._split and self._groups.size == dist.get_world_size():
            _misuse.refuse_ddp()
        if name == _misuse.CHECKPOINT_PROBE and self._split:
            _misuse.refuse_distributed_checkpoint()
        return super().__getattr__(name)

    def __deepcopy__(self, memo: dict[int, Any]) -> "ParallelModule":
        """The copy has weights of its own, and shares the programs."""
        programs = (self._program, self._update_programs, self._rng, self._constants)
        memo |= {id(each): each for each in (self._plan, self._model, self._io_specs, self._weights.specs, *programs)}
        memo[id(self)] = twin = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        twin._note_pieces()
        return twin

    def __getstate__(self) -> NoReturn:
        raise Refusal("a parallel model holds process groups, and cannot be pickled; use model.save")

    def _spec(self, name: str, whole: Tensor | None = None) -> ShardSpec:
        """`whole` describes a tensor that the plan may not hold, because no output needs it."""
        if whole is not None and name not in self._plan.tensors:
            shape, dtype, layout = tuple(whole.shape), whole.dtype, rows_layout(whole.ndim)
        else:
            each = self._plan.tensors[name]
            shape, dtype, layout = each.shape, value_named(each.dtype), each.state_layout or each.layout
        return ShardSpec(name, shape, dtype, layout, self._plan.mesh, self._groups)

    def _weights_for(self, module: nn.Module, source: "Path | ParallelModule | None") -> Weights:
        stored = stored_tensors(module)
        specs = {name: self._spec(name, stored[name]) for name in self._first_names.values()}
        if isinstance(source, ParallelModule):
            if source._groups.mesh != self._groups.mesh:
                raise Refusal("the model whose weights are to be shared is on another device mesh")
            for name in sorted(specs.keys() & self._plan.tensors.keys()):
                other = source._weights.specs.get(name)
                if other is None or (other.shape, other.layout) != (specs[name].shape, specs[name].layout):
                    raise Refusal(f"to share {name}, the plans must hold it alike; plan with pins=model.layouts()")
            for name in self._update_programs:  # The other plan may have had it frozen.
                source._weights.tensors[name].requires_grad_(stored[name].requires_grad)
            return source._weights
        weights = Weights.empty(module, specs, set(self._update_programs), self._groups)
        weights.copy_from(module, [name for name in specs if source is None or name not in weights.state.keys])
        if source is not None:
            weights.load(pathlib.Path(source), None)
        weights.carry_hooks(module)
        return weights

    def _register(self, module: nn.Module) -> None:
        self._places: dict[str, tuple[dict[str, Any], str]] = {}
        for name, first in self._first_names.items():
            *path, leaf = name.split(".")
            owner: Any = self
            for part in path:
                owner = owner._modules.setdefault(part, _misuse.Holder())
            tensor = self._weights.tensors[first]
            table = owner._parameters if isinstance(tensor, nn.Parameter) else owner._buffers
            table[leaf], self._places[name] = tensor, (table, leaf)
            if first not in self._weights.state.keys:
                owner._non_persistent_buffers_set.add(leaf)
        self._modes = {name: module.get_submodule(name).training for name, _ in self.named_modules()}
        self.train(self._model.training)
        self.register_state_dict_post_hook(ParallelModule._mark_pieces)  # type: ignore[no-untyped-call]

    def _note_pieces(self) -> None:
        for name in self._split:
            _misuse.split_parameters()[self._weights.tensors[name]] = _misuse.Split(name, self._groups)

    def _mark_pieces(self, state: dict[str, Any], prefix: str, _: Any) -> None:
        for name, first in self._first_names.items():
            if first in self._split and type(entry := state.get(prefix + name)) is Tensor:
                state[prefix + name] = entry.as_subclass(_misuse.Piece)

    def _fetch(self, reached: set[str], name: str, chain: TokenChain | None) -> Tensor:
        """By the time of the backward pass, `reached` has the weights that get a gradient."""
        if name in self._constants:
            return self._constants[name]
        held, dtype = self._weights.tensors[name], self._weights.specs[name].dtype
        changes = name in self._model.updates  # Its present value may be saved for the backward pass.
        if name not in self._update_programs:
            return held.detach().to(dtype, copy=changes)
        to_state, from_state = self._update_programs[name]

        def forward(weight: Tensor) -> Tensor:
            return from_state.run([weight.to(dtype, copy=changes)])[0]

        def backward(gradient: Tensor) -> Tensor | None:
            if name not in reached:
                return None
            summed = to_state.run([gradient])[0]
            # A slice would keep all of a larger gradient alive.
            return summed.to(held.dtype, copy=summed.untyped_storage().nbytes() > summed.nbytes)

        return chain.communicate(forward, backward, held, keep=False) if chain else forward(held)

    def _check_untrained(self, weights: Mapping[str, Tensor]) -> None:
        if thawed := [name for name in self._untrained if weights[name].requires_grad]:
            raise Refusal(
                f"{min(thawed)} was frozen when the plan was made, and would not learn; plan with it trainable, and "
                "freeze it in the parallel model for as long as need be"
            )

    def _check_state(self) -> None:
        """Refuses what was done to the model since `parallelize`, and that its program would not heed."""
        for name, each in self.named_modules():
            if each.training != self._model.training and (not name or each.training != self._modes.get(name)):
                mode = "train" if self._model.training else "eval"
                whose = name or "the module"
                raise Refusal(f"the plan is of {whose} in {mode}() mode; the other mode needs a plan of its own")
        for name, (table, leaf) in self._places.items():
            first, now = self._first_names[name], table.get(leaf)
            if now is not (held := self._weights.tensors[first]):
                if isinstance(held, nn.Parameter) or type(now) is not Tensor or now.shape != held.shape:
                    raise Refusal(f"{name} was replaced in the parallel model; change it in place")
                table[leaf] = held.copy_(now.detach())
        if torch.is_grad_enabled():
            self._check_untrained(self._weights.tensors)
        if self._split:
            _misuse.check_enclosing_ddp(self._groups)

    def _checked_inputs(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Tensor]:
        self._check_state()
        model = self._model
        given = named_inputs(model.signature, args, {**model.implied, **kwargs})
        for name in sorted(given.keys() | model.inputs.keys()):
            value, planned = given.get(name), model.inputs.get(name)
            if isinstance(value, Tensor) and value.requires_grad and torch.is_grad_enabled():
                raise Refusal(f"{name} requires a gradient, and only weights get one")
            if not isinstance(planned, Result) and (isinstance(value, Tensor) or value != planned):
                raise Refusal(f"the plan is for {name}={planned!r}; another argument needs another plan")
        for name in self._plan.summary["inputs"]:
            self._io_specs[name].check_input(given.get(name))
        return [given[name] for name in self._plan.summary["inputs"]]

    def _weights_reached(self, has_gradient: Mapping[str, bool]) -> frozenset[str]:
        """From the outputs that have a gradient on any rank. The ranks confer only if that can make a difference."""
        reaches = {name: self._model.reaches[name] for name in has_gradient if self._model.reaches[name]}
        if len(set(reaches.values())) > 1:
            by_rank = self._groups.all_gather_ints([has_gradient[name] for name in reaches])
            reaches = {name: each for (name, each), *votes in zip(reaches.items(), *by_rank, strict=True) if any(votes)}
        return frozenset[str]().union(*reaches.values())

    def _end_chain(self, outputs: Mapping[str, Tensor], chain: TokenChain, reached: set[str]) -> dict[str, Tensor]:
        """Every replica of an output gets the whole gradient, and the program sums them, so each is divided first."""
        names = [name for name in self._results if can_have_gradient(outputs[name].dtype)]
        copies = [len(self._io_specs[name].own.copies) for name in names]

        def shared(gradients: Sequence[Tensor | None], _: Sequence[Tensor]) -> list[Tensor | None]:
            reached.clear()
            reached.update(
                self._weights_reached({name: each is not None for name, each in zip(names, gradients, strict=True)})
            )
            return [each if each is None or n == 1 else each / n for each, n in zip(gradients, copies, strict=True)]

        # With a tensor saved here, `checkpoint` around the model reruns all of it, first thing, on every rank.
        passed = chain.pass_through(shared, [outputs[name] for name in names], [torch.empty(0)])
        return dict(zip(names, passed, strict=True))

    def _write_back(self, outputs: Mapping[str, Tensor]) -> None:
        for name, output in self._model.updates.items():
            spec, made, value = self._weights.specs[name], self._io_specs[output], outputs[output].detach()
            self._weights.update(name, value if spec.layout == made.layout else spec.local_slice(made.gather(value)))

    @torch.compiler.disable  # type: ignore[misc]
    def forward(self, *args: Any, **kwargs: Any) -> Any:
        specs = [self._io_specs[name] for name in self._plan.summary["inputs"]]
        own_seed = draw_seed() if self._model.is_random else 0
        given, seed = agreed(self._groups, specs, lambda: self._checked_inputs(args, kwargs), own_seed)
        inputs = [spec.from_input(each) for spec, each in zip(specs, given, strict=True)]
        chain = TokenChain(self._groups.device) if self._update_programs and torch.is_grad_enabled() else None
        reached: set[str] = set()
        self._rng.reseed(seed)
        # Autocast is off, since the plan has fixed every dtype.
        with torch.set_grad_enabled(chain is not None), torch.autocast(self._groups.device.type, enabled=False):
            results = self._program.run(inputs, chain, functools.partial(self._fetch, reached))
        outputs = dict(zip(self._plan.summary["outputs"], results, strict=True))
        self._write_back(outputs)
        if chain:
            outputs |= self._end_chain(outputs, chain, reached)
        if self._dtensors:
            outputs = {name: self.dtensor(name, outputs[name]) for name in self._results}
        return self._model.returned(outputs)

    def _spec_named(self, name: str, local: Tensor | None = None) -> ShardSpec:
        spec = self._io_specs.get(name) or self._weights.specs.get(self._first_names.get(name, name))
        if spec is None:
            raise Refusal(f"the model has no input, output or weight {name}")
        if local is not None and local.shape != spec.own.shape:
            raise Refusal(f"this rank's piece of {name} is {list(spec.own.shape)}, not {list(local.shape)}")
        return spec

    def shard(self, name: str) -> Shard:
        """What this rank holds of that input, output, parameter or buffer."""
        return self._spec_named(name).own

    def whole(self, name: str, local: Tensor) -> Tensor:
        """Gathers on every rank a tensor that is laid out as `name` is. It is differentiable."""
        whole: Tensor = GatherWhole.apply(local, self._spec_named(name, local))  # type: ignore[no-untyped-call]
        return whole

    def dtensor(self, name: str, local: Tensor) -> DTensor:
        """Wraps a tensor that is laid out as `name` is, if DTensor can express that. It is differentiable."""
        return self._spec_named(name, local).to_dtensor(local)

    def layouts(self) -> dict[str, str]:
        """Of the parameters and buffers. As `pins`, they give a plan that can share them."""
        return {name: spec.layout for name, spec in self._weights.specs.items()}

    @torch.no_grad()
    def clip_grad_norm_(self, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False) -> Tensor:
        """As `torch.nn.utils.clip_grad_norm_` on the whole model, each element counting once. Returns the norm."""
        if norm_type == 0:
            raise Refusal("norm_type must not be 0")
        norm = self._weights.gradient_norm(float(norm_type))
        if error_if_nonfinite and not norm.isfinite():
            raise RuntimeError(f"the gradients' norm is {norm.item()}, so they cannot be clipped")
        if max_norm != math.inf:
            nn.utils.clip_grads_with_norm_(self.parameters(), max_norm, norm)
        return norm

    def save(self, folder: Path, optimizer: torch.optim.Optimizer | None = None) -> None:
        """Writes a new folder of safetensors files, with the optimiser's state if it is given. Every rank calls it."""
        self._weights.save(pathlib.Path(folder), optimizer)

    def load(self, path: Path, optimizer: torch.optim.Optimizer | None = None) -> None:
        """Reads this rank's slices of a safetensors file or folder, from whichever mesh. Every rank calls it."""
        self._weights.load(pathlib.Path(path), optimizer)


def parallelize(
    module: nn.Module,
    plan: Plan,
    device_mesh: DeviceMesh,
    *,
    weights: Path | ParallelModule | None = None,
    dtensors: bool = False,
) -> ParallelModule:
    """This rank's part of the module, which itself is left as it is. Every process of the job calls it.

    `weights` is a safetensors file or folder, or a model whose weights this one is to share; by default they are copied
    from rank 0's module, or initialised if it is on the meta device. The outputs are this rank's shards, or with
    `dtensors` DTensors.
    """
    if not isinstance(plan, Plan):
        raise Refusal("the plan must be from shardwright.torch.plan")
    return ParallelModule(module, plan, device_mesh, weights, dtensors)
