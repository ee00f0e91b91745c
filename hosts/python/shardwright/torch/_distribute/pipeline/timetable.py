"""Adds to a schedule the messages between its actions, in an order that cannot deadlock.

The schedule is played through at nominal speeds, which puts all messages in one order, that in which they are sent.
Each rank posts its sends and its receives in that order. So the first message that has not arrived is the next one for
both of its ranks, even if every transfer blocks, and two ranks meet their messages in the same order, as NCCL needs.
"""

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from shardwright.torch._distribute.pipeline.stages import Stage


class Action(NamedTuple):
    """Beside the schedule's phases, a pipeline rank's first action is to "lend" weights, and its last to "collect"."""

    stage: int
    microbatch: int
    phase: str


class Message(NamedTuple):
    source: Action
    target: Action
    tensors: tuple[str, ...]


class Send(NamedTuple):
    message: Message


class Receive(NamedTuple):
    message: Message


Event = Action | Send | Receive


def completed(order: Sequence[Action], place: int, count: int) -> list[Action]:
    """A stage always ends with "weights", which reduces and gives its gradients."""
    actions, known = [Action(place, 0, "lend")], set(order)
    for each in order:
        end = each._replace(phase="weights")
        actions += [each, end] if each[1:] == (count - 1, "backward") and end not in known else [each]
    return [*actions, Action(place, 0, "collect")]


def activations(stages: Sequence[Stage], count: int, trains: bool) -> Iterator[Message]:
    """With their gradients, if the call `trains`."""
    for target, stage in enumerate(stages):
        for source in sorted({each.source for each in stage.receives}):
            received = [each for each in stage.receives if each.source == source]
            names = tuple(each.tensor for each in received)
            gradients = tuple(each.tensor for each in received if each.has_gradient and trains)
            for at in range(count):
                yield Message(Action(source, at, "forward"), Action(target, at, "forward"), names)
                if gradients:
                    yield Message(Action(target, at, "backward"), Action(source, at, "backward"), gradients)


def loans(
    stages: Sequence[Stage], count: int, depth: int, holders: Mapping[str, int], trained: Collection[str]
) -> Iterator[Message]:
    """The weights that a stage reads and another pipeline rank holds, and their gradients."""
    for at, stage in enumerate(stages):
        for holder in sorted({holders[name] for name in stage.weights if name in holders} - {at % depth}):
            names = tuple(name for name in stage.weights if holders.get(name) == holder)
            yield Message(Action(holder, 0, "lend"), Action(at, 0, "forward"), names)
            if gradients := tuple(name for name in names if name in trained):
                yield Message(Action(at, count - 1, "weights"), Action(holder, 0, "collect"), gradients)


def in_order_of_ends(orders: Sequence[Sequence[Action]], messages: Sequence[Message]) -> list[Action]:
    """Each action comes after those that it waits for."""
    sources = defaultdict[Action, list[Action]](list)
    for message in messages:
        sources[message.target].append(message.source)
    phases = [each.phase for each in orders[0]]
    is_split = phases.count("weights") == phases.count("backward")
    lengths = {"forward": 1, "backward": 1, "weights": 1} if is_split else {"forward": 1, "backward": 2}
    ends, clocks, queues = dict[Action, int](), [0] * len(orders), [deque(each) for each in orders]
    while any(queues):
        done = len(ends)
        for place, queue in enumerate(queues):
            while queue and all(each in ends for each in sources[queue[0]]):
                action = queue.popleft()
                start = max([clocks[place], *(ends[each] for each in sources[action])])
                ends[action] = clocks[place] = start + lengths.get(action.phase, 0)
        assert len(ends) > done, "the schedule waits for itself"
    return sorted(ends, key=ends.__getitem__)  # It is stable, so causes come first among equals.


def events_of(orders: Sequence[Sequence[Action]], messages: Sequence[Message], place: int) -> list[Event]:
    """What that pipeline rank does."""
    sent, events = defaultdict[Action, list[Message]](list), list[Event]()
    for message in messages:
        sent[message.source].append(message)
    for action in in_order_of_ends(orders, messages):
        if action.stage % len(orders) == place:
            events += [action, *map(Send, sent[action])]
        else:
            events += [Receive(each) for each in sent[action] if each.target.stage % len(orders) == place]
    return events
