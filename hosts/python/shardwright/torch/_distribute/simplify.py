"""Drops the calls that change nothing. Nodes are traced one by one, so half of their calls undo or repeat a view."""

from collections.abc import Hashable, Sequence

from shardwright.torch._distribute.code import RESHAPES, Call, TensorType, Var, aten, live_calls, storages, substituted

SHAPING = (*RESHAPES, aten.slice.Tensor, aten.expand.default)  # They do nothing if the shape stays.
TRANSPOSES = (aten.t.default, aten.transpose.int)
NEUTRAL_AT_ONE = (aten.mul.Tensor, aten.mul.Scalar, aten.div.Tensor, aten.div.Scalar, aten.pow.Tensor_Scalar)


def is_plain_copy(call: Call) -> bool:
    is_by_one = call.target in NEUTRAL_AT_ONE and type(call.args[1]) in (int, float) and call.args[1] == 1
    if not is_by_one and call.target is not aten.slice_backward.default:
        return False
    source, result = call.args[0], call.results[0]
    return isinstance(source, Var) and result is not None and source.type == result.type


def reads_memory(call: Call) -> bool:
    """Whether it may depend on how its operands lie, and not only on their values."""
    return call.target.namespace != "aten" or "as_strided" in call.target.__name__


class Views:
    """The views that the code has made so far."""

    def __init__(self) -> None:
        self._makers: dict[Var, Call] = {}
        self._results: dict[Hashable, Var] = {}

    def shortened(self, call: Call, result: Var) -> Call | Var:
        """The call to make, or a variable that has its result already."""
        before = self._makers.get(call.args[0])
        if before and call.target in TRANSPOSES and (before.target, before.args[1:]) == (call.target, call.args[1:]):
            undone: Var = before.args[0]
            return undone
        if call.target in RESHAPES:
            source = before.args[0] if before and before.target in RESHAPES else call.args[0]
            call = Call(aten.view.default, [source, list(result.type.shape)], {}, [result])
        operand: Var = call.args[0]
        if call.target in SHAPING and operand.type.shape == result.type.shape:
            return operand
        known = self._results.setdefault((call.target, operand, repr([call.args[1:], call.kwargs])), result)
        self._makers[result] = call
        return call if known is result else known


def as_concatenation(call: Call, paddings: dict[Var, Call]) -> Call:
    """A tensor that is cut in two, as for a rotary embedding, gets the sum of two gradients padded with zeros."""
    is_sum = call.target is aten.add.Tensor and not call.kwargs
    padded = [paddings[each].args for each in call.operands if is_sum and each in paddings]
    if len(padded) != 2 or not call.results[0]:
        return call
    (first, shape, dim, start, _, step), (second, *rest) = sorted(padded, key=lambda args: args[3])
    length, result = first.type.shape[dim], call.results[0].type
    is_cut = (start, step) == (0, 1) and (*rest[:3], rest[4]) == (shape, dim, length, 1)
    if not is_cut or length + second.type.shape[dim] != shape[dim]:
        return call
    # A concatenation takes the memory format that its operands have in common.
    is_dense = any(each.type == TensorType.dense(each.type.shape, result.dtype) for each in (first, second))
    return Call(aten.cat.default, [[first, second], dim], {}, call.results) if is_dense else call


def simplified(calls: Sequence[Call], outputs: Sequence[Var]) -> tuple[list[Call], list[Var]]:
    """Only views are shared between equal calls: to share other results would undo recomputation."""
    owners, views, same, kept = storages(calls), Views(), dict[Var, Var](), list[Call]()
    paddings: dict[Var, Call] = {}
    written = {owners.get(each, each) for call in calls for each in call.written}
    exposed = [*outputs, *(each for call in calls if reads_memory(call) for each in call.operands)]
    needs_own_memory = {owners.get(each, each) for each in exposed}

    def shortened(call: Call, result: Var) -> Call | Var:
        if reads_memory(call) or any(owners.get(each, each) in written for each in (result, *call.operands)):
            return call
        if call.target is aten.slice_backward.default and not is_plain_copy(call):
            paddings[result] = call
        if call.is_view and call.operands == [*call.args[:1]]:
            return views.shortened(call, result)
        if is_plain_copy(call) and result not in needs_own_memory:
            return call.operands[0]
        return as_concatenation(call, paddings)

    for call in calls:
        args, kwargs = substituted([call.args, call.kwargs], Var, lambda each: same.get(each, each))
        call, result = call._replace(args=args, kwargs=kwargs), None if call.unpacks else next(iter(call.results), None)
        short = shortened(call, result) if result else call
        if isinstance(short, Call):
            kept.append(short)
        elif result:
            same[result] = short
    results = [same.get(each, each) for each in outputs]
    return live_calls(kept, results), results
