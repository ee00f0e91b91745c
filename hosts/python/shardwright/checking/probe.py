"""Finds out how a kernel can be split, by trying. It knows nothing of rules."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shardwright._arrays import REDUCTIONS, Array
from shardwright.checking.calls import Call, Example, KernelError, agree
from shardwright.checking.kernels import Framework
from shardwright.checking.programs import addends, combined

SAMPLES = 6
MOST_TRIES = 200  # For one dimension; they double with each input that has one as long.

InputDim = tuple[int, int]  # An input, and one of its dimensions.
Sample = tuple[Call, list[Array]]  # A whole call, and its results.


@dataclass(frozen=True)
class Split:
    """A way to split a call that gave the whole call's results on every sample."""

    places: tuple[InputDim, ...]  # What is cut together.
    joins: tuple[int | str, ...]  # For each output, the dimension along which its pieces join, or their reduction.


def sample_of(framework: Framework, example: Example, random: np.random.Generator) -> Sample:
    """The first way to write the example that the kernel takes."""
    errors = []
    for call in framework.calls(example, random):
        try:
            wanted = framework.run(call)
        except KernelError as error:
            errors.append(error)
            continue
        if not wanted or (wanted[0].dtype.kind in "fc" and wanted[0].size and np.isnan(wanted[0]).all()):
            raise KernelError("the example gives no numbers to compare")
        return call, wanted
    raise errors[0]


def samples_of(framework: Framework, example: Example, random: np.random.Generator) -> list[Sample]:
    return [sample_of(framework, example, random) for _ in range(SAMPLES)]


def joins_of(parts: list[Array], whole: Array, share: float) -> list[int | str]:
    """`share` is how much of the cut dimension the first part came from."""
    found: list[int | str] = []
    for axis in range(whole.ndim):
        others = {each.shape[:axis] + each.shape[axis + 1 :] for each in (*parts, whole)}
        fits = len(others) == 1 and all(part.ndim == whole.ndim for part in parts)
        if fits and agree(np.concatenate(parts, axis), whole):
            found.append(axis)
    if whole.dtype.kind in "iuf" and all(part.shape == whole.shape for part in parts):
        found += [reduction for reduction in REDUCTIONS if agree(combined(reduction, parts), whole)]
        if whole.dtype.kind == "f" and agree(np.asarray(parts[0] * share + parts[1] * (1 - share)), whole):
            found.append("mean")
    return found


def try_split(framework: Framework, samples: list[Sample], places: tuple[InputDim, ...]) -> Split | None:
    """Each sample is cut at another point, and a way to join the pieces must suit them all."""
    possible: list[list[int | str]] = []
    for number, (call, wanted) in enumerate(samples):
        tensors = call.tensors()
        extent = tensors[places[0][0]].shape[places[0][1]]
        cut = 1 + number % (extent - 1)
        pieces = [{index: np.split(tensors[index], [cut], dim)[side] for index, dim in places} for side in (0, 1)]
        try:
            results = [framework.run(call.with_inputs(piece)) for piece in pieces]
        except KernelError:
            return None
        if any(len(result) != len(wanted) for result in results):
            return None
        found = [joins_of([result[i] for result in results], whole, cut / extent) for i, whole in enumerate(wanted)]
        possible = [
            [join for join in now if join in before] for now, before in zip(found, possible or found, strict=True)
        ]
        if not all(possible):
            return None
    return Split(places, tuple(joins[0] for joins in possible))


def dims_to_split_with(call: Call, place: InputDim) -> Iterator[tuple[InputDim, ...]]:
    """`place` with each choice of equally long dimensions of the other inputs, the fullest choice first."""
    tensors = call.tensors()
    extent = tensors[place[0]].shape[place[1]]
    choices: list[list[InputDim | None]] = [
        [*((index, dim) for dim, each in enumerate(array.shape) if each == extent), None]
        for index, array in tensors.items()
        if index != place[0]
    ]
    for others in itertools.islice(itertools.product(*choices), MOST_TRIES):
        yield (place, *filter(None, others))


def find_splits(framework: Framework, samples: list[Sample], skipped: set[InputDim]) -> list[Split]:
    call, taken, splits = samples[0][0], set(skipped), []
    for index, array in call.tensors().items():
        for dim, extent in enumerate(array.shape):
            free = (
                places for places in dims_to_split_with(call, (index, dim)) if extent > 1 and taken.isdisjoint(places)
            )
            if split := next(filter(None, (try_split(framework, samples, places) for places in free)), None):
                splits.append(split)
                taken.update(split.places)
    return splits


def is_linear(framework: Framework, sample: Sample, inputs: tuple[int, ...], random: np.random.Generator) -> bool:
    call, wanted = sample
    parts = {index: addends(call.tensors()[index], 3, random) for index in inputs}
    try:
        results = [framework.run(call.with_inputs({i: parts[i][side] for i in inputs})) for side in range(3)]
    except KernelError:
        return False
    return all(
        whole.dtype.kind == "f" and agree(combined("sum", [result[index] for result in results]), whole)
        for index, whole in enumerate(wanted)
    )
