"""Joins generated code to autograd: a call is one node, from the DTensor parameters to the rank's outputs."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from shardwright._errors import Refusal
from shardwright.torch._distribute.executables import Tensors
from shardwright.torch._process_groups import ProcessGroups


class Passes(NamedTuple):
    """`forward` gives the outputs and the tensors to save. `backward` takes those and the outputs' gradients."""

    forward: Callable[[], tuple[Tensors, list[Tensor]]]
    backward: Callable[[list[Tensor], Tensors], Tensors]
    outputs: Sequence[str]
    differentiable: Sequence[str]
    shared: Sequence[str]  # The outputs that are whole on every rank.
    groups: ProcessGroups


def agreed_gradients(passes: Passes, gradients: Mapping[str, Tensor | None], types: Mapping[str, Any]) -> Tensors:
    """An output has a gradient on all ranks if it has one on any. That of a shared output is the mean of the ranks'."""
    groups, names = passes.groups, passes.differentiable

    def filled(name: str) -> Tensor:
        given = gradients[name]
        return torch.zeros(**types[name], device=groups.device) if given is None else given.contiguous()

    shared = [name for name in names if name in passes.shared]
    if len(names) == 1 and not shared:
        return {name: filled(name) for name in names}
    flags = torch.tensor([gradients[name] is not None for name in names], dtype=torch.float64, device=groups.device)
    message = torch.cat([*(filled(name).real.reshape(1).double() for name in shared), flags])
    means = groups.all_gather_short(message).sum(0) / groups.size
    agreed = {name: means[at].to(types[name]["dtype"]).reshape(types[name]["size"]) for at, name in enumerate(shared)}
    is_given = means[len(shared) :].tolist() if len(names) > 1 else [1]  # Reading them waits for the device.
    return {
        name: agreed[name] if name in agreed else filled(name)
        for name, each in zip(names, is_given, strict=True)
        if each
    }


def owning_their_memory(gradients: Tensors, others: Sequence[Tensor]) -> Tensors:
    """Gradients are changed in place, so no two may overlap. Nor should a slice keep a larger tensor alive."""
    used, seen = Counter[int](), {each.data_ptr() for each in others}
    for each in gradients.values():
        used[each.untyped_storage().data_ptr()] += each.nbytes
    for name, each in gradients.items():
        storage = each.untyped_storage()
        if each.data_ptr() in seen or not each.is_contiguous() or 3 * used[storage.data_ptr()] < 2 * storage.nbytes():
            gradients[name] = each.clone(memory_format=torch.contiguous_format)
        seen.add(each.data_ptr())
    return gradients


def keeps_graph() -> bool:
    return bool(torch._C._autograd._get_current_graph_task_keep_graph())


class PlannedCall(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, passes: Passes, names: Sequence[str], *weights: DTensor) -> Any:
        outputs, saved = passes.forward()
        # Autograd forbids changing a view that a function returns, and `loss /= steps` is a habit.
        results = {name: each.clone() if name in passes.shared else each.detach() for name, each in outputs.items()}
        ctx.passes, ctx.names = passes._replace(forward=None), names  # type: ignore[arg-type]
        ctx.types = {name: {"size": each.shape, "dtype": each.dtype} for name, each in results.items()}
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(each for name, each in results.items() if name not in passes.differentiable))
        ctx.save_for_backward(*weights, *saved)  # Autograd then notices a weight that changes before the backward pass.
        return tuple(results[name] for name in passes.outputs)

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> Any:
        if torch.is_grad_enabled():
            raise Refusal("a distributed module has no second derivative; leave out create_graph")
        passes, saved = ctx.passes, list(ctx.saved_tensors)
        ctx.maybe_clear_saved_tensors()
        weights, saved = saved[: len(ctx.names)], saved[len(ctx.names) :]
        with torch.autocast(passes.groups.device.type, enabled=False):
            seeds = agreed_gradients(passes, dict(zip(passes.outputs, given, strict=True)), ctx.types)
            gradients = owning_their_memory(passes.backward(saved, seeds), list(seeds.values()))
        results = [
            DTensor(gradients.pop(name).to(each.dtype), each._spec, requires_grad=False) if name in gradients else None
            for name, each in zip(ctx.names, weights, strict=True)
        ]
        return None, None, *results


def differentiated(passes: Passes, weights: Mapping[str, Tensor]) -> Tensors:
    results = PlannedCall.apply(passes, list(weights), *weights.values())  # type: ignore[no-untyped-call]
    return dict(zip(passes.outputs, results, strict=True))
