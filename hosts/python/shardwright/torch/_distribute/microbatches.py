"""Rewrites a graph for one microbatch, so that the mean of the microbatches' losses is the whole batch's loss.

A mean of means is wrong where the microbatches have different numbers of labels. So what the loss takes from the inputs
alone, such as that number, is computed first, on the whole batch. Each sum over rows is scaled to the whole batch, and
the loss must be linear in those sums.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, NoReturn

from torch import Tensor, nn

from shardwright._errors import Refusal
from shardwright._graph import Result
from shardwright.torch._distribute.graphs import rebuilt, results_in, trained_by
from shardwright.torch._nodes import Node, is_random, needed_for
from shardwright.torch._reader import Model

MEAN, SUM = 1, 2  # Of a loss's `reduction`.
LABEL_LOSSES = {"cross_entropy_loss", "nll_loss", "nll_loss_nd"}
ELEMENT_LOSSES = {
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "huber_loss", "kl_div", "l1_loss", "mse_loss",
    "smooth_l1_loss", "soft_margin_loss",
}  # fmt: skip
VIEWS = {"alias", "clone", "contiguous", "detach", "expand", "reshape", "slice", "squeeze", "unsqueeze", "view"}
CASTS = {"to", "_to_copy", "type_as"}
LINEAR = VIEWS | {"add", "mean", "neg", "rsub", "select", "stack", "sub", "sum"}
SIZE_ATTRIBUTES = {"size", "sizes", "shape", "end", "repeats"}


class Microbatching(NamedTuple):
    """`counts` gives the inputs that `model` has gained. The outputs in `rows` are joined, and the others averaged."""

    model: Model
    counts: Model | None
    loss: str
    rows: frozenset[str]


def refuse(reason: str, node: Node | None = None) -> NoReturn:
    place = f"{node.op} in {node.module or 'forward'} " if node else ""
    raise Refusal(f"the module cannot run in microbatches or stages: {place}{reason}")


def loss_of(model: Model) -> str:
    scalars = [name for name, each in results_in(model.outputs).items() if not each.shape and trained_by(model, name)]
    if "loss" not in scalars and len(scalars) != 1:
        refuse("it must return its loss, as its only scalar with a gradient or under the name `loss`")
    return "loss" if "loss" in scalars else scalars[0]


def shapes_of(model: Model, nodes: Sequence[Node]) -> dict[str | None, tuple[int, ...]]:
    made = [each for node in nodes for each in node.outputs]
    return {name: tuple(map(int, each.shape)) for name, each in results_in([*model.inputs.values(), *made]).items()}


def with_counts_apart(model: Model) -> Iterator[Node]:
    """A mean over the labels that are not ignored becomes a sum, a count and their quotient."""
    types = results_in([*model.inputs.values(), *(each for node in model.nodes for each in node.outputs)])
    for node in model.nodes:
        labels, result = types.get(node.inputs[1] or "") if node.name in LABEL_LOSSES else None, node.outputs[0]
        if not labels or not result or "float" in labels.dtype or node.attrs.get("reduction", MEAN) != MEAN:
            yield node
            continue
        total, count = result._replace(name=f"{result.name}/total"), Result(f"{result.name}/count", (), "int64")
        counted = Result(f"{result.name}/counted", labels.shape, "bool")
        yield node._replace(outputs=[total], attrs=node.attrs | {"reduction": SUM})
        yield Node("aten.ne.Scalar", [labels.name], [counted], {"other": node.attrs.get("ignore_index", -100)})
        if weights := node.inputs[2:]:
            safe, each = (
                labels._replace(name=f"{result.name}/label"),
                Result(f"{result.name}/weight", labels.shape, result.dtype),
            )
            kept, count = each._replace(name=f"{result.name}/kept"), count._replace(dtype=result.dtype)
            yield Node("aten.mul.Tensor", [labels.name, counted.name], [safe], {})
            yield Node("aten.index.Tensor", [weights[0], safe.name], [each], {})
            yield Node("aten.mul.Tensor", [each.name, counted.name], [kept], {})
            counted = kept
        yield Node("aten.sum.default", [counted.name], [count], {})
        yield Node("aten.div.Tensor", [total.name, count.name], [result], {})


def calls_in(nodes: Sequence[Node]) -> list[tuple[str, list[str | None]]]:
    return [(each.op, each.inputs) for each in nodes]


def without_contiguous(nodes: Sequence[Node], outputs: Collection[str]) -> Iterator[Node]:
    """A trace with fixed sizes leaves out that call where it changes nothing, as it often does for one row."""
    sources: dict[str | None, str | None] = {}
    for node in nodes:
        inputs = [sources.get(each, each) for each in node.inputs]
        if node.name == "contiguous" and (name := names_made(node)[0]) not in outputs:
            sources[name] = inputs[0]
        else:
            yield node._replace(inputs=inputs)


def names_made(node: Node) -> list[str]:
    return [each.name for each in node.outputs if each]


def rows_of(
    whole: Mapping[str | None, tuple[int, ...]], part: Mapping[str | None, tuple[int, ...]], count: int
) -> set[str | None]:
    """The tensors that have the batch."""
    rows = {name for name, shape in whole.items() if shape != part[name]}
    for name in rows:
        if math.prod(whole[name]) != count * math.prod(part[name]):
            refuse(f"{name} does not grow in proportion to the batch")
    return rows


def check_rows_apart(nodes: Sequence[Node], rows: set[str | None], coupled: Collection[str]) -> None:
    """Rows' numbers start again in each microbatch, so they may only pick a row of its own tensors."""
    numbers: set[str | None] = set()
    for node in nodes:
        reads = not numbers.isdisjoint(node.inputs)
        if (node.name == "arange" and not rows.isdisjoint(names_made(node))) or (reads and node.name in VIEWS | CASTS):
            numbers.update(names_made(node))
        elif reads and not (node.name == "index" and node.inputs[0] in rows - numbers):
            refuse("depends on a row's place in the batch", node)
        elif not reads and any(each in rows and each in coupled for each in names_made(node)):
            refuse("makes one row's results from other rows", node)


