"""Stops PyTorch's own tools from taking a rank's pieces for whole tensors, or from having no effect."""

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grad
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils.weak import WeakTensorKeyDictionary

from shardwright._errors import Refusal
from shardwright.torch._overflows import share_overflows
from shardwright.torch._process_groups import ProcessGroups

# DistributedDataParallel and torch.distributed.checkpoint look for these on a module before they touch its weights.
DDP_PROBE, CHECKPOINT_PROBE = "_ddp_params_and_buffers_to_ignore", "_fqn_modifiers"
NOT_BY_ELEMENT = (torch.optim.Adafactor, torch.optim.LBFGS, torch.optim.Muon)


def refuse_ddp() -> NoReturn:
    raise Refusal(
        "DistributedDataParallel, which accelerate and Trainer apply too, would take the ranks' pieces of a weight for "
        "copies. This model sums its own gradients: call it unwrapped, or use shardwright.torch.distribute"
    )


def refuse_distributed_checkpoint(*_: Any) -> NoReturn:
    raise Refusal(
        "torch.distributed.checkpoint would take the ranks' pieces of a weight for copies. Use model.save and "
        "model.load, or shardwright.torch.distribute, whose parameters are DTensors"
    )


def check_enclosing_ddp(groups: ProcessGroups) -> None:
    """DDP may join meshes that each hold the whole model, but not two ranks of one."""
    if wrapper := DistributedDataParallel._get_active_ddp_module():
        joined = set(dist.get_process_group_ranks(wrapper.process_group))
        if len(joined.intersection(dist.get_process_group_ranks(groups.all_ranks.handle))) > 1:
            refuse_ddp()


class Split(NamedTuple):
    name: str
    groups: ProcessGroups


def first_split(parameters: Iterable[Tensor]) -> Split | None:
    return next(filter(None, map(split_parameters().get, parameters)), None)


def check_optimizer(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    for group in optimizer.param_groups if isinstance(optimizer, NOT_BY_ELEMENT) else ():
        if split := first_split(group["params"]):
            raise Refusal(
                f"{type(optimizer).__name__} needs all of {split.name}, and a rank has a piece. Use an optimiser that "
                "works element by element, or shardwright.torch.distribute"
            )


def warning_of_pieces(clip: Callable[..., None]) -> Callable[..., None]:
    """It cannot gather the norm instead, since a script may well call PyTorch's function on one rank alone."""

    @functools.wraps(clip)
    def wrapper(parameters: Sequence[Tensor], *args: Any, **kwargs: Any) -> None:
        if not torch.compiler.is_compiling() and (split := first_split(parameters)):
            warnings.warn(
                f"torch.nn.utils.clip_grad_norm_ sees only this rank's piece of {split.name}, so its norm is wrong, "
                "and the ranks would clip differently; call model.clip_grad_norm_",
                stacklevel=4,
            )
        clip(parameters, *args, **kwargs)

    return wrapper


def ranks_sharing(parameter: Tensor) -> ProcessGroups | None:
    split = first_split([parameter])
    return split.groups if split else None


@functools.cache
def split_parameters() -> WeakTensorKeyDictionary:
    """A `Split` for each. From the first call on, PyTorch's optimisers, clipping and GradScaler look here."""
    register_optimizer_step_pre_hook(check_optimizer)
    clip_grad._clip_grads_with_norm_ = warning_of_pieces(clip_grad._clip_grads_with_norm_)
    share_overflows(ranks_sharing)
    return WeakTensorKeyDictionary()


class Piece(Tensor):
    """A split tensor's entry in a state dict. It is a plain tensor to all but torch.distributed.checkpoint."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    __create_write_items__ = __create_chunk_list__ = refuse_distributed_checkpoint

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(Tensor).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.detach().clone().as_subclass(Piece)


class Holder(nn.Module):
    """Has a submodule's weights under their names, and is never called."""

    def _refuse_hook(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Refusal("a parallel model never calls its submodules, so this hook would not run")

    register_forward_hook = register_forward_pre_hook = _refuse_hook
    register_backward_hook = register_full_backward_hook = register_full_backward_pre_hook = _refuse_hook
