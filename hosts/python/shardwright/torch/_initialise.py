"""Values for the tensors of a module on the meta device, as the module's own initialisers give them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from shardwright._errors import Refusal
from shardwright.torch._stored import like

RESETS = ("reset_parameters", "_reset_parameters")


def blank(tensor: Tensor, device: str) -> Tensor:
    """What no initialiser fills stays NaN."""
    empty = torch.full(tensor.shape, torch.nan if tensor.is_floating_point() else 0, dtype=tensor.dtype, device=device)
    return like(tensor, empty)


def hollow_copy(module: nn.Module) -> Any:
    """Initialisers may run on it, and change nothing in the module."""
    copy: Any = object.__new__(type(module))
    vars(copy).update(vars(module))
    vars(copy)["_modules"] = {
        name: each if each is None else hollow_copy(each) for name, each in module._modules.items()
    }
    for table in ("_parameters", "_buffers"):
        tensors = vars(module)[table].items()
        vars(copy)[table] = {name: each if each is None else blank(each, "meta") for name, each in tensors}
    return copy


def run_initialisers(lineage: Sequence[Any]) -> None:
    """`lineage` is a module and its ancestors. Their constructors ran in that order, and so does `_init_weights`."""
    for each in lineage:
        if reset := next((getattr(each, name) for name in RESETS if hasattr(type(each), name)), None):
            reset()
    for depth, each in enumerate(lineage):
        if model := next((above for above in lineage[depth:] if hasattr(type(above), "_init_weights")), None):
            model._init_weights(each)


def check_initialised(name: str, hollow: Tensor, start: Tensor, value: Tensor, lineage: Sequence[Any]) -> None:
    remedy = "give a checkpoint as `weights`, or make it on a real device"
    if any(type(each).__module__.startswith("peft.tuners.") and hasattr(each, "get_base_layer") for each in lineage):
        raise Refusal(f"{name} is on the meta device, and belongs to an adapter; {remedy}")
    is_untouched = value is start and value._version == 0 and value.numel() > 0
    if value.is_meta or (value.float().isnan().any() if value.is_floating_point() else is_untouched):
        raise Refusal(f"{name} is on the meta device, and no reset_parameters or _init_weights fills it; {remedy}")
    # A meta tensor still counts its changes in place. Hugging Face's models make none but their layers' own.
    if hollow._version > value._version and not any(hasattr(each, "_init_weights") for each in lineage):
        raise Refusal(f"{name} is on the meta device, and was changed outside a reset_parameters; {remedy}")


def initial_values(module: nn.Module, names: Iterable[str]) -> Iterator[Tensor]:
    """Each named tensor, whole and on the CPU, in order. Only one submodule's own tensors exist at a time."""
    root = hollow_copy(module)
    for path, group in itertools.groupby(names, lambda name: name.split(".")[:-1]):
        lineage = [root.get_submodule(".".join(path[:depth])) for depth in range(len(path), -1, -1)]
        owner, original = lineage[0], module.get_submodule(".".join(path))
        tables, leaves = (owner._parameters, owner._buffers), {name: name.split(".")[-1] for name in group}
        hollow = [dict(table) for table in tables]
        for table in tables:
            table.update({leaf: blank(each, "cpu") for leaf, each in table.items() if each is not None})
        starts = owner._parameters | owner._buffers
        with torch.no_grad(), torch.device("cpu"):
            run_initialisers(lineage)
        values = {name: getattr(owner, leaf) for name, leaf in leaves.items()}
        for table, before in zip(tables, hollow, strict=True):
            table.update(before)
        for name, leaf in leaves.items():
            check_initialised(name, getattr(original, leaf), starts[leaf], values[name], lineage)
            yield values[name].detach().to(starts[leaf].dtype)
