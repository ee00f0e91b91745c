"""Hooks, which a planned graph does not run. One that only looks is dropped with a warning, and others are refused."""

import collections
import dis
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.hooks import RemovableHandle

from shardwright._errors import Refusal

LIBRARIES = ("torch", "transformers", "peft", "accelerate")  # Their forward hooks only change or collect tensors.


def never_returns_a_value(hook: Any) -> bool:
    function = getattr(hook, "func", hook)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return False
    for before, each in itertools.pairwise(dis.get_instructions(code)):
        if each.opname == "RETURN_CONST" and each.argval is not None:
            return False
        loads_none = before.opname == "LOAD_CONST" and before.argval is None and not each.is_jump_target
        if each.opname == "RETURN_VALUE" and not loads_none:
            return False
    return True


def only_looks(hook: Any, call: Callable[[Tensor], Any]) -> bool:
    """`call` tries the hook on a stand-in for its gradients. One that cannot take that is judged by its code."""
    with _disable_current_modes(), torch._C.DisableTorchFunction():
        gradient = torch.ones(1, 1, device="cpu")
        try:
            results = pytree.tree_leaves(call(gradient))
        except Exception:
            return never_returns_a_value(hook)
        return not gradient._version and all(each is None or each is gradient for each in results)


def drop(what: str, is_harmless: bool) -> None:
    if not is_harmless:
        raise Refusal(f"{what} that may change a gradient, and a planned graph would not run it; remove it")
    warnings.warn(f"{what}, and a planned graph does not run it", stacklevel=2)


def check_backward_hooks(what: str, module: nn.Module, hooks: Any, gradients: int) -> None:
    """Each hook takes that many tuples of gradients."""
    for hook in hooks.values():
        drop(what, only_looks(hook, lambda x: hook(module, *[(x,)] * gradients)))  # noqa: B023


def check_hooks(module: nn.Module, train: bool) -> None:
    if train:
        check_backward_hooks("there is a global backward hook", module, nn.modules.module._global_backward_hooks, 2)
        check_backward_hooks("there is a global backward hook", module, nn.modules.module._global_backward_pre_hooks, 1)
    for name, each in module.named_modules():
        name = name or type(module).__name__
        if train:
            check_backward_hooks(f"{name} has a backward hook", each, each._backward_hooks, 2)
            check_backward_hooks(f"{name} has a backward hook", each, each._backward_pre_hooks, 1)
        for hook in (*each._forward_pre_hooks.values(), *each._forward_hooks.values()):
            if str(getattr(getattr(hook, "func", hook), "__module__", "")).partition(".")[0] not in LIBRARIES:
                message = f"a forward hook of {name} runs only while planning: just what it does to tensors is kept"
                warnings.warn(message, stacklevel=2)


def drop_tensor_hook(x: Tensor, hook: Any) -> RemovableHandle:
    """Stands in for `Tensor.register_hook`."""
    drop("forward registers a hook on a gradient", only_looks(hook, hook))
    return RemovableHandle(collections.OrderedDict())
