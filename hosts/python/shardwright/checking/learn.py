"""Proposes a rule for a kernel, from what probing it on one example finds."""

import itertools
import json
import string
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from shardwright._arrays import Array
from shardwright._errors import Refusal
from shardwright._native import Json
from shardwright.checking import engine
from shardwright.checking.calls import Call, Example, KernelError, agree, dtype_name, type_text, value_text
from shardwright.checking.kernels import Framework, Kernels
from shardwright.checking.probe import InputDim, Sample, Split, find_splits, is_linear, samples_of
from shardwright.checking.verify import Extras, Verdict, verify


def factor_names() -> Iterator[str]:
    return itertools.chain(string.ascii_lowercase[:23], (f"f{number}" for number in itertools.count()))


def condition(name: str, value: Json) -> str:
    """Probing saw only this value, so the rule covers no other."""
    if isinstance(value, list):
        return f"len({name}) == {len(value)}" + (f" and min({name} == {value_text(value)})" if value else "")
    return f"{name} == '{value}'" if isinstance(value, str) else f"{name} == {value + 0}"


def linear_sets(framework: Framework, samples: list[Sample], random: np.random.Generator) -> list[tuple[int, ...]]:
    floats = [index for index, array in samples[0][0].tensors().items() if array.dtype.kind == "f"]
    sets = [each for size in sorted({1, 2, len(floats)} - {0}) for each in itertools.combinations(floats, size)]
    return [each for each in sets if all(is_linear(framework, sample, each, random) for sample in samples)]


def opset_conditions(framework: Framework, sample: Sample, opsets: list[int]) -> list[str]:
    """Another version of an ONNX operator may mean something else by the same call."""
    call, wanted = sample

    def differs(opset: int) -> bool:
        try:
            return not all(map(agree, framework.run(replace(call, opset=opset)), wanted))
        except KernelError:
            return False

    changed = max((opset for opset in opsets if opset < call.opset and differs(opset)), default=None)
    return [] if changed is None else [f"opset >= {min(opset for opset in opsets if opset > changed)}"]


def factors_by_dim(call: Call, splits: list[Split]) -> dict[InputDim, str]:
    """A factor for each dimension longer than 1. Those that are cut together have the same."""
    firsts = {place: split.places[0] for split in splits for place in split.places}
    names: dict[InputDim, str] = {}
    fresh = factor_names()
    for index, array in call.tensors().items():
        for place in ((index, dim) for dim, extent in enumerate(array.shape) if extent != 1):
            names[place] = names.get(firsts.get(place, place)) or next(fresh)
    return names


def output_terms(array: Array, joined: dict[int | str, str], unsplit: dict[str, int]) -> list[str]:
    """An output dimension that no split reaches gets an unsplit factor of equal extent, or else a literal extent."""
    terms: list[str] = []
    for dim, extent in enumerate(array.shape):
        alike = (name for name, size in unsplit.items() if size == extent and name not in terms)
        terms.append(joined.get(dim) or next(alike, str(extent)))
    return terms


def splitting_keys(sample: Sample, found: list[Split]) -> dict[str, Json]:
    """`covers`, `in`, `out`, `reduce` and `whole`."""
    call, wanted = sample
    # A rule has one reduction for a factor, for all the outputs that lack it.
    splits = [split for split in found if len({join for join in split.joins if isinstance(join, str)}) < 2]
    tensors, names = call.tensors(), factors_by_dim(call, splits)
    cut = {names[split.places[0]]: split.joins for split in splits}
    unsplit = {name: tensors[index].shape[dim] for (index, dim), name in names.items() if name not in cut}
    inputs = {f"x{i}": [names.get((i, dim), "1") for dim in range(array.ndim)] for i, array in tensors.items()}
    outputs = {
        f"y{index}": output_terms(array, {joins[index]: name for name, joins in cut.items()}, unsplit)
        for index, array in enumerate(wanted)
    }
    results = [term for terms in outputs.values() for term in terms]
    # An extent that no input has may depend on those that stay whole, in a way that one example cannot show.
    fixed = {"1": 1} | (unsplit if any(term.isdigit() and term != "1" for term in results) else {})
    covers = [f"{name}.rank == {len(terms)}" for name, terms in inputs.items()]
    for name, terms in inputs.items():
        covers += [f"{name}.shape[{dim}] == {fixed[term]}" for dim, term in enumerate(terms) if term in fixed]
    patterns = {name: " ".join(terms) or "scalar" for name, terms in (inputs | outputs).items()}
    return {
        "covers": covers,
        "in": {name: patterns[name] for name in inputs},
        "out": {name: patterns[name] for name in outputs} if len(outputs) > 1 else patterns["y0"],
        "reduce": {name: join for name, joins in cut.items() for join in joins if isinstance(join, str)},
        "whole": [name for name in unsplit if name in results],
    }


