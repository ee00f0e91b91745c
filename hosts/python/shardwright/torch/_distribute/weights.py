"""The parameters and buffers of a distributed module: where they come from, and how they are swapped for whole ones."""

import contextlib
import copy
import pathlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.tensor import DTensor

from shardwright._errors import Refusal
from shardwright._layouts import rows_layout
from shardwright.torch._checkpoint import Checkpoint
from shardwright.torch._distribute.layouts import nearest_expressible
from shardwright.torch._distribute.pipeline.holding import StagedSpec
from shardwright.torch._plan import Plan
from shardwright.torch._process_groups import ProcessGroups
from shardwright.torch._shard_spec import ShardSpec
from shardwright.torch._sources import from_first_rank, hugging_face, initial_values_with_adapters
from shardwright.torch._state_keys import state_keys
from shardwright.torch._stored import distinct_tensors, first_names, held_dtype, like, stored_tensors


def on_meta(tensor: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    return like(tensor, torch.empty(tensor.shape, dtype=dtype or tensor.dtype, device="meta"))


def skeleton_of(module: nn.Module) -> nn.Module:
    """A copy whose parameters and buffers are on the meta device."""
    memo: dict[int, Any] = {id(each): on_meta(each) for each in distinct_tensors(module).values()}
    for value in (value for each in module.modules() for value in vars(each).values()):
        if isinstance(value, Tensor) and not value.is_leaf:  # As weight_norm leaves one, which cannot be copied.
            memo[id(value)] = value.detach().to("meta")
    try:
        return copy.deepcopy(module, memo)
    except (TypeError, RuntimeError) as error:
        raise Refusal(f"cannot copy {type(module).__name__}: {error}") from error


def replace_tensors(module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
    """Under all of each one's names."""
    new = {id(old): tensors[name] for name, old in distinct_tensors(module).items()}
    tables: list[Any] = [table for each in module.modules() for table in (each._parameters, each._buffers)]
    for table in tables:
        table.update({name: new[id(old)] for name, old in table.items() if id(old) in new})
    for each in module.modules():
        if isinstance(each, nn.RNNBase):
            each._flat_weights = [getattr(each, name, None) for name in each._flat_weights_names]


@contextlib.contextmanager
def holding(module: nn.Module, tensors: Mapping[str, Tensor]) -> Iterator[None]:
    own = distinct_tensors(module)
    replace_tensors(module, tensors)
    try:
        yield
    finally:
        replace_tensors(module, own)


def specs_for(
    module: nn.Module, plan: Plan, holders: Mapping[str, int], groups: ProcessGroups, everyone: ProcessGroups
) -> dict[str, ShardSpec]:
    """A parameter lies as its optimiser state does, as nearly as DTensor can say. A buffer is whole on every rank."""
    specs = {}
    for name, each in distinct_tensors(module).items():
        planned = plan.tensors.get(name) if isinstance(each, nn.Parameter) else None
        layout = planned.state_layout or planned.layout if planned else rows_layout(each.ndim)
        facts = name, tuple(each.shape), each.dtype, nearest_expressible(layout, plan.mesh), plan.mesh, groups
        specs[name] = StagedSpec(*facts, holders[name], everyone) if name in holders else ShardSpec(*facts)
    return specs


def is_elsewhere(spec: ShardSpec | None) -> bool:
    return isinstance(spec, StagedSpec) and not spec.is_here


def read_checkpoint(
    module: nn.Module, path: pathlib.Path, specs: Mapping[str, ShardSpec]
) -> Iterator[tuple[str, Tensor]]:
    """This rank's slice of each tensor that the checkpoint has."""
    firsts, library = first_names(stored_tensors(module)), hugging_face(module)
    if library:
        yield from library.read(module, path, {name: specs[first] for name, first in firsts.items()})
        return
    checkpoint, found = Checkpoint(path), state_keys(module)
    if found.rewritten:
        raise Refusal(
            f"the module's state dict holds {found.rewritten[0]} in another form, so it cannot be read in slices"
        )
    for name, keys in found.keys.items():
        yield name, checkpoint.read(checkpoint.find(keys, specs[name]), specs[name])


@torch.no_grad()
def local_tensors(
    module: nn.Module, specs: Mapping[str, ShardSpec], path: pathlib.Path | None, groups: ProcessGroups
) -> dict[str, Tensor]:
    """What the checkpoint lacks comes from rank 0, one tensor at a time: from its module, or else newly drawn."""
    originals, found = distinct_tensors(module), dict[str, Tensor]()

    def keep(name: str, value: Tensor) -> None:
        dtype = held_dtype(originals[name].dtype, originals[name].requires_grad)
        found[name] = torch.empty(specs[name].own.shape, dtype=dtype, device=groups.device).copy_(value)

    with groups.raising_on_all_ranks():
        for name, value in read_checkpoint(module, path, specs) if path else ():
            keep(name, value)
    missing = [name for name in specs if name not in found]
    new = [name for name in missing if isinstance(originals[name], nn.Parameter) and originals[name].is_meta]
    if path and groups.rank == 0 and new:
        warnings.warn(f"{path} lacks {len(new)} of the weights, which are new: {', '.join(new[:8])}", stacklevel=4)
    for name, whole in from_first_rank(module, missing, groups, initial_values_with_adapters):
        keep(name, specs[name].local_slice(whole))
    return found


def as_held(skeleton: nn.Module, locals_: Mapping[str, Tensor], specs: Mapping[str, ShardSpec]) -> dict[str, Tensor]:
    """Parameters become DTensors, or stand-ins if another stage holds them."""

    def held(name: str, tensor: Tensor) -> Tensor:
        if is_elsewhere(specs[name]):
            return on_meta(tensor, locals_[name].dtype)
        return (
            like(tensor, specs[name].to_dtensor(locals_[name])) if isinstance(tensor, nn.Parameter) else locals_[name]
        )

    return {name: held(name, each) for name, each in distinct_tensors(skeleton).items()}


def local_of(name: str, tensor: Tensor, spec: ShardSpec | None) -> Tensor:
    """Refuses a tensor that the user has added, or replaced by one that lies otherwise."""
    if spec and tensor.shape == spec.shape:
        if not isinstance(tensor, nn.Parameter) and not isinstance(tensor, DTensor):
            return tensor.contiguous()
        if isinstance(tensor, DTensor) and list(tensor.placements) == spec.placements:
            return tensor._local_tensor.detach().contiguous()
    raise Refusal(f"{name} was added, resized or laid out anew after distribute; change the module first")
