"""A rank's shards of a module's parameters and buffers: where they come from, and how they are saved."""

import copy
import functools
import math
import pathlib
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from shardwright._errors import Refusal
from shardwright.torch._checkpoint import Checkpoint, write
from shardwright.torch._collectives import REDUCTIONS, Collective
from shardwright.torch._initialise import hollow_copy
from shardwright.torch._process_groups import ProcessGroups
from shardwright.torch._shard_spec import ShardSpec
from shardwright.torch._sources import from_first_rank, hugging_face
from shardwright.torch._state_keys import StateKeys, state_keys
from shardwright.torch._stored import held_dtype, stored_tensors

OPTIMIZER = "optimizer"  # A checkpoint's subfolder. Its keys are "WEIGHT/STATE".
MASTER = "master"  # The STATE that holds the float32 copy of a 16-bit weight.


def through_hooks(spec: ShardSpec, hooks: Sequence[Callable[..., Tensor | None]], gradient: Tensor) -> Tensor:
    whole = spec.gather(gradient)
    for hook in hooks:
        whole = whole if (changed := hook(whole)) is None else changed
    return spec.local_slice(whole).clone()


def configs_of(module: nn.Module) -> list[Any]:
    """A Hugging Face model's, with what its `save_pretrained` would add."""
    found = [getattr(module, name, None) for name in ("config", "generation_config")]
    configs: list[Any] = [copy.deepcopy(each) for each in found if hasattr(each, "save_pretrained")]
    dtypes = [each.dtype for each in module.parameters() if each.is_floating_point()]
    for each in configs:
        if hasattr(each, "architectures") and hasattr(type(module), "config_class"):
            each.architectures, each.dtype = [type(module).__name__], dtypes[0] if dtypes else None
    return configs


