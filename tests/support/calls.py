"""Random calls of operators, on random meshes and layouts. `python calls.py FAMILY FIRST LAST` tries those seeds."""

import argparse
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np
import onnx
import runner
from harness import SLOW_LINKS, shard
from layouts import Array
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

MESHES = [{"a": 2}, {"a": 3}, {"a": 4}, {"a": 5}, {"a": 2, "b": 2}, {"a": 2, "b": 3}, {"a": 3, "b": 2}, {"a": 6}]
# Here a plan splits all the work that it can, whatever that moves.
SLOW_DEVICE = {
    "device": {"flops": 1e3, "bandwidth": 1e3, "memory": 1e15},
    "links": {"default": {"bandwidth": 1e9, "latency": 0}},
}
KERNEL_ERRORS = (
    runtime.Fail,
    runtime.InvalidArgument,
    runtime.InvalidGraph,
    runtime.NotImplemented,
    runtime.RuntimeException,
)


@dataclass
class Constant:
    value: Array


def ints(values: Any) -> Constant:
    return Constant(np.array(values, np.int64))


@dataclass
class Call:
    op: str
    operands: list[Array | Constant | None]
    attributes: dict[str, Any] = field(default_factory=dict)
    opset: int = 21
    outputs: int = 1

    @property
    def feeds(self) -> dict[str, Array]:
        return {f"x{i}": operand for i, operand in enumerate(self.operands) if isinstance(operand, np.ndarray)}

    def model(self) -> onnx.ModelProto:
        """Its outputs have the types that ONNX Runtime gives them."""
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(self.operands)]
        results = [f"y{i}" for i in range(self.outputs)]
        graph = helper.make_graph(
            [helper.make_node(self.op, names, results, **self.attributes)],
            "call",
            [helper.make_value_info(name, runner.type_of(value)) for name, value in self.feeds.items()],
            [],
            [
                numpy_helper.from_array(operand.value, name)
                for name, operand in zip(names, self.operands, strict=True)
                if isinstance(operand, Constant)
            ],
        )
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])
        [whole] = runner.run([model], [self.feeds])
        model.graph.output.extend(helper.make_value_info(name, runner.type_of(whole.values[name])) for name in results)
        return model


class Draw(Random):
    def shape(self, least: int = 1, most: int = 3, longest: int = 9) -> list[int]:
        return [self.randint(1, longest) for _ in range(self.randint(least, most))]

    def several(self, count: int, low: int, high: int) -> list[int]:
        return [self.randint(low, high) for _ in range(count)]

    def axis(self, rank: int) -> int:
        return self.randrange(-rank, rank)

    def axes(self, rank: int) -> list[int]:
        return [dim - self.choice([0, rank]) for dim in self.sample(range(rank), self.randint(1, rank))]

    def flag(self) -> int:
        return self.randint(0, 1)

    def tensor(self, shape: list[int], dtype: Any = np.float32, low: int = -8, high: int = 8) -> Array:
        """Floats are multiples of a quarter, so that ties are common and sums are exact."""
        scale = 4 if np.dtype(dtype).kind == "f" else 1
        values = np.random.default_rng(self.getrandbits(32)).integers(low, high + 1, shape)
        return np.asarray(values / scale, dtype)

    def indices(self, shape: list[int], extent: int) -> Array:
        return self.tensor(shape, np.int64, -extent, extent - 1)

    def real(self) -> Any:
        return self.choice([np.float32, np.float32, np.float16, np.float64])

    def number(self) -> Any:
        return self.choice([np.float32, np.float32, np.float16, np.int32, np.int64])

    def layout(self, shape: tuple[int, ...], mesh: dict[str, int], may_pend: bool) -> str:
        parts = []
        for name, size in mesh.items():
            parts += [f"{name}/2", f"{name}%2"] if size in (4, 6) and self.random() < 0.25 else [name]
        self.shuffle(parts)
        dims: list[list[str]] = [[] for _ in shape]
        pending = []
        for part in parts:
            if may_pend and self.random() < 0.15:
                pending.append(part)
            elif shape and self.random() < 0.85:
                [dim] = self.choices(range(len(shape)), [extent + 0.5 for extent in shape])
                blocks = self.choice([2, 3])
                if not dims[dim] and shape[dim] > blocks and shape[dim] % blocks == 0 and self.random() < 0.25:
                    dims[dim].append(str(blocks))
                dims[dim].append(part)
        text = "[" + ", ".join("*".join(dim) or "_" for dim in dims) + "]"
        return f"{text} sum({', '.join(pending)})" if pending else text


