"""Cuts a stage's backward pass in two, so that the earlier stages get their gradients before the rest is done."""

from collections.abc import Sequence

from shardwright.torch._distribute.code import Call, Var, live_calls, storages
from shardwright.torch._distribute.step import Step, StepProgram


def steps_apart(program: StepProgram, steps: Sequence[Step], with_sums: bool) -> tuple[list[Step], list[Step]]:
    """The later ones are the last microbatch's own, and `with_sums` all that reduce or add up weights' gradients.

    They are chosen as steps, which all ranks of a stage share, so that those still agree on the collectives' order.
    """
    early, late = list[Step](), list[Step]()
    pending: set[int | None] = set(program.accumulators if with_sums else ())
    for step in steps:
        if step.is_last_only or (with_sums and step.purpose == "reduce") or not pending.isdisjoint(step.operands):
            pending.update(each for each in step.results if each is not None)
            late.append(step)
        else:
            early.append(step)
    return early, late


def calls_apart(calls: Sequence[Call], wanted: Sequence[Var]) -> tuple[list[Call], list[Call]]:
    """Those that `wanted` or a collective needs, and the others. No call is put off past a change of its operand."""
    owners, wanted = storages(calls), list(wanted)
    while True:
        early = live_calls(calls, wanted)
        is_early, changed, stale = set(map(id, early)), set[Var](), list[Var]()
        for call in reversed(calls):
            if id(call) in is_early:
                changed.update(owners.get(each, each) for each in call.written)
            elif not call.is_view and any(owners.get(each, each) in changed for each in call.operands):
                stale += [*filter(None, call.results), *call.written]
        if not stale:
            return early, [each for each in calls if id(each) not in is_early]
        wanted += stale