@dataclass(frozen=True)
class Weights:
    """This rank's shard of each parameter and buffer. A tied weight is held once, under the first of its names."""

    groups: ProcessGroups
    specs: dict[str, ShardSpec]
    tensors: dict[str, Tensor]
    state: StateKeys
    configs: list[Any]  # To be saved beside the weights.
    hollow: nn.Module | None  # A Hugging Face model without its weights, by which a checkpoint's keys are converted.

    @staticmethod
    def empty(module: nn.Module, specs: Mapping[str, ShardSpec], trained: set[str], groups: ProcessGroups) -> "Weights":
        stored = stored_tensors(module)
        tensors: dict[str, Tensor] = {}
        for name, spec in specs.items():
            local = torch.empty(spec.own.shape, dtype=held_dtype(spec.dtype, name in trained), device=groups.device)
            learns = name in trained and stored[name].requires_grad
            tensors[name] = nn.Parameter(local, learns) if isinstance(stored[name], nn.Parameter) else local
        with groups.raising_on_all_ranks():
            hollow = hollow_copy(module) if hugging_face(module) else None
            return Weights(groups, dict(specs), tensors, state_keys(module), configs_of(module), hollow)

    @torch.no_grad()
    def copy_from(self, module: nn.Module, names: list[str]) -> None:
        for name, whole in from_first_rank(module, names, self.groups):
            self.tensors[name].copy_(self.specs[name].local_slice(whole))

    def _check_keys(self) -> None:
        if self.state.rewritten:
            raise Refusal(
                f"the module's state dict has {self.state.unmatched[0]} and lacks {self.state.rewritten[0]} as it is "
                "stored; a checkpoint can follow a hook that renames a tensor, but not one that rewrites it"
            )
        if self.state.unmatched:
            warnings.warn(f"checkpoints hold only tensors of the module, not {self.state.unmatched[0]}", stacklevel=2)

    def _converted(self, checkpoint: Checkpoint) -> dict[str, Tensor]:
        """The slices that the checkpoint has only under keys that transformers renames or fuses."""
        present = set(checkpoint.keys())
        absent = {name: self.specs[name] for name, keys in self.state.keys.items() if present.isdisjoint(keys)}
        if not absent or self.hollow is None or not (library := hugging_face(self.hollow)):
            return {}
        found = library.read_base(self.hollow, checkpoint.path, self.specs)
        return {name: value.clone() for name, value in found if name in absent}

    @torch.no_grad()
    def load(self, path: pathlib.Path, optimizer: torch.optim.Optimizer | None) -> None:
        with self.groups.raising_on_all_ranks():
            self._check_keys()
            checkpoint = Checkpoint(path)
            converted = self._converted(checkpoint)
            wanted = {name: names for name, names in self.state.keys.items() if name not in converted}
            keys = {name: checkpoint.find(names, self.specs[name]) for name, names in wanted.items()}
            states = self._read_states(Checkpoint(path / OPTIMIZER)) if optimizer else {}
        with self.groups.raising_on_all_ranks():
            for name in self.state.keys:
                value = states.get(name, {}).pop(MASTER, converted.pop(name, None))
                self.tensors[name].copy_(checkpoint.read(keys[name], self.specs[name]) if value is None else value)
        if optimizer:
            names = {id(tensor): name for name, tensor in self.tensors.items()}
            order = [names.get(id(each), "") for group in optimizer.param_groups for each in group["params"]]
            state = {index: states[name] for index, name in enumerate(order) if states.get(name)}
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    @torch.no_grad()
    def update(self, name: str, value: Tensor) -> None:
        """A float32 copy of a 16-bit weight keeps its further digits wherever the value is unchanged."""
        held = self.tensors[name]
        held.copy_(value if held.dtype == value.dtype else torch.where(held.to(value.dtype) == value, held, value))

    def gradient_norm(self, order: float) -> Tensor:
        """Of all the gradients as one vector, in which each element counts once."""
        dtype = torch.float64 if any(each.dtype.to_real() == torch.float64 for each in self.specs.values()) else None
        reduce, start = {math.inf: ("max", 0.0), -math.inf: ("min", math.inf)}.get(order, ("sum", 0.0))
        terms = [torch.tensor(start, dtype=dtype or torch.float32, device=self.groups.device)]
        for name, each in self.tensors.items():
            if each.grad is not None and each.numel():
                norm = torch.linalg.vector_norm(each.grad, order)
                terms.append(norm**order / len(self.specs[name].own.copies) if reduce == "sum" else norm)
        own = REDUCTIONS[reduce](torch.stack(terms), 0, keepdim=True)
        # Gathered, since a backend's maximum may lose a NaN.
        total: Tensor = REDUCTIONS[reduce](
            Collective("AllGather", self.groups.all_ranks, receive=[1] * self.groups.size)(own), 0
        )
        return total ** (1 / order) if reduce == "sum" else total

    def carry_hooks(self, module: nn.Module) -> None:
        """A hook on a parameter's gradient is given the whole gradient, as it would be in one process."""
        weights = {name: each for name, each in module.named_parameters() if self.tensors[name].requires_grad}
        with self.groups.raising_on_all_ranks():
            for name, each in weights.items():
                if each._post_accumulate_grad_hooks:
                    raise Refusal(f"{name} has a post-accumulate hook; register it on the parallel model's parameter")
        hooked = self.groups.all_gather_object([name for name, each in weights.items() if each._backward_hooks])
        for name in set().union(*hooked):
            hooks = list((weights[name]._backward_hooks or {}).values())
            self.tensors[name].register_hook(functools.partial(through_hooks, self.specs[name], hooks))

    def _state_spec(self, name: str, key: str, is_scalar: bool, dtype: torch.dtype) -> ShardSpec:
        spec = replace(self.specs[name], name=f"{name}/{key}", dtype=dtype)
        return replace(spec, shape=(), layout="[]") if is_scalar else spec

    def _read_states(self, checkpoint: Checkpoint) -> dict[str, dict[str, Tensor]]:
        states: dict[str, dict[str, Tensor]] = {}
        for full in checkpoint.keys():  # noqa: SIM118
            name, _, key = full.rpartition("/")
            if name not in self.specs:
                raise Refusal(f"{checkpoint.path} has {full}, and the model has no such weight")
            spec = self._state_spec(name, key, not checkpoint.shape(full), self.tensors[name].dtype)
            states.setdefault(name, {})[key] = checkpoint.read(checkpoint.find([full], spec), spec).clone()
        return states

    def _states(self, optimizer: torch.optim.Optimizer) -> Iterator[tuple[ShardSpec, Tensor]]:
        for name, tensor in self.tensors.items():
            master = {MASTER: tensor} if tensor.dtype != self.specs[name].dtype else {}
            for key, value in (optimizer.state.get(tensor, {}) | master).items():
                if not isinstance(value, Tensor) or value.shape not in (tensor.shape, ()):
                    raise Refusal(f"the optimiser's {key} of {name} is neither a scalar tensor nor like the weight")
                yield self._state_spec(name, key, value.ndim == 0, value.dtype), value

    def save(self, folder: pathlib.Path, optimizer: torch.optim.Optimizer | None) -> None:
        """The folder is written under another name, and renamed when it is complete."""
        groups, scratch = self.groups, None
        with groups.raising_on_all_ranks():
            self._check_keys()
            states = list(self._states(optimizer)) if optimizer else []
            if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
                raise Refusal(f"{folder} exists and is not an empty folder; a checkpoint is never overwritten")
        try:
            with groups.raising_on_all_ranks():
                if groups.rank == 0:
                    folder.parent.mkdir(parents=True, exist_ok=True)
                    scratch = pathlib.Path(tempfile.mkdtemp(prefix=f".{folder.name}.", dir=folder.parent)).resolve()
                    (scratch / "new" / (OPTIMIZER if optimizer else "")).mkdir(parents=True)
                    for config in self.configs:
                        config.save_pretrained(scratch / "new")
            staged = groups.all_gather_object(scratch)[0] / "new"
            keyed = {name: replace(self.specs[name], name=keys[0]) for name, keys in self.state.keys.items()}
            write(staged, [(spec, self.tensors[name]) for name, spec in keyed.items()], groups)
            if optimizer:
                write(staged / OPTIMIZER, states, groups)
            with groups.raising_on_all_ranks():
                if scratch:
                    staged.rename(folder)
        finally:
            if scratch:
                shutil.rmtree(scratch, ignore_errors=True)