def dtype_key(sample: Sample) -> Json:
    call, wanted = sample
    first = next(iter(call.tensors().values()))
    others = {f"y{index}": dtype_name(each) for index, each in enumerate(wanted) if each.dtype != first.dtype}
    return others if len(wanted) > 1 else others.get("y0")


def argument_keys(example: Example, call: Call) -> tuple[str, list[str], list[str]]:
    """The signature, the conditions on constants, and the words of the example."""
    formals, conditions, words = [], [], []
    drawn = [argument for argument in example.arguments if argument.positional]
    for index, array in enumerate(call.inputs):
        formals.append(f"x{index}?" if array is None else f"x{index}")
        if array is None:
            conditions.append(f"not given(x{index})")
        elif index in call.constants:
            conditions.append(condition(f"x{index}", array.tolist()))
            words.append(f"x{index}={value_text(array.tolist())}")
        else:
            words.append(f"x{index}={type_text(array)}={drawn[index].contents}".removesuffix("="))
    formals += ["*", *(f"{name}?" for name in call.attrs)] if call.attrs else []
    conditions += [f"given({name}) and {condition(name, value)}" for name, value in call.attrs.items()]
    words += [f"{name}={value_text(value)}" for name, value in call.attrs.items()]
    return ", ".join(formals), conditions, words + ([f"opset={example.opset}"] if example.opset else [])


def flow_yaml(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow_yaml, value)) + "]"
    return json.dumps(value) if any(mark in value for mark in ",:[?*'") else str(value)


def proposal(example: Example, framework: Framework, seed: int) -> str:
    random = np.random.default_rng(seed)
    samples = samples_of(framework, example, random)
    call, wanted = samples[0]
    if not call.tensors():
        raise Refusal("there is no tensor to split; give one with --in")
    signature, conditions, words = argument_keys(example, call)
    opsets = [each.opset for each in framework.calls(example, random)]
    conditions += [f"opset == {example.opset}"] if example.opset else opset_conditions(framework, samples[0], opsets)
    splitting = splitting_keys(samples[0], find_splits(framework, samples, set()))
    keys = {"ops": [example.op], "args": signature, **splitting, "dtype": dtype_key(samples[0])}
    keys["covers"] = " and ".join(conditions + splitting["covers"])
    keys["linear"] = [" and ".join(f"x{index}" for index in each) for each in linear_sets(framework, samples, random)]
    keys["examples"] = [" ".join([*words, "->", *map(type_text, wanted)])]
    return "- " + "\n  ".join(f"{key}: {flow_yaml(value)}" for key, value in keys.items() if value) + "\n"


def learn(example: Example, kernel_files: list[Path], seed: int) -> tuple[str, Verdict]:
    """The rule as YAML, and what `verify` says of it on other data."""
    kernels = Kernels(kernel_files)
    try:
        with np.errstate(all="ignore"):
            rule = proposal(example, kernels.framework(example.op), seed)
    except KernelError as error:
        raise Refusal(f"the kernel of {example.op} does not run: {error}") from error
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "learnt.yaml")
        file.write_text(rule)
        sources = ["--rules", str(file)]
        [entry] = engine.entries(sources, example.op)
        with engine.Engine(sources) as running:
            return rule, verify(entry, running, kernels, seed + 1, Extras(variations=4, probes=False))