# From a model, and the inputs that it is to run on, to another that computes the same.
Alteration = Callable[[onnx.ModelProto, Draw, list[runner.Tensors]], onnx.ModelProto]

FAMILIES: dict[str, Callable[[Draw], Call]] = {}


def family(make: Callable[[Draw], Call]) -> Callable[[Draw], Call]:
    FAMILIES[make.__name__] = make
    return make


def window(draw: Draw, kernel: list[int], dilates: bool = True) -> dict[str, Any]:
    count = len(kernel)
    attributes: dict[str, Any] = {"strides": draw.several(count, 1, draw.choice([2, 3, 5]))}
    if dilates and draw.flag():
        attributes["dilations"] = draw.several(count, 1, 3)
    if draw.random() < 0.3:
        return attributes | {"auto_pad": draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return attributes | {"pads": [draw.randrange(size + 6 * (draw.random() < 0.1)) for size in kernel * 2]}


@family
def convolution(draw: Draw) -> Call:
    space = draw.shape(1, 2, 16)
    kernel = draw.several(len(space), 1, 4)
    groups, inputs, outputs = draw.several(3, 1, 3)
    x, w = draw.tensor([draw.randint(1, 2), groups * inputs, *space]), draw.tensor([groups * outputs, inputs, *kernel])
    bias = [draw.tensor([groups * outputs])] * draw.flag()
    return Call("Conv", [x, w, *bias], window(draw, kernel) | {"group": groups})


@family
def transposed_convolution(draw: Draw) -> Call:
    space = draw.shape(1, 2, 10)
    kernel = draw.several(len(space), 1, 4)
    groups, inputs, outputs = draw.several(3, 1, 2)
    x, w = draw.tensor([1, groups * inputs, *space]), draw.tensor([groups * inputs, outputs, *kernel])
    attributes = window(draw, kernel) | {"group": groups}
    if draw.flag():
        attributes["output_padding"] = [draw.randrange(stride) for stride in attributes["strides"]]
    if draw.random() < 0.2:
        attributes["output_shape"] = [
            n * stride - draw.flag() or 1 for n, stride in zip(space, attributes["strides"], strict=True)
        ]
    return Call("ConvTranspose", [x, w, *[draw.tensor([groups * outputs])] * draw.flag()], attributes)


@family
def pool(draw: Draw) -> Call:
    op, opset = draw.choice(["MaxPool", "AveragePool", "LpPool"]), draw.choice([11, 18, 19, 22])
    kernel = draw.shape(1, 2, 4)
    attributes = window(draw, kernel, dilates=op == "MaxPool" or opset >= 19) | {"kernel_shape": kernel}
    if op != "LpPool" or opset >= 18:
        attributes["ceil_mode"] = draw.flag()
    if op == "AveragePool":
        attributes["count_include_pad"] = draw.flag()
    x = draw.tensor([1, draw.randint(1, 2), *draw.several(len(kernel), 4, 16)])
    return Call(op, [x], attributes, opset, outputs=2 if op == "MaxPool" and draw.random() < 0.1 else 1)


@family
def resize(draw: Draw) -> Call:
    mode = draw.choice(["nearest", "linear", "cubic"])
    x = draw.tensor([1, draw.randint(1, 2), *draw.shape(2, 2, 12)], draw.choice([np.float32] * 5 + [np.int32]))
    scales = Constant(np.array([1, 1, *draw.choices([0.5, 0.6, 1, 1.05, 1.5, 2, 2.3, 3], k=2)], np.float32))
    if mode != "cubic" and draw.random() < 0.15:
        return Call("Resize", [x, scales], {"mode": mode}, opset=10)
    transforms = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": draw.choice(transforms),
        "nearest_mode": draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "exclude_outside": draw.flag() if mode == "cubic" else 0,
        "cubic_coeff_a": draw.choice([-0.75, -0.5]),
        "antialias": int(mode != "nearest" and draw.random() < 0.1),
    }
    if draw.flag():
        return Call("Resize", [x, None, scales], attributes)
    if draw.random() < 0.3:
        return Call("Resize", [x, None, None, ints(draw.shape(2, 2, 20))], attributes | {"axes": [2, 3]})
    return Call("Resize", [x, None, None, ints([*x.shape[:2], *draw.shape(2, 2, 20)])], attributes)


