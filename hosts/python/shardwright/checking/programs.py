"""Carries out one strategy: shards the inputs, runs the ranks' programs in lockstep, and checks the results."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from shardwright import _rank_program as ir
from shardwright._arrays import REDUCTIONS, Array
from shardwright._native import Json
from shardwright.checking.calls import Call, Fault, KernelError, agree, are_close, numpy_dtype, type_text
from shardwright.checking.kernels import Framework, GradientCheck

T = TypeVar("T")
Rank = Generator[Array, Any, list[Array]]  # Yields its operand at each collective, and is sent every rank's.


def combined(reduction: str, parts: list[Array]) -> Array:
    return np.asarray(REDUCTIONS[reduction].reduce(np.stack(parts), dtype=parts[0].dtype))


def addends(whole: Array, count: int, random: np.random.Generator) -> list[Array]:
    """Of mixed sign and not whole numbers, so that neither a ReLU nor a rounding passes for linear."""
    noise = [np.asarray(random.uniform(-2, 2, whole.shape)).astype(whole.dtype) for _ in range(count - 1)]
    return [*noise, np.asarray(whole - sum(noise), whole.dtype)]


def has_shape(array: Array, shape: Sequence[int]) -> bool:
    """An extent of -1 depends on the data."""
    return array.ndim == len(shape) and all(said in (-1, real) for said, real in zip(shape, array.shape, strict=True))


def shard(whole: Array, indices: list[list[list[int]]]) -> Array:
    for axis, runs in enumerate(indices):
        if runs not in ([[0, whole.shape[axis]]], [[0, -1]]):
            whole = whole.take(np.array([at for begin, end in runs for at in range(begin, end)], np.int64), axis)
    return whole


def distribute(whole: Array, sharding: Json, random: np.random.Generator) -> list[Array]:
    parts = addends(whole, len(sharding["pending"][0]), random) if len(sharding["pending"][0]) > 1 else [whole]
    ranks = enumerate(zip(sharding["pending"], sharding["indices"], strict=True))
    return [shard(parts[group.index(rank)], indices) for rank, (group, indices) in ranks]


def primitive(operation: ir.Operation, operands: list[Array], result: ir.Value) -> Any:
    """The caller casts what this returns to the result's dtype, which also truncates a division of integers."""
    match operation:
        case ir.Constant(elements):
            return np.array(elements).reshape(result.shape)
        case ir.Iota(start):
            return np.arange(start, start + result.shape[0])
        case ir.Slice(starts, steps):
            walks = zip(starts, steps, result.shape, strict=True)
            return operands[0][np.ix_(*[start + stride * np.arange(count) for start, stride, count in walks])]
        case ir.Concat(axis):
            return np.concatenate(operands, axis)
        case ir.Reshape() | ir.Cast():
            return operands[0].reshape(result.shape)
        case ir.Transpose(permutation):
            return operands[0].transpose(permutation)
        case ir.Broadcast():
            return np.broadcast_to(operands[0], result.shape)
        case ir.Elementwise(function):
            return getattr(np, "power" if function == "pow" else function)(*operands)
        case ir.Reduce(reduction, axes):
            return REDUCTIONS[reduction].reduce(operands[0], axes, numpy_dtype(result.dtype), keepdims=True)
        case ir.Gather(axis, along):
            return (np.take_along_axis if along else np.take)(operands[0], operands[1], axis)
    raise NotImplementedError(operation)


def collective(
    operation: ir.Collective,
    by_rank: Sequence[T],
    combine: Callable[[str, list[T]], T],
    concatenate: Callable[[list[T], int], T],
) -> T:
    """One of those that a rule's steps make, on the tensors of any library."""
    parts = [by_rank[member] for member in operation.group]
    match operation:
        case ir.AllReduce(reduce=reduction):
            return combine(reduction, parts)
        case ir.AllGather(axis=axis):
            return concatenate(parts, axis)
    raise NotImplementedError(operation)


def invoked(
    invoke: ir.Invoke, operands: list[Array | None], types: list[ir.Value], call: Call, kernel: Framework
) -> list[Array]:
    stream = 0 if invoke.random_shard is None else invoke.random_shard + 1
    try:
        results = kernel.run(replace(call, inputs=operands, attrs=invoke.attributes(call.attrs), stream=stream))
    except KernelError as error:
        raise Fault(f"the kernel refuses a rank's call: {error}") from error
    shapes = [list(each.shape) for each in types]
    if len(results) != len(shapes) or not all(map(has_shape, results, shapes)):
        raise Fault(f"a rank's kernel gives {' '.join(map(type_text, results))}, and the rule says {shapes}")
    return results


