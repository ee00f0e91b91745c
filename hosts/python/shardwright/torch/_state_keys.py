"""The keys under which a module's state dict, and so its checkpoints, hold its tensors."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from shardwright.torch._stored import first_names, stored_tensors


class StateKeys(NamedTuple):
    keys: dict[str, list[str]]  # By a tensor's first name, those to look for it under. It is saved under the first.
    unmatched: list[str]  # The state dict's keys for what is no parameter or buffer, such as extra state.
    rewritten: list[str]  # The tensors that the state dict may hold only in another form.


def memory_of(x: Tensor) -> Hashable:
    return x.untyped_storage()._cdata, x.storage_offset(), x.shape, x.stride(), x.dtype


def is_same(entry: Any, tensor: Tensor | None) -> bool:
    """A hook may return a copy, or one on the CPU."""
    if not isinstance(entry, Tensor) or tensor is None or (entry.shape, entry.dtype) != (tensor.shape, tensor.dtype):
        return False
    if entry.untyped_storage()._cdata == tensor.untyped_storage()._cdata:
        return memory_of(entry) == memory_of(tensor)
    return entry.is_meta or tensor.is_meta or torch.equal(entry.cpu(), tensor.cpu())


def state_keys(module: nn.Module) -> StateKeys:
    """Hooks may rename a tensor, as `checkpoint_wrapper` does, so it is recognised by its memory."""
    stored, state, prefix = stored_tensors(module), module.state_dict(), getattr(module, "base_model_prefix", "")
    firsts = first_names(stored)
    by_memory = {memory_of(stored[first]): first for first in firsts.values()}
    found: dict[str, list[str]] = {}
    unmatched = []
    for key, entry in state.items():
        name = firsts[key] if is_same(entry, stored.get(key)) else None
        if name := name or (by_memory.get(memory_of(entry)) if isinstance(entry, Tensor) else None):
            # A base model's checkpoint serves a model with a head, and the other way round.
            found.setdefault(name, []).extend([key, key.removeprefix(f"{prefix}."), f"{prefix}.{key}"])
        else:
            unmatched.append(key)
    unsaved = {
        f"{path}.{leaf}".removeprefix(".")
        for path, each in module.named_modules()
        for leaf in each._non_persistent_buffers_set
    }
    absent = [name for name in dict.fromkeys(firsts.values()) if name not in found and name not in unsaved]
    found |= {name: [name] for name in absent if stored[name].requires_grad}  # What is trained is never left out.
    has_other_tensors = any(isinstance(state[key], Tensor) and not key.endswith("_extra_state") for key in unmatched)
    return StateKeys(found, unmatched, absent if has_other_tensors else [])
