"""`parallelize`, and what it returns."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
from jax.sharding import AbstractMesh, AxisType, Mesh

from shardwright._engine import Cluster, Engine
from shardwright._errors import Refusal
from shardwright._recipes import GivenRecipe, recipe_from
from shardwright.jax._plan import Plan
from shardwright.jax._recipes import checked_for_jax
from shardwright.jax._search import Pins, Request, Search
from shardwright.jax._tracing import Function, trace, type_of


def outside_any_mesh() -> contextlib.AbstractContextManager[Any]:
    """Under `jax.set_mesh` with explicit axes, JAX would refuse the constraints."""
    current = jax.sharding.get_abstract_mesh()
    if current.empty or current.are_all_axes_auto:
        return contextlib.nullcontext()
    return jax.sharding.use_abstract_mesh(current.update(axis_types=(AxisType.Auto,) * len(current.axis_names)))


def platform_of(device: Any) -> str:
    """As `jax.lax.platform_dependent` names it."""
    if device.platform != "gpu":
        return str(device.platform)
    return "rocm" if "rocm" in device.client.platform_version else "cuda"


class Step:
    """Is called and lowered as a jitted function is. Each set of argument types is planned once."""

    def __init__(self, function: Function, request: Request) -> None:
        functools.update_wrapper(self, function.function, updated=())
        self._function = function
        self._request = request
        self._plans: dict[Any, Plan] = {}

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        """The plan for these arguments, which may be `jax.ShapeDtypeStruct`s."""
        with outside_any_mesh():
            return self._planned(args, kwargs)[0]

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        self._require_devices()
        with outside_any_mesh():
            return self._planned(args, kwargs)[0]._lowered

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """An argument that is not in its planned layout is moved there first."""
        self._require_devices()
        with outside_any_mesh():
            plan, leaves = self._planned(args, kwargs)
            return plan._call(leaves)

    def _require_devices(self) -> None:
        if isinstance(self._request.mesh, AbstractMesh):
            raise Refusal("an AbstractMesh has no devices to run on; it serves only for `plan`")

    def _planned(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Plan, list[Any]]:
        leaves, structure = jax.tree.flatten(self._function.marked(args, kwargs))
        types = tuple(map(type_of, leaves))
        if (structure, types) not in self._plans:
            abstract = [jax.ShapeDtypeStruct(shape, dtype, weak_type=is_weak) for shape, dtype, is_weak in types]
            arguments = jax.tree.unflatten(structure, abstract)
            traced = trace(self._function, arguments, platform_of(self._request.devices[0]))
            self._plans[structure, types] = Search(self._request, self._function, traced).best()
        return self._plans[structure, types], leaves


def parallelize(
    function: Callable[..., Any],
    mesh: Mesh | AbstractMesh | None = None,
    cluster: Cluster | None = None,
    memory: int | str | None = None,
    *,
    pins: Pins | None = None,
    recipe: GivenRecipe | None = None,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    seconds: float | None = None,
    engine: Engine | None = None,
) -> Step:
    """`jax.jit(function)`, with the shardings that are estimated to be quickest on `mesh`.

    If the result, or its first element, has the structure and types of the first argument, it is state, and comes back
    in the same layout. Without a mesh, one is chosen for all devices. `memory` bounds what XLA allocates on a device.
    `pins` maps paths or globs, such as "state/params/*/kernel", to layouts or `PartitionSpec`s. `recipe`, such as
    {"dp": 2, "tp": 4, "zero": 3}, arranges the mesh's devices anew. The other keywords are those of `jax.jit` and of
    `shardwright.plan`.
    """
    if mesh is not None and not isinstance(mesh, Mesh | AbstractMesh):
        raise Refusal(f"the mesh must be a jax.sharding.Mesh, as jax.make_mesh gives, and is {mesh!r}")
    if recipe is not None and (pins is not None or isinstance(mesh, AbstractMesh)):
        raise Refusal("a recipe fixes the arguments' layouts on real devices, so it takes no pins and no AbstractMesh")
    devices = list(mesh.devices.flat) if isinstance(mesh, Mesh) else jax.devices()
    # Constraints need automatic axes, and jax.make_mesh makes explicit ones.
    automatic = (
        None if mesh is None or recipe is not None else mesh.update(axis_types=(AxisType.Auto,) * len(mesh.axis_names))
    )
    keys = None if recipe is None else checked_for_jax(recipe_from(recipe, engine))
    options = {
        "static_argnums": static_argnums,
        "static_argnames": static_argnames,
        "donate_argnums": donate_argnums,
        "donate_argnames": donate_argnames,
    }
    return Step(Function(function, options), Request(automatic, devices, cluster, memory, pins, keys, seconds, engine))
