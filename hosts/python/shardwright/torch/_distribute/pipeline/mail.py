"""Point-to-point transfers between the ranks that have the same place in different stages."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch.distributed as dist

from shardwright.torch._collectives import as_bytes
from shardwright.torch._distribute.executables import Tensors
from shardwright.torch._distribute.pipeline.timetable import Action, Message
from shardwright.torch._process_groups import ProcessGroups


class Counterparts(NamedTuple):
    """`ranks` has, for each pipeline rank, the job's rank with which this one exchanges. `place` is its own."""

    group: dist.ProcessGroup
    ranks: Sequence[int]
    place: int

    @staticmethod
    def of(everyone: ProcessGroups, width: int) -> "Counterparts":
        """`width` is the number of a stage's ranks."""
        place, within = divmod(everyone.rank, width)
        return Counterparts(everyone.all_ranks.handle, everyone.global_ranks[within::width], place)


class Posted(NamedTuple):
    number: int
    place: int  # Of the other end.
    tensors: Tensors
    works: list[Any]

    def wait(self) -> None:
        for each in self.works:
            each.wait()


class Mail:
    """The messages of one call. A message to another stage of the same rank is handed over as it is.

    A send keeps its tensors until it is awaited, and to await it early would stall the pipeline. But the other end
    posts in the same order, so it is surely under way once a later message has come from there.
    """

    def __init__(self, peers: Counterparts, most_unanswered: int) -> None:
        self._peers, self._most_unanswered, self._count = peers, most_unanswered, 0
        self._incoming = defaultdict[Action, list[Posted]](list)
        self._outgoing = defaultdict[int, deque[Posted]](deque)

    def _post(self, operation: Any, stage: int, tensors: Tensors) -> Posted:
        peers, place = self._peers, stage % len(self._peers.ranks)
        moved = [each for each in tensors.values() if each.numel() and place != peers.place]
        self._count += 1
        return Posted(
            self._count, place, tensors, [operation(as_bytes(x), peers.ranks[place], peers.group) for x in moved]
        )

    def send(self, message: Message, tensors: Tensors) -> None:
        posted = self._post(dist.isend, message.target.stage, tensors)
        if posted.place == self._peers.place:
            self._incoming[message.target].append(posted)
            return
        waiting = self._outgoing[posted.place]
        waiting.append(posted)
        if len(waiting) > self._most_unanswered:
            waiting.popleft().wait()

    def receive(self, message: Message, buffers: Tensors) -> None:
        self._incoming[message.target].append(self._post(dist.irecv, message.source.stage, buffers))

    def take(self, action: Action) -> Tensors:
        """Waits for that action's messages. Gradients of one tensor from several stages are added."""
        tensors: Tensors = {}
        for posted in self._incoming.pop(action, ()):
            posted.wait()
            waiting = self._outgoing[posted.place]
            while waiting and waiting[0].number < posted.number:
                waiting.popleft().wait()
            tensors |= {name: tensors[name] + x if name in tensors else x for name, x in posted.tensors.items()}
        return tensors

    def close(self) -> None:
        for waiting in self._outgoing.values():
            while waiting:
                waiting.popleft().wait()
