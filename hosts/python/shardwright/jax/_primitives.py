"""An equation of a jaxpr, in the terms of the rules for `jax.*`."""

import enum
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.lax import RaggedDotDimensionNumbers

from shardwright._native import Json

# JAX's names for the dtypes that the engine spells otherwise. Its other 8-bit floats count as one of the same size.
RENAMED = {"float4_e2m1fn": "float4e2m1", "float8_e5m2": "float8e5m2", "int1": "bool", "uint1": "bool"}
DOT_DIMENSIONS = ("lhs_contracting", "rhs_contracting", "lhs_batch", "rhs_batch")
# The plan decides these, or they change neither a shape nor what belongs together.
IGNORED = {"accuracy", "fill_value", "out_sharding", "precision", "sharding", "weak_type"}


def dtype_name(dtype: Any) -> str:
    """A random key counts as one 64-bit number."""
    if jax.numpy.issubdtype(dtype, jax.dtypes.extended):
        return "uint64"
    name: str = "bool" if dtype == jax.dtypes.float0 else np.dtype(dtype).name
    return RENAMED.get(name, "float8e4m3fn" if name.startswith(("float6", "float8")) else name)


def operator_of(eqn: core.JaxprEqn) -> str:
    return "jax." + eqn.primitive.name.replace("-", "_")


def numbers_in(value: Any) -> list[Any] | None:
    """Those of nested sequences, in order. None if there is anything else."""
    if isinstance(value, int | float | np.number):
        return [value]
    if not isinstance(value, tuple | list):
        return None
    parts = [numbers_in(each) for each in value]
    return None if None in parts else [number for part in parts for number in part or ()]


def attribute(name: str, value: Any) -> Json:
    """What no rule could read, such as a function, becomes the name of its type: a rule must still pass it by name."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, str | int | float | np.number):
        return value
    if name.endswith(("dtype", "element_type")) and isinstance(value, np.dtype | type):
        return dtype_name(value)
    numbers = numbers_in(value)
    return type(value).__name__ if numbers is None else numbers


def attributes_of(params: Mapping[str, Any]) -> dict[str, Json]:
    """Each field of a primitive's dimension numbers is an attribute of its own."""
    attributes: dict[str, Json] = {}
    for name, value in params.items():
        if value is None or name in IGNORED:
            continue
        match value if name.endswith("dimension_numbers") else None:
            case ((_, _) as contracting, (_, _) as batch):
                attributes |= attributes_of(dict(zip(DOT_DIMENSIONS, (*contracting, *batch), strict=True)))
            case tuple() if hasattr(value, "_asdict"):
                attributes |= attributes_of(value._asdict())
            case RaggedDotDimensionNumbers():
                attributes |= attributes_of(vars(value))
            case _:
                attributes[name] = attribute(name, value)
    return attributes
