"""Takes a rank through its actions of a schedule, with the messages between them."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from shardwright._errors import Refusal
from shardwright._plan import Plan
from shardwright.torch._distribute.executables import Tensors
from shardwright.torch._distribute.layouts import shard_of
from shardwright.torch._distribute.pipeline import timetable
from shardwright.torch._distribute.pipeline.mail import Counterparts, Mail
from shardwright.torch._distribute.pipeline.stages import stages_of
from shardwright.torch._distribute.pipeline.timetable import Action, Message, Receive, Send
from shardwright.torch._distribute.step import StepProgram
from shardwright.torch._distribute.variants import Placement

Perform = Callable[[Action, Tensors], Tensors]  # From what an action is sent to what it can send.


class Parcel(NamedTuple):
    """A tensor as it travels."""

    layout: str
    shape: tuple[int, ...]
    dtype: torch.dtype


class Course:
    """`programs` are those of this rank's stages. `trained` is None in a call without gradients."""

    def __init__(
        self,
        plan: Plan,
        placement: Placement,
        programs: Mapping[int, StepProgram],
        orders: Sequence[Sequence[Action]],
        trained: Collection[str] | None,
    ) -> None:
        self._plan, self._placement, self._programs = plan, placement, programs
        stages, count = stages_of(plan), 1 + max(each.microbatch for each in orders[0])
        messages = [
            *timetable.loans(stages, count, len(orders), placement.holders, trained or ()),
            *timetable.activations(stages, count, trained is not None),
        ]
        orders = [timetable.completed(each, place, count) for place, each in enumerate(orders)]
        self._events = timetable.events_of(orders, messages, placement.place)
        self._parcels = {each.message: self._contents(each) for each in self._events if not isinstance(each, Action)}
        self._peers = Counterparts.of(placement.target.everyone, placement.target.groups.size)
        self._most_unanswered = 2 * len(stages)  # No schedule has more microbatches in flight.
        self._check_ends()

    def _contents(self, event: Send | Receive) -> dict[str, Parcel]:
        source, target, names = event.message
        if source.phase in ("lend", "weights"):
            return {name: self._weight(name) for name in names}
        if isinstance(event, Send):
            program = self._programs[source.stage]
            table = program.outputs if source.phase == "forward" else program.returned
        else:
            program = self._programs[target.stage]
            table = program.inputs if source.phase == "forward" else program.seeds
        values = {name: program.values[table[name]] for name in names}
        return {name: Parcel(x.layout, program.local_shape(table[name]), x.dtype) for name, x in values.items()}

    def _weight(self, name: str) -> Parcel:
        placement, target = self._placement, self._placement.target
        shard = shard_of(placement.weights[name], self._plan.tensors[name].shape, placement.mesh, target.groups.rank)
        return Parcel(placement.weights[name], shard.shape, target.dtypes[name])

    def _check_ends(self) -> None:
        """Only bytes travel, so nothing else would notice if the two ends read them differently."""
        target, known = self._placement.target, dict[Hashable, Parcel]()
        ends = {
            (target.groups.rank, each.source.stage, each.target.stage, each.source.phase, name): parcel
            for each, parcels in self._parcels.items()
            for name, parcel in parcels.items()
        }
        for theirs in target.everyone.all_gather_object(ends):
            for key, parcel in theirs.items():
                if known.setdefault(key, parcel) != parcel:
                    raise Refusal(f"two stages take {key[-1]} for different things: {known[key]} and {parcel}")

    def _buffers(self, message: Message) -> Tensors:
        device = self._placement.target.groups.device
        return {name: torch.empty(x.shape, dtype=x.dtype, device=device) for name, x in self._parcels[message].items()}

    def _packed(self, message: Message, made: Tensors) -> Tensors:
        """A stage may read a tensor without the loss depending on it there. That gradient travels as zeros."""
        parcels = self._parcels[message]
        if message.source.phase in ("backward", "weights") and not parcels.keys() <= made.keys():
            made = {name: each.zero_() for name, each in self._buffers(message).items()} | made
        return {name: made[name].to(each.dtype).contiguous() for name, each in parcels.items()}

    def run(self, perform: Perform) -> None:
        mail, made = Mail(self._peers, self._most_unanswered), dict[str, Tensor]()
        for event in self._events:
            if isinstance(event, Send):
                mail.send(event.message, self._packed(event.message, made))
            elif isinstance(event, Receive):
                mail.receive(event.message, self._buffers(event.message))
            else:
                del made
                made = perform(event, mail.take(event))
        mail.close()
