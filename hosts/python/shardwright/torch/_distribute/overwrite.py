"""Has element-wise calls overwrite an operand that nothing reads later, which is in the cache already."""

import math
from collections.abc import Sequence

import torch

from shardwright.torch._distribute.code import Call, Var, aten, storages

IN_PLACE = {
    aten.add.Tensor: aten.add_.Tensor,
    aten.div.Tensor: aten.div_.Tensor,
    aten.mul.Tensor: aten.mul_.Tensor,
    aten.neg.default: aten.neg_.default,
    aten.sub.Tensor: aten.sub_.Tensor,
}
COMMUTING = (aten.add.Tensor, aten.mul.Tensor)
OTHER_FRESH = (aten.addmm, aten.bmm, aten.cat, aten.mean, aten.mm, aten.slice_backward, aten.sum)


def is_fresh(call: Call) -> bool:
    """Whether its results have new memory. A schema does not always tell, and a collective reads its operand later."""
    target = call.target
    is_known = torch.Tag.pointwise in target.tags or target.overloadpacket in OTHER_FRESH
    return is_known and target.namespace == "aten" and not call.is_view and not target._schema.is_mutable


def last_readers(calls: Sequence[Call], outputs: Sequence[Var], owners: dict[Var, Var]) -> dict[Var, int]:
    """For each tensor whose memory only this code can reach, the place of the last call that reads it."""
    made = {each for call in calls if is_fresh(call) for each in call.results}
    reachable = [*outputs, *(x for call in calls if not call.is_view and not is_fresh(call) for x in call.operands)]
    private = made - {owners.get(each, each) for each in reachable}
    places = {owners.get(each, each): at for at, call in enumerate(calls) for each in call.operands}
    return {owner: at for owner, at in places.items() if owner in private}


def with_dead_operands_overwritten(calls: Sequence[Call], outputs: Sequence[Var]) -> list[Call]:
    owners = storages(calls)
    last = last_readers(calls, outputs, owners)

    def can_hold_result(operand: object, call: Call, at: int) -> bool:
        if not isinstance(operand, Var) or not call.results[0] or operand.type != call.results[0].type:
            return False
        owner = owners.get(operand, operand)
        is_alone = all(each is operand or owners.get(each, each) is not owner for each in call.operands)
        return last.get(owner) == at and is_alone and math.prod(owner.type.shape) == math.prod(operand.type.shape)

    def overwriting(call: Call, at: int) -> Call:
        for args in [call.args, call.args[::-1]] if call.target in COMMUTING and not call.kwargs else [call.args]:
            if can_hold_result(args[0], call, at):
                return call._replace(target=IN_PLACE[call.target], args=args)
        return call

    return [overwriting(call, at) if call.target in IN_PLACE else call for at, call in enumerate(calls)]
