"""Has PyTorch's tools that look at all of a model's weights look across the stages, since a rank lists only its own.

They have no hooks for that, so a few of their functions are wrapped, once a model has stages. Other tensors and models
take the usual path. A recipe takes all of the job's ranks, so the collectives here do too.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.checkpoint import state_dict as states
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from shardwright._errors import Refusal
from shardwright.torch._overflows import share_overflows
from shardwright.torch._process_groups import ProcessGroups

STAGES: dict[DeviceMesh, ProcessGroups] = {}  # Of each model that has stages: all its ranks, by this one's mesh.


def ranks_of_all_stages(tensor: Tensor) -> ProcessGroups | None:
    return STAGES.get(tensor.device_mesh) if isinstance(tensor, DTensor) else None


def is_staged(tensor: Tensor) -> bool:
    return ranks_of_all_stages(tensor) is not None


def is_first_copy(tensor: DTensor) -> bool:
    places = zip(tensor.placements, tensor.device_mesh.get_coordinate() or (), strict=True)
    return not any(at for placement, at in places if placement.is_replicate())


def norm_of_all_ranks(tensors: Sequence[Any], order: float, device: torch.device) -> Tensor:
    """A tensor that is not of a stage might count several times. A rank that has one says so by a negative norm."""
    is_mixed = not all(is_staged(each) and not any(x.is_partial() for x in each.placements) for each in tensors)
    shards = [] if is_mixed else [x._local_tensor for x in tensors if is_first_copy(x) and x._local_tensor.numel()]
    norms = torch.stack(torch._foreach_norm(shards, order)) if shards else torch.zeros(1, device=device)
    own = torch.linalg.vector_norm(norms, order, dtype=torch.float64) - int(is_mixed)
    everyone = own.new_empty(dist.get_world_size())
    dist.all_gather_into_tensor(everyone, own.reshape(1))
    if is_mixed or (everyone.is_cpu and bool((everyone < 0).any())):
        raise Refusal("a norm over a model with stages can take only its own weights or their gradients")
    total: Tensor = torch.linalg.vector_norm(everyone, order)
    return total.to(torch.promote_types(norms.dtype, torch.float32))


def total_norm(
    usual: Callable[..., Tensor],
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """A rank that is given nothing joins in, since the weights that were meant may all be on other stages."""
    listed = [tensors] if isinstance(tensors, Tensor) else list(tensors)
    if listed and not any(map(is_staged, listed)):
        return usual(listed, norm_type, error_if_nonfinite, foreach)
    if not float(norm_type) > 0:
        raise Refusal(f"a norm over a model with stages needs a positive order, not {norm_type}")
    total = norm_of_all_ranks(listed, float(norm_type), [*STAGES.values()][-1].device)
    if error_if_nonfinite and not math.isfinite(total):
        raise RuntimeError(f"the total norm of order {norm_type} is non-finite, so it cannot be clipped")
    return total


def has_stages(model: nn.Module, info: Any) -> bool:
    found = any(map(is_staged, model.parameters()))
    if found and info.full_state_dict:
        raise Refusal("full_state_dict would give one stage's weights; use save_pretrained or `with model.gathered()`")
    return found


def refusing_full(usual: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(usual)
    def state(model: nn.Module, info: Any) -> Any:
        has_stages(model, info)
        return usual(model, info)

    return state


def with_all_names(usual: Callable[..., Any]) -> Callable[..., Any]:
    """A checkpoint keeps one rank's list of each group's weights, and a weight that it lacks loses its settings."""

    @functools.wraps(usual)
    def state(model: nn.Module, optimizers: Any, info: Any) -> Any:
        is_spread, found = has_stages(model, info), usual(model, optimizers, info)
        if is_spread and "param_groups" in found:
            lists: list[Any] = [None] * dist.get_world_size()
            dist.all_gather_object(lists, [each["params"] for each in found["param_groups"]])
            if len(set(map(len, lists))) > 1:
                raise Refusal("the stages' optimisers have different groups; set flatten_optimizer_state_dict")
            for group, *names in zip(found["param_groups"], *lists, strict=True):
                group["params"] = list(dict.fromkeys(name for each in names for name in each))
        return found

    return state


def with_own_names(usual: Callable[..., Any]) -> Callable[..., Any]:
    """If an optimiser has no state, PyTorch gives it the checkpoint's groups as they are, with all stages' weights."""

    @functools.wraps(usual)
    def split(model: nn.Module, optimizer: torch.optim.Optimizer, state: Any, info: Any) -> Any:
        if state["state"] or not any(map(is_staged, model.parameters())):
            return usual(model, optimizer, state, info)
        pairs = zip(state["param_groups"], optimizer.state_dict()["param_groups"], strict=True)
        return state | {"param_groups": [saved | {"params": own["params"]} for saved, own in pairs]}

    return split


@functools.cache
def wrap_pytorch() -> None:
    # Scripts import the norm under several names, so it is changed inside the decorator that all of those share.
    norm: Any = nn.utils.get_total_norm
    [cell] = [each for each in norm.__closure__ if each.cell_contents is norm.__wrapped__]
    cell.cell_contents = functools.partial(total_norm, norm.__wrapped__)
    share_overflows(ranks_of_all_stages)
    for name, wrapper in (
        ("_get_model_state_dict", refusing_full),
        ("_get_optim_state_dict", with_all_names),
        ("_split_optim_state_dict", with_own_names),
    ):
        setattr(states, name, wrapper(getattr(states, name)))


def look_across(stage: DeviceMesh, everyone: ProcessGroups) -> None:
    STAGES[stage] = everyone
    wrap_pytorch()