def run_rank(program: ir.RankProgram, inputs: dict[int, Array], call: Call, kernel: Framework) -> Rank:
    values: dict[ir.ValueId, Array] = {id: inputs[index] for index, id in enumerate(program.inputs) if id is not None}
    for each in program.instructions:
        operation, types = each.operation, [program.value(id) for id in each.results]
        if isinstance(operation, ir.Invoke):
            results = invoked(operation, [values.get(id) for id in each.operands], types, call, kernel)
            values.update(zip(each.results, results, strict=True))
            continue
        operands = [values[id] for id in each.operands]
        if isinstance(operation, ir.Collective):
            value = collective(operation, (yield operands[0]), combined, np.concatenate)
        else:
            value = primitive(operation, operands, types[0])
        values[each.results[0]] = np.asarray(value).astype(numpy_dtype(types[0].dtype))
    return [values[id] for id in program.outputs]


def run_in_lockstep(ranks: Sequence[Generator[T, Any, list[T]]]) -> list[list[T]]:
    results: list[list[T]] = []
    shared: list[T] | None = None
    while not results:
        operands = []
        for rank in ranks:
            try:
                operands.append(rank.send(shared))
            except StopIteration as finished:
                results.append(finished.value)
        if operands and results:
            raise Fault("the ranks make different collectives")
        shared = operands
    return results


def may_need_epsilon(trial: Json) -> bool:
    """Whether its steps do what an epsilon guards. Not with partial inputs, whose addends are never small."""
    operations = (each.operation for each in ir.decode_program(trial["programs"][0]).instructions)
    return all(len(each["pending"][0]) == 1 for each in trial["inputs"]) and any(
        isinstance(each, ir.Elementwise) and each.function in ("divide", "log", "pow", "sqrt") for each in operations
    )


def random_shards(program: ir.RankProgram) -> list[int]:
    invokes = [each.operation for each in program.instructions if isinstance(each.operation, ir.Invoke)]
    return [each.random_shard for each in invokes if each.random_shard is not None]


def check_streams(trial: Json, programs: list[ir.RankProgram], results: list[list[Array]]) -> None:
    """A random call's shards cannot match the whole call. But replicas must agree, and no two shards share a stream."""
    holders: dict[int, int] = {}
    for rank, program in enumerate(programs):
        for stream in random_shards(program):
            first, indices = holders.setdefault(stream, rank), trial["outputs"][0]["indices"]
            if indices[first] != indices[rank]:
                raise Fault(f"ranks {first} and {rank} hold different shards, and draw the same numbers")
            if not all(map(agree, results[first], results[rank])):
                raise Fault(f"ranks {first} and {rank} hold the same shard, and draw different numbers")


def difference(got: Array, wanted: Array) -> str:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return f"is {type_text(got)}, and the whole call's part is {type_text(wanted)}"
    at = np.unravel_index(np.argmin(are_close(got, wanted)), got.shape)
    return f"has {got[at]!s} at {list(map(int, at))}, and the whole call's is {wanted[at]!s}"


def check_values(trial: Json, results: list[list[Array]], wanted: list[Array]) -> None:
    for index, sharding in enumerate(trial["outputs"]):
        for rank, (group, indices) in enumerate(zip(sharding["pending"], sharding["indices"], strict=True)):
            parts = [results[member][index] for member in group]
            got = combined(sharding["reduce"], parts) if len(parts) > 1 else parts[0]
            if not agree(got, expected := shard(wanted[index], indices)):
                raise Fault(f"output {index} on rank {rank} {difference(got, expected)}")


def check_trial(
    trial: Json,
    call: Call,
    wanted: list[Array],
    kernel: Framework,
    random: np.random.Generator,
    gradients: GradientCheck | None,
) -> None:
    given = {i: distribute(each, trial["inputs"][i], random) for i, each in enumerate(call.inputs) if each is not None}
    programs = [ir.decode_program(each) for each in trial["programs"]]
    results = run_in_lockstep(
        [
            run_rank(program, {index: shards[rank] for index, shards in given.items()}, call, kernel)
            for rank, program in enumerate(programs)
        ]
    )
    if random_shards(programs[0]):
        check_streams(trial, programs, results)
    else:
        check_values(trial, results, wanted)
        if gradients:
            gradients(trial, programs)