@family
def pad(draw: Draw) -> Call:
    mode = draw.choice(["constant", "edge", "reflect", "wrap"])
    x = draw.tensor(draw.shape(1, 3, 12), draw.number())
    axes = draw.axes(x.ndim) if draw.random() < 0.3 else None
    extents = [x.shape[axis] for axis in axes or range(x.ndim)]
    # ONNX Runtime reads outside its input if it has to mirror or wrap more positions than there are.
    crops = [(n - 1) // 4 * (draw.random() < 0.3) for n in extents]
    widest = [{"reflect": n - crop - 1, "wrap": n - crop}.get(mode, 7) for n, crop in zip(extents, crops, strict=True)]
    pads = [draw.randint(-crop, most) for crop, most in zip(crops * 2, widest * 2, strict=True)]
    if not axes and mode != "wrap" and draw.random() < 0.2:
        return Call("Pad", [x.astype(np.float32)], {"mode": mode, "pads": pads, "value": draw.choice([0.0, 1.5])}, 10)
    value = draw.choice([None, draw.tensor([], x.dtype), Constant(draw.tensor([], x.dtype))])
    return Call("Pad", [x, ints(pads), value, ints(axes) if axes else None], {"mode": mode})


@family
def slicing(draw: Draw) -> Call:
    x = draw.tensor(draw.shape(1, 3, 14), draw.number())
    axes = draw.axes(x.ndim)
    steps = draw.choices([1, 1, 2, 3, -1, -2], k=len(axes))
    bounds = [
        sorted(draw.several(2, 0, x.shape[axis]))[:: 1 if step > 0 else -1]
        for axis, step in zip(axes, steps, strict=True)
    ]
    starts, ends = (
        [draw.choice([b[side]] * 4 + [b[side] - 9, -(2**63), 2**63 - 1]) for b in bounds] for side in (0, 1)
    )
    if draw.random() < 0.15:
        return Call("Slice", [x], {"starts": starts, "ends": ends, "axes": axes}, 9)
    return Call("Slice", [x, ints(starts), ints(ends), ints(axes), ints(steps)])


@family
def joining(draw: Draw) -> Call:
    shape, dtype = draw.shape(1, 3, 4), draw.number()
    axis = draw.axis(len(shape))
    unit = draw.choice([1, 1, 2, 4, 6])
    lengths = [unit * length for length in draw.several(draw.randint(1, 3), 0, 5)]

    def piece(length: int) -> Array:
        shape[axis] = length
        return draw.tensor(shape, dtype)

    if draw.flag():
        return Call("Concat", [piece(length) for length in lengths], {"axis": axis})
    x, count = piece(sum(lengths)), len(lengths)
    if draw.flag():
        return Call("Split", [x, ints(lengths)], {"axis": axis}, outputs=count)
    if draw.flag():
        return Call("Split", [x], {"axis": axis, "split": lengths}, 11, count)
    return Call("Split", [x], {"axis": axis, "num_outputs": count}, outputs=count)


@family
def rearranging(draw: Draw) -> Call:
    digits = draw.choices([1, 2, 2, 3, 4, 5, 6], k=4)

    def grouped() -> list[int]:
        cuts = [0, *sorted(draw.several(draw.randint(0, 2), 0, 4)), 4]
        return [math.prod(digits[cuts[i] : cuts[i + 1]]) for i in range(len(cuts) - 1)]

    x = draw.tensor(grouped(), draw.number())
    if draw.random() < 0.3:
        draw.shuffle(digits)
    target = grouped()
    target[draw.randrange(len(target))] = -1
    image = draw.tensor([1, 4 * digits[0], 2 * digits[1], 2 * digits[2]])
    return draw.choice(
        [Call("Reshape", [x, ints(target)])] * 5
        + [
            Call("Flatten", [x], {"axis": draw.axis(x.ndim)}),
            Call("Tile", [x, ints(draw.several(x.ndim, 1, 3))]),
            Call("Expand", [x, ints([2, *(draw.choice([1, n if n > 1 else 5]) for n in x.shape)])]),
            Call("Squeeze", [x]),
            Call("Transpose", [x]),
            Call("DepthToSpace", [image], {"blocksize": 2, "mode": draw.choice(["DCR", "CRD"])}),
            Call("SpaceToDepth", [image], {"blocksize": 2}),
        ]
    )


@family
def product(draw: Draw) -> Call:
    sizes = dict(zip("ijkl", draw.several(4, 1, 7), strict=True))
    if draw.random() < 0.3:
        a, b = draw.tensor([sizes["i"], sizes["k"]]), draw.tensor([sizes["k"], sizes["j"]])
        bias = draw.tensor(draw.choice([[], [sizes["j"]], [sizes["i"], 1], [sizes["i"], sizes["j"]]]))
        return Call("Gemm", [a, b, bias], {"alpha": 0.5, "beta": 2.0})
    terms = ["".join(draw.sample("ijkl", draw.randint(1, 3))) for _ in range(draw.randint(1, 3))]
    letters = sorted(set("".join(terms)))
    if draw.random() < 0.1:
        terms[0] += terms[0][-1]
    dots = "..." * (draw.random() < 0.2)
    result = "->" + dots + "".join(draw.sample(letters, draw.randint(0, len(letters)))) if draw.random() < 0.8 else ""
    operands = [draw.tensor([draw.choice([1, 3])] * bool(dots) + [sizes[c] for c in term]) for term in terms]
    return Call("Einsum", [*operands], {"equation": ",".join(dots + term for term in terms) + result})


@family
def reduction(draw: Draw) -> Call:
    kind = draw.choice(["Max", "Min", "Sum", "Mean", "Prod", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"])
    low, high = {"Prod": (3, 5), "LogSum": (1, 9), "LogSumExp": (380, 400)}.get(kind, (-8, 8))
    dtype = draw.real() if kind in ("Prod", "LogSum", "LogSumExp") else draw.number()
    x = draw.tensor(draw.shape(1, 3, 5 if kind == "Prod" else 12), dtype, low, high)
    axes, attributes = draw.axes(x.ndim), {"keepdims": draw.flag()}
    if draw.random() < 0.1:
        op = draw.choice(["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
        return Call(op, [draw.tensor([1, 2, *draw.shape(1, 2, 12)])])
    if draw.random() < 0.3:
        return Call(f"Reduce{kind}", [x], attributes | {"axes": axes}, 11)
    if draw.random() < 0.2:
        return Call(f"Reduce{kind}", [x], attributes | {"noop_with_empty_axes": draw.flag()})
    return Call(f"Reduce{kind}", [x, ints(axes)], attributes)


@family
def normalisation(draw: Draw) -> Call:
    x = draw.tensor(draw.shape(1, 3, 12), draw.real())
    axis = draw.axis(x.ndim)
    image = draw.tensor([draw.randint(1, 2), 6, *draw.shape(1, 2, 10)], draw.real())
    scale, bias = (draw.tensor(list(x.shape[axis:]), x.dtype) for _ in range(2))
    gains = [draw.tensor([6], image.dtype) for _ in range(2)]
    statistics = draw.choice([1, 3]) if x.dtype == np.float32 else 1
    logits = x * 50
    if x.shape[axis] > 2 and draw.flag():
        np.moveaxis(logits, axis, 0)[1:] += np.array(-np.inf, x.dtype)
    return draw.choice(
        [
            Call("Softmax", [logits], {"axis": axis}, draw.choice([11, 13, 21])),
            Call("LogSoftmax", [x * 5], {"axis": axis}, draw.choice([11, 13, 21])),
            Call("LayerNormalization", [x, scale, *[bias] * draw.flag()], {"axis": axis}, outputs=statistics),
            Call("RMSNormalization", [x, scale], {"axis": axis}, 23),
            Call("LpNormalization", [x], {"axis": axis, "p": draw.randint(1, 2)}),
            Call("InstanceNormalization", [image, *gains]),
            Call("GroupNormalization", [image, *gains], {"num_groups": draw.choice([1, 2, 3])}),
            Call("MeanVarianceNormalization", [draw.tensor([2, 2, *draw.several(2, 3, 9)])]),
        ]
    )


@family
def loss(draw: Draw) -> Call:
    op = draw.choice(["SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"])
    batch, classes, rest = draw.randint(1, 9), draw.randint(2, 14), draw.shape(0, 1, 4)
    x = draw.tensor([batch, classes, *rest], draw.choice([np.float32, np.float32, np.float16]))
    labels = draw.tensor([batch, *rest], draw.choice([np.int64, np.int32]), 0, classes - 1)
    attributes: dict[str, Any] = {"reduction": draw.choice(["none", "sum", "mean"])}
    if draw.flag():
        attributes["ignore_index"] = draw.choice([-100, 1])
        labels[labels == 1] = attributes["ignore_index"]
    weights = [draw.tensor([classes], x.dtype, 1, 8)] * draw.flag()
    return Call(op, [x, labels, *weights], attributes, outputs=1 + (op.startswith("Softmax") and draw.flag()))


@family
def ranking(draw: Draw) -> Call:
    x = draw.tensor(draw.shape(1, 3, 16), draw.number())
    axis = draw.axis(x.ndim)
    arg = {"axis": axis, "keepdims": draw.flag(), "select_last_index": draw.flag()}
    count = draw.randint(1, min(x.shape[axis], 4))
    return draw.choice(
        [
            Call(draw.choice(["ArgMax", "ArgMin"]), [x], arg, draw.choice([12, 21])),
            Call("TopK", [x, ints([count])], {"axis": axis, "largest": draw.flag()}, outputs=2),
            Call("TopK", [x.astype(np.float32)], {"axis": axis % x.ndim, "k": count}, 9, 2),
            Call("CumSum", [x, ints(axis)], {"exclusive": draw.flag(), "reverse": draw.flag()}),
            Call("Hardmax", [x.astype(np.float32)], {"axis": axis}),
        ]
    )


@family
def indexing(draw: Draw) -> Call:
    x = draw.tensor(draw.shape(1, 3, 12), draw.choice([draw.number(), draw.number(), np.bool_, np.uint8]), 0, 9)
    axis = draw.axis(x.ndim)
    corner = [draw.choice([n, n, draw.randint(1, n)]) for n in x.shape]
    along = draw.indices(corner, x.shape[axis]).astype(draw.choice([np.int64, np.int32]))
    depth = draw.randint(1, x.ndim)
    rows = draw.sample(list(np.ndindex(*x.shape[:depth])), min(3, math.prod(x.shape[:depth])))
    tuples = np.array(rows, np.int64) - np.array(x.shape[:depth]) * draw.flag()
    how = {"reduction": draw.choice(["none", "add", "mul", "max", "min"])}
    if x.dtype == np.bool_ or x.dtype == np.float16:
        how = {}
    batched = draw.indices([x.shape[0], 2, 1], x.shape[1 % x.ndim])
    return draw.choice(
        [
            Call(
                "Gather", [x, draw.indices(draw.shape(0, 2, 3), x.shape[axis])], {"axis": axis}, draw.choice([11, 21])
            ),
            Call("GatherElements", [x, along], {"axis": axis}),
            Call("GatherND", [x, tuples]),
            Call("GatherND", [x, batched], {"batch_dims": 1}),
            Call("ScatterElements", [x, along, draw.tensor(corner, x.dtype, 0, 2)], how | {"axis": axis}),
            Call("ScatterND", [x, tuples, draw.tensor([len(rows), *x.shape[depth:]], x.dtype, 0, 2)], how),
        ]
    )


@family
def positional(draw: Draw) -> Call:
    x, depth = draw.tensor(draw.shape(2, 3, 12), draw.choice([draw.number(), np.bool_])), draw.randint(1, 12)
    k = np.array(draw.randint(-4, 4), np.int64)
    labels = draw.indices(draw.shape(1, 2, 5), depth + 1).astype(draw.choice([np.int64, np.float32]))
    dtype = draw.choice([np.int64, np.int32, np.float32])
    step = draw.choice([1, 3, -2]) * (0.3 if dtype == np.float32 else 1)
    bounds = [Constant(np.array(value, dtype)) for value in (2, 2 + step * draw.randint(0, 20), step)]
    values = Constant(np.array([-1, 3], np.float32))
    return draw.choice(
        [
            Call("Trilu", [x, draw.choice([None, k, Constant(k)])], {"upper": draw.flag()}),
            Call("EyeLike", [draw.tensor(draw.shape(2, 2, 12))], {"k": int(k)}),
            Call("OneHot", [labels, ints(depth), values], {"axis": draw.axis(labels.ndim + 1)}),
            Call("Range", [*bounds]),
            Call("ConstantOfShape", [ints(x.shape)], {"value": numpy_helper.from_array(np.array([7], dtype))}),
        ]
    )


@family
def attention(draw: Draw) -> Call:
    batch, heads, sharing = draw.several(3, 1, 2)
    queries = draw.randint(1, 12)
    keys, past = draw.choice([queries, draw.randint(1, 12)]), draw.choice([0, 0, 0, 3])
    attributes = {"is_causal": int(draw.random() < 0.7)}
    shapes = [[batch, heads * sharing, queries, 4], [batch, heads, keys, 4], [batch, heads, keys, draw.choice([2, 4])]]
    cache = [draw.tensor([batch, heads, past, shape[3]]) for shape in shapes[1:]] if past else []
    if draw.flag():
        shapes = [[b, s, h * d] for b, h, s, d in shapes]
        attributes |= {"q_num_heads": heads * sharing, "kv_num_heads": heads}
    mask = draw.tensor([*draw.choice([[], [1, 1], [batch, 1], [batch, heads * sharing]]), queries, keys + past])
    visible = mask > -1
    visible[..., 0] = True
    given = draw.choice([None, mask, visible])
    return Call("Attention", [*map(draw.tensor, shapes), given, *cache], attributes, 23, outputs=3 if past else 1)


@family
def elementwise(draw: Draw) -> Call:
    shape, dtype = draw.shape(0, 3, 8), draw.number()
    a, b, c = (draw.tensor([draw.choice([n, n, 1]) for n in shape][draw.flag() :], dtype, 1, 9) for _ in range(3))
    return draw.choice(
        [
            Call(draw.choice(["Add", "Sub", "Mul", "Div", "Max", "Less"]), [a, b]),
            Call(draw.choice(["Sum", "Mean"]), [a, b, c]),
            Call("Where", [np.asarray(c > 1), a, b]),
            Call("Cast", [a], {"to": draw.choice([onnx.TensorProto.FLOAT, onnx.TensorProto.INT32])}),
            Call("Identity", [a]),
        ]
    )


def mesh_text(mesh: dict[str, int]) -> str:
    return ",".join(f"{axis}={size}" for axis, size in mesh.items())


@contextmanager
def noting(model: onnx.ModelProto, *settings: object) -> Iterator[None]:
    """An error in the block says what was drawn."""
    try:
        yield
    except Exception as error:
        error.add_note(f"{' '.join(onnx.printer.to_text(model).split())}\n{' '.join(map(str, settings))}")
        raise


def check(name: str, seed: int, alter: Alteration | None = None) -> list[str]:
    """Shards the family's first call from this seed that ONNX Runtime can run whole.

    Returns the plan's warnings. They alone show a call that no rule covers, since that runs whole and is right.
    """
    draw = Draw(f"{name} {seed}")
    while True:
        call = FAMILIES[name](draw)
        try:
            model = call.model()
            break
        except KERNEL_ERRORS:
            continue
    if alter:
        model = alter(model, draw, [call.feeds])
    mesh = draw.choice(MESHES)
    pins = {
        port: draw.layout(x.shape, mesh, x.dtype == np.float32) for port, x in call.feeds.items() if draw.random() < 0.9
    }
    for output in model.graph.output:
        if draw.random() < 0.6:
            pins[output.name] = draw.layout(tuple(d.dim_value for d in output.type.tensor_type.shape.dim), mesh, False)
    cluster = draw.choice([SLOW_LINKS, SLOW_DEVICE, SLOW_DEVICE])
    with noting(model, mesh, pins):
        return list(shard(model, mesh_text(mesh), pins, cluster=cluster, feeds=call.feeds)["warnings"])


def main(check: Callable[[str, int], object]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", help="separated by commas, or all")
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    arguments = parser.parse_args()
    for seed in range(arguments.first, arguments.last + 1):
        for name in FAMILIES if arguments.families == "all" else arguments.families.split(","):
            try:
                check(name, seed)
            except Exception as error:
                print(
                    f"{name} {seed}: {' '.join(str(error).split())[:300]}",
                    *getattr(error, "__notes__", []),
                    sep="\n  ",
                    flush=True,
                )


if __name__ == "__main__":
    main(check)
