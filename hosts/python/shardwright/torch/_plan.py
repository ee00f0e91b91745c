"""Planning a module."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch import nn
from torch.distributed.device_mesh import DeviceMesh

import shardwright
from shardwright._engine import Cluster, Engine
from shardwright._errors import Refusal
from shardwright._native import Mesh, Path
from shardwright.torch._reader import Example, Model, arguments_of, read_model
from shardwright.torch._stored import stored_tensors


class Plan(shardwright.Plan):
    """A plan of a module, for `parallelize`. It holds none of the module's weights."""

    def __init__(self, handle: Any, model: Model) -> None:
        super().__init__(handle)
        self._model = model


def axes_of(mesh: DeviceMesh) -> dict[str, int]:
    if mesh.mesh_dim_names is None:
        raise Refusal("the device mesh needs mesh_dim_names, since layouts refer to its axes by name")
    return dict(zip(mesh.mesh_dim_names, mesh.shape, strict=True))


def default_device(module: nn.Module, mesh: Mesh | DeviceMesh) -> str:
    if isinstance(mesh, DeviceMesh):
        return mesh.device_type
    return next((each.device.type for each in stored_tensors(module).values() if not each.is_meta), "cpu")


def plan_model(model: Model, mesh: Mesh | None, train: bool, **options: Any) -> Plan:
    found = shardwright.plan(model.graph, mesh, train=train, frozen=model.frozen if train else None, **options)
    return Plan(found._handle, model)


def plan(
    module: nn.Module,
    example_inputs: Example,
    mesh: Mesh | DeviceMesh,
    *,
    train: bool = False,
    pins: Mapping[str, str] | Path | None = None,
    cluster: Cluster | None = None,
    memory: int | str | None = None,
    optimizer: Literal["adam", "sgd"] | None = None,
    even: bool = False,
    seconds: float | None = None,
    engine: Engine | None = None,
    device: torch.device | str | None = None,
) -> Plan:
    """Splits the module, in its present mode, for whole inputs of the example's shapes. Both may be on the meta device.

    `example_inputs` is a tensor, positional arguments, or a mapping of keyword arguments. With `train`, the parameters
    that require a gradient are trained. The module is traced as on `device`, by default the device mesh's or else its
    own. The other keywords are those of `shardwright.plan`.
    """
    kind = torch.device(device or default_device(module, mesh)).type
    model = read_model(module, *arguments_of(example_inputs), train, device=kind, engine=engine)
    if (others := model.trace.autocasts - {kind}) and not device and not isinstance(mesh, DeviceMesh):
        warnings.warn(
            f"the plan is for {kind}, where autocast for {min(others)} does nothing; see `device`", stacklevel=2
        )
    axes = axes_of(mesh) if isinstance(mesh, DeviceMesh) else mesh
    limits: dict[str, Any] = {"memory": memory, "even": even, "seconds": seconds}
    return plan_model(model, axes, train, pins=pins, cluster=cluster, optimizer=optimizer, engine=engine, **limits)
