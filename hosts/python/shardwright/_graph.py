"""A graph that is built node by node."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from shardwright._errors import Refusal
from shardwright._native import Json, encode, listed, native


class Result(NamedTuple):
    """A node's output with a declared type. An operator that no rule covers needs one, and then runs whole."""

    name: str
    shape: Sequence[int | str]
    dtype: str = "float32"


class Loop:
    """The open body of a loop. Each method returns the name that it defines."""

    def __init__(self) -> None:
        self._carries: dict[str, dict[str, str]] = {}
        self._slices: list[dict[str, str]] = []
        self._stacks: list[dict[str, str]] = []
        self._condition: str | None = None

    def carry(self, name: str, init: str) -> str:
        """A value of the body that is `init` on the first trip. It needs a `next`."""
        if name in self._carries:
            raise Refusal(f"the loop already carries '{name}'")
        self._carries[name] = {"name": name, "init": init}
        return name

    def slice(self, name: str, of: str) -> str:
        """A value of the body that is, on each trip, one position of that tensor's dimension 0."""
        self._slices.append({"name": name, "of": of})
        return name

    def next(self, carry: str, value: str, result: str) -> str:
        """What the carry is on the next trip. After the loop, `result` is the last such value."""
        if carry not in self._carries:
            raise Refusal(f"the loop does not carry '{carry}'")
        self._carries[carry] |= {"next": value, "result": result}
        return result

    def stack(self, value: str, result: str) -> str:
        """After the loop, `result` has each trip's value, along a new dimension 0."""
        self._stacks.append({"of": value, "result": result})
        return result

    def repeat_while(self, condition: str) -> None:
        """For a loop without `trips`: the scalar of the body that decides whether it goes on."""
        self._condition = condition


class Branch:
    """The open cases of a branch."""

    def __init__(self, nodes: list[Json]) -> None:
        self._nodes = nodes
        self._cases: list[Json] = []

    def case(self, *outputs: str) -> None:
        """Ends a case, which has the nodes added since the last one, and gives its value for each result."""
        self._cases.append({"nodes": self._nodes.copy(), "outputs": outputs})
        self._nodes.clear()


class Graph:
    """Tensors go by name, and each is added before it is read. A text in a shape names a symbolic extent."""

    def __init__(self) -> None:
        self._handle = native().Graph()
        self._nodes = 0
        self._bodies: list[list[Json]] = []  # The nodes of those that are open, the innermost last.

    def input(self, name: str, shape: Sequence[int | str], dtype: str = "float32") -> str:
        return self._add(name, role="input", shape=shape, dtype=dtype)

    def parameter(self, name: str, shape: Sequence[int], dtype: str = "float32") -> str:
        """A weight: stored with the model, and trained."""
        return self._add(name, role="parameter", shape=shape, dtype=dtype)

    def constant(self, name: str, shape: Sequence[int], dtype: str = "float32", value: Json = None) -> str:
        """Stored, and not trained. Give the `value`, of at most 4,096 elements, if a rule is to read it."""
        return self._add(name, role="constant", shape=shape, dtype=dtype, value=value)

    def node(
        self,
        op: str,
        inputs: Sequence[str | None],
        outputs: str | Result | Sequence[str | Result | None],
        *,
        attrs: Mapping[str, Json] | None = None,
        rule: Mapping[str, Json] | None = None,
        opset: int = 0,
        name: str = "",
        module: str = "",
    ) -> int:
        """Adds a call of `op`, such as "aten.mm.default", and returns the number by which programs refer to it.

        None stands for an optional input or output that is left out. `rule` gives the node a factor map of its own, in
        the keys of a rule file. `module` is the path of the user's module that it came from.
        """
        results = [outputs] if isinstance(outputs, Result) else listed(outputs)
        declared = [each._asdict() if isinstance(each, Result) else each for each in results]
        call = {"op": op, "inputs": listed(inputs), "outputs": declared, "attrs": attrs, "rule": rule}
        return self._add_node(call | {"opset": opset, "name": name, "module": module})

    @contextmanager
    def loop(self, trips: int | None = None, *, expected_trips: int | None = None, name: str = "") -> Iterator[Loop]:
        """The nodes added in the block are a loop's body, which may read any tensor from before it.

        It is costed `trips` times, or with a condition `expected_trips` times. Its faults are refused at its end.
        """
        loop = Loop()
        with self._body() as nodes:
            yield loop
        ends = {"carries": list(loop._carries.values()), "slices": loop._slices, "stacks": loop._stacks}
        counts = {"trips": trips, "expected_trips": expected_trips, "while": loop._condition}
        self._add_node({"name": name, "loop": {**counts, **ends, "nodes": nodes}})

    @contextmanager
    def branch(self, index: str, results: str | Sequence[str], *, name: str = "") -> Iterator[Branch]:
        """The nodes added in the block are a branch's cases, of which the scalar `index` picks one for `results`."""
        with self._body() as nodes:
            branch = Branch(nodes)
            yield branch
        if nodes:
            raise Refusal("the branch's last nodes belong to no case")
        self._add_node({"name": name, "branch": {"index": index, "results": listed(results), "cases": branch._cases}})

    def output(self, *names: str) -> None:
        for name in names:
            if "\0" in name:
                raise Refusal(f"the name of an output cannot hold a NUL, as {name!r} does")
            self._handle.add_output(name)

    @contextmanager
    def _body(self) -> Iterator[list[Json]]:
        self._bodies.append([])
        try:
            yield self._bodies[-1]
        finally:
            self._bodies.pop()

    def _add_node(self, entry: Json) -> int:
        if self._bodies:
            self._bodies[-1].append(entry)
            return len(self._bodies[-1]) - 1
        self._handle.add_node(encode(entry))
        self._nodes += 1
        return self._nodes - 1

    def _add(self, name: str, **keys: Json) -> str:
        self._handle.add_tensor(encode({"name": name, **keys}))
        return name

    def __repr__(self) -> str:
        return f"<shardwright.Graph of {self._nodes} nodes>"