def scaled_total(node: Node, count: int) -> list[Node]:
    """A node that reduces the rows, such that its mean over the microbatches is its result for the whole batch."""
    is_loss = node.name in LABEL_LOSSES | ELEMENT_LOSSES
    if node.name == "mean" or (is_loss and node.attrs.get("reduction", MEAN) == MEAN):
        return [node]
    result = node.outputs[0]
    if not result or not (is_loss or node.name == "sum"):
        refuse("combines the rows otherwise than by a sum or a mean", node)
    part = result._replace(name=f"{result.name}/part")
    return [node._replace(outputs=[part]), Node("aten.mul.Tensor", [part.name], [result], {"other": count})]


def is_linear(node: Node, totals: set[str | None]) -> bool:
    places = [at for at, each in enumerate(node.inputs) if each in totals]
    if node.name == "div":
        return places == [0] and not node.attrs.get("rounding_mode")
    if node.name in CASTS:
        return all("float" in each.dtype for each in node.outputs if each)
    return node.name in LINEAR or (node.name == "mul" and len(places) == 1)


def for_one_microbatch(
    whole: Sequence[Node], part: Sequence[Node], rows: set[str | None], weights: set[str | None], count: int
) -> tuple[list[Node], list[Result]]:
    """The nodes, and the results that they take from the whole batch."""
    nodes, counts, totals, late = list[Node](), list[Result](), set[str | None](), set(weights)
    for node, small in zip(whole, part, strict=True):
        made, reads_rows = names_made(node), not rows.isdisjoint(node.inputs)
        if is_random(node) or not late.isdisjoint(node.inputs):
            late.update(made)  # Not known before the microbatches run.
        if not totals.isdisjoint(node.inputs):
            if reads_rows or not rows.isdisjoint(made) or not is_linear(node, totals):
                refuse("needs a sum over the whole batch, and is not linear in it", node)
            totals.update(made)
        if rows.issuperset(made):
            # Any other number that comes from the batch's size, such as a divisor, stays that of the whole batch.
            sizes = {name: value for name, value in small.attrs.items() if name in SIZE_ATTRIBUTES}
            nodes.append(small._replace(attrs=node.attrs | sizes))
        elif not reads_rows:
            nodes.append(node)
        elif late.isdisjoint(made) and rows.isdisjoint(made):
            counts += filter(None, node.outputs)
        else:
            nodes += scaled_total(node, count)
            totals.update(made)
    return nodes, counts


def as_one_microbatch(model: Model, shared: frozenset[str]) -> Microbatching:
    """For stages, when the batch is not cut. Its rows may then be coupled."""
    return Microbatching(model, None, loss_of(model), frozenset(model.reaches) - shared)


def in_microbatches(
    whole: Model, part: Model, stored: Mapping[str, Tensor], count: int, coupling: Collection[int]
) -> Microbatching:
    """`part` is the same module at the shapes of one of `count` microbatches.

    `coupling` has the numbers of the nodes whose rules do not keep the rows apart.
    """
    loss = loss_of(whole)
    large, small = list(with_counts_apart(whole)), list(with_counts_apart(part))
    if calls_in(large) != calls_in(small):
        large, small = (list(without_contiguous(each, whole.reaches)) for each in (large, small))
    if calls_in(large) != calls_in(small):
        refuse("it makes other calls for fewer rows")
    rows = rows_of(shapes_of(whole, large), shapes_of(part, small), count)
    check_rows_apart(large, rows, {name for at in coupling for name in names_made(whole.nodes[at])})
    if whole.updates:
        refuse(f"each call changes {min(whole.updates)}")
    weights: set[str | None] = {name for name, each in stored.items() if isinstance(each, nn.Parameter)}
    nodes, counts = for_one_microbatch(large, small, rows, weights, count)
    renamed = {each.name: each._replace(name=f"{each.name}/whole") for each in counts}
    aliases = [Node("aten.alias.default", [renamed[each.name].name], [each], {}) for each in counts]
    inputs = part.inputs | {each.name: each for each in renamed.values()}
    model = rebuilt(part, stored, aliases + nodes, inputs, part.outputs)
    copies = [Node("aten.alias.default", [each.name], [renamed[each.name]], {}) for each in counts]
    read = {each for node in needed_for(renamed, large) for each in node.inputs}
    given = {name: each for name, each in whole.inputs.items() if name in read}
    first = rebuilt(whole, stored, large + copies, given, list(renamed.values())) if counts else None
    return Microbatching(model, first, loss, frozenset(filter(rows.__contains__, model.reaches)))
