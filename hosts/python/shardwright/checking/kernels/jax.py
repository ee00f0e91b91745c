"""XLA's CPU kernels for JAX's primitives. Most are called through the function of their name in `jax.lax`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.extend.core import primitives

from shardwright._arrays import Array
from shardwright.checking.calls import Call
from shardwright.checking.kernels import Framework

Kernel = Callable[..., Any]

# Each shape is compiled, and then run only a few times.
QUICK_TO_COMPILE = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


def grouped(numbers: tuple[int, ...], count: int) -> Any:
    return tuple(numbers[at : at + count] for at in range(0, len(numbers), count))


def taken(attrs: dict[str, Any], kind: Any) -> Any:
    """The dimension numbers whose fields are among the attributes."""
    return kind(*(attrs.pop(name, ()) for name in kind._fields))


def dot_numbers(attrs: dict[str, Any]) -> Any:
    return tuple(tuple(attrs.pop(f"{side}_{kind}", ()) for side in ("lhs", "rhs")) for kind in ("contracting", "batch"))


def ragged_dot(a: Any, b: Any, counts: Any, **attrs: Any) -> Any:
    dimensions = attrs["lhs_ragged_dimensions"], attrs.get("rhs_group_dimensions", ())
    return lax.ragged_dot_general(a, b, counts, lax.RaggedDotDimensionNumbers(dot_numbers(attrs), *dimensions))


def convolution(x: Any, w: Any, padding: tuple[int, ...], **attrs: Any) -> Any:
    numbers = taken(attrs, lax.ConvDimensionNumbers)
    return lax.conv_general_dilated(x, w, padding=grouped(padding, 2), dimension_numbers=numbers, **attrs)


def indexing(function: Kernel, kind: Any) -> Kernel:
    def kernel(*operands: Any, mode: str = "FILL_OR_DROP", **attrs: Any) -> Any:
        return function(*operands, taken(attrs, kind), mode=lax.GatherScatterMode[mode], **attrs)

    return kernel


def pooling(primitive: Any, has_dilations: bool = True, **fixed: Any) -> Kernel:
    def kernel(*operands: Any, padding: tuple[int, ...], **attrs: Any) -> Any:
        dilations = dict.fromkeys(
            ("base_dilation", "window_dilation") if has_dilations else (), (1,) * operands[0].ndim
        )
        return primitive.bind(*operands, padding=grouped(padding, 2), **dilations | fixed | attrs)

    return kernel


def as_keys(numbers: Any) -> Any:
    return jax.random.wrap_key_data(lax.bitcast_convert_type(numbers, np.uint32))


def as_numbers(keys: Any) -> Any:
    return lax.bitcast_convert_type(jax.random.key_data(keys), np.uint64)


def on_keys(primitive: Any) -> Kernel:
    return lambda key, *rest, **attrs: as_numbers(primitive.bind(as_keys(key), *rest, **attrs))


# The primitives whose function has another name or other arguments, or that have none.
KERNELS: dict[str, Kernel] = {
    "add_any": primitives.add_jaxvals_p.bind,
    "and": lax.bitwise_and,
    "approx_top_k": lax.approx_max_k,
    "argmax": primitives.argmax_p.bind,
    "argmin": primitives.argmin_p.bind,
    "broadcast_in_dim": lambda x, shape, broadcast_dimensions=(): lax.broadcast_in_dim(x, shape, broadcast_dimensions),
    "concatenate": lambda *xs, dimension: lax.concatenate(xs, dimension),
    "conv_general_dilated": convolution,
    "copy": primitives.copy_p.bind,
    "device_put": jax.device_put,
    "dot_general": lambda a, b, **attrs: lax.dot_general(a, b, dot_numbers(attrs), **attrs),
    "dynamic_slice": primitives.dynamic_slice_p.bind,
    "dynamic_update_slice": primitives.dynamic_update_slice_p.bind,
    "empty": lambda shape, dtype: lax.empty(shape, dtype) * 0,  # Its contents are undefined.
    "eq_to": primitives.eq_to_p.bind,
    "gather": indexing(lax.gather, lax.GatherDimensionNumbers),
    "iota": lambda shape, dtype, dimension: lax.broadcasted_iota(dtype, shape, dimension),
    "le_to": primitives.le_to_p.bind,
    "lt_to": primitives.lt_to_p.bind,
    "name": checkpoint_name,
    "not": lax.bitwise_not,
    "or": lax.bitwise_or,
    "pad": lambda x, fill, padding_config: lax.pad(x, fill, grouped(padding_config, 3)),
    "ragged_dot_general": ragged_dot,
    "random_bits": lambda key, **attrs: primitives.random_bits_p.bind(as_keys(key), **attrs),
    "random_clone": lambda key: as_numbers(jax.random.clone(as_keys(key))),
    "random_fold_in": on_keys(primitives.random_fold_in_p),
    "random_seed": lambda seeds: as_numbers(jax.vmap(jax.random.key)(seeds)),
    "random_split": on_keys(primitives.random_split_p),
    "random_unwrap": lambda key: jax.random.key_data(as_keys(key)),
    "random_wrap": lambda words: as_numbers(jax.random.wrap_key_data(words)),
    "reduce": lambda x, init, dimensions: lax.reduce(x, init, lambda a, b: lax.add(b, a), dimensions),
    "reduce_window_max": pooling(primitives.reduce_window_max_p),
    "reduce_window_min": pooling(primitives.reduce_window_min_p),
    "reduce_window_sum": pooling(primitives.reduce_window_sum_p),
    "regularized_incomplete_beta": lax.betainc,
    "select_and_gather_add": pooling(primitives.select_and_gather_add_p, select_prim=lax.ge_p),
    "select_and_scatter_add": pooling(primitives.select_and_scatter_add_p, False, select_prim=lax.ge_p),
    "sharding_constraint": lambda x: lax.with_sharding_constraint(
        x, jax.sharding.SingleDeviceSharding(jax.devices()[0])
    ),
    "sort": lambda *xs, **attrs: lax.sort(xs, **attrs),
    "stack": lambda *xs, axis: lax.stack(xs, axis),
    "svd": lambda x, **attrs: primitives.svd_p.bind(x, subset_by_index=None, algorithm=None, **attrs),
    "xor": lax.bitwise_xor,
} | {
    name: indexing(getattr(lax, name), lax.ScatterDimensionNumbers)
    for name in ("scatter", "scatter_add", "scatter_max", "scatter_min", "scatter_mul", "scatter_sub")
}


@functools.cache
def compiled(name: str, attrs: tuple[tuple[str, Any], ...]) -> Any:
    kernel = KERNELS.get(name) or getattr(lax, name, None) or getattr(lax.linalg, name)
    return jax.jit(functools.partial(kernel, **dict(attrs)), compiler_options=QUICK_TO_COMPILE)


class Jax(Framework):
    def may_omit_outputs(self, op: str) -> bool:
        return False

    def invoke(self, call: Call) -> list[Array]:
        attrs = tuple((name, tuple(value) if isinstance(value, list) else value) for name, value in call.attrs.items())
        result = compiled(call.op.removeprefix("jax."), attrs)(*call.inputs)
        return [np.array(each) for each in jax.tree.leaves(result)]


def load(libraries: list[Path]) -> Framework:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    return Jax()
