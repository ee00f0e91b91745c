"""`distribute`, and the module that it returns."""

import contextlib
import functools
import pathlib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch._dynamo.eval_frame import skip_code
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor

from shardwright._engine import Cluster
from shardwright._errors import Refusal
from shardwright._native import Path
from shardwright._recipes import GivenRecipe, recipe_from
from shardwright.torch._distribute import adam, elementwise
from shardwright.torch._distribute.compiling import compiler_for, enclosing_backend, full_graphs
from shardwright.torch._distribute.planning import Planner
from shardwright.torch._distribute.runtime import Options, Runtime
from shardwright.torch._distribute.weights import skeleton_of
from shardwright.torch._plan import Plan, axes_of
from shardwright.torch._process_groups import backend_for
from shardwright.torch._reader import Arguments, Example, arguments_of
from shardwright.torch._sources import hugging_face
from shardwright.torch._stored import distinct_tensors


class Refused:
    """An attribute that a wrapper reads before it wraps a model. An instance may set its own in its place."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        raise Refusal(self._message)


class DistributedModule(nn.Module):
    """Made by `distribute`: a copy of the module, of a subclass of its own class, whose parameters are DTensors."""

    _shardwright: Runtime

    _ddp_params_and_buffers_to_ignore = Refused("a distributed module sums its own gradients; do not wrap it in DDP")
    _is_accelerate_prepared = Refused(
        "a distributed module sums its own gradients; do not give it to Accelerator.prepare, "
        "and train it with shardwright.torch.Trainer in place of transformers.Trainer"
    )

    @property
    def plan(self) -> Plan:
        """The plan for the example."""
        return self._shardwright.plan

    def clip_grad_norm_(self, max_norm: float, norm_type: float = 2.0) -> Tensor:
        """As PyTorch's, which is right too, also over stages. The norm is returned as a plain tensor."""
        norm = nn.utils.clip_grad_norm_(self.parameters(), max_norm, norm_type)
        return norm.full_tensor() if isinstance(norm, DTensor) else norm

    def compile(self, **options: Any) -> None:
        """Has `torch.compile` take each piece of generated code, with `fullgraph=True`."""
        self._shardwright.compiler = full_graphs(**options)

    @contextlib.contextmanager
    def gathered(self) -> Iterator[None]:
        """Inside, this is the plain module, with whole weights on every rank and no gradients. Every rank enters it."""
        runtime = self._shardwright
        with torch.no_grad():
            whole = {name: runtime.whole(name, each) for name, each in runtime.all_tensors(self).items()}
            with runtime.as_plain(self, whole):
                yield


@torch.compiler.disable(reason="the ranks first agree on what to run; for full graphs compile the model alone")  # type: ignore[misc]
def untraced_call(model: DistributedModule, arguments: Arguments, enclosing: object) -> Any:
    runtime = model._shardwright
    return runtime(model, arguments, compiler_for(enclosing) or runtime.compiler)


def subclass_for(skeleton: nn.Module) -> type:
    """Its `forward` has the module's signature, which libraries read."""
    kind = type(skeleton)

    def forward(self: DistributedModule, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():  # A compiled function calls the model.
            return untraced_call(self, (args, kwargs), enclosing_backend())
        return untraced_call(self, (args, kwargs), get_eval_frame_callback())

    skip_code(forward.__code__)  # So `torch.compile(model)` leaves this frame alone, and has no graph to break.
    methods = {"forward": functools.wraps(kind.forward)(forward), "__module__": kind.__module__}
    if hugging_face(skeleton):
        from shardwright.torch._distribute.huggingface import methods_for

        methods |= methods_for(skeleton)
    return type(kind.__name__, (DistributedModule, kind), methods)


def all_ranks() -> DeviceMesh:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    is_served = dist.get_backend() != "gloo" and accelerator and backend_for(accelerator.type)
    device = accelerator.type if accelerator and is_served else "cpu"
    return DeviceMesh(device, list(range(dist.get_world_size())))


def check_request(module: nn.Module, mesh: DeviceMesh | None, recipe: object) -> None:
    if not dist.is_initialized():
        raise Refusal("there is no process group; call torch.distributed.init_process_group first")
    if mesh is not None and recipe is not None:
        raise Refusal("a recipe takes the place of a mesh; give only one of them")
    if mesh is not None and (not isinstance(mesh, DeviceMesh) or mesh.get_coordinate() is None):
        raise Refusal("`mesh` must be a DeviceMesh that has this process")
    for name, each in distinct_tensors(module).items():
        if isinstance(each, DTensor):
            raise Refusal(f"{name} is a DTensor already; distribute takes a plain module")


def distribute(
    module: nn.Module,
    example_inputs: Example,
    mesh: DeviceMesh | None = None,
    recipe: GivenRecipe | None = None,
    cluster: Cluster | None = None,
    memory: int | str | None = None,
    pins: Mapping[str, str] | Path | None = None,
    weights: Path | None = None,
    pad: Mapping[str, float] | None = None,
    outputs: Collection[str] | None = None,
    *,
    reduce_dtype: torch.dtype | None = torch.float32,
) -> DistributedModule:
    """Splits the module over the ranks, which all call this. docs/distribute.md is the manual.

    Each rank passes its own rows, in `example_inputs` too, and a call is the module's on the joined batch. With neither
    `mesh` nor `recipe` it takes all ranks and searches. `weights` is a safetensors file or folder. `pad` gives each
    input's filler, for shapes that differ between ranks, and `outputs` names the only ones that are wanted. Gradients
    are reduced in `reduce_dtype`, or with None in their own. The module itself is left as it is.
    """
    check_request(module, mesh, recipe)
    ranks = all_ranks() if mesh is None else mesh
    axes = None if mesh is None else axes_of(mesh)
    planner = Planner(ranks.size(), axes, None if recipe is None else recipe_from(recipe), pins, cluster, memory)
    options = Options(pad, [outputs] if isinstance(outputs, str) else outputs, reduce_dtype)
    model: Any = skeleton_of(module)
    runtime = Runtime(model, arguments_of(example_inputs), planner, ranks, options)
    runtime.fill(model, module, None if weights is None else pathlib.Path(weights))
    elementwise.speed_up(runtime.groups.mesh)
    adam.step_on_shards()
    model.__class__ = subclass_for(model)
    vars(model).pop("forward", None)
    model._shardwright = runtime
    distributed: DistributedModule = model
    return distributed
