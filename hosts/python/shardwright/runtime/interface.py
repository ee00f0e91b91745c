"""What a rank reports of its program, and whether the ranks' programs belong together."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from shardwright._errors import Refusal
from shardwright._running.manifest import Manifest
from shardwright.runtime.subgraphs import Collective


class Interface(NamedTuple):
    """The inputs, outputs and collectives of one rank's program, the collectives in the order of the file."""

    inputs: dict[str, np.dtype[Any]]
    outputs: list[str]
    collectives: list[Collective]


def calls_by_group(interface: Interface) -> dict[tuple[int, ...], list[object]]:
    calls = defaultdict[tuple[int, ...], list[object]](list)
    for each in interface.collectives:
        common = {name: value for name, value in each.attributes.items() if name not in ("send", "receive")}
        calls[each.group].append((each.op, common))
    return calls


def check_agreement(manifest: Manifest, interfaces: list[Interface]) -> None:
    """Programs of different plans would wait for each other for ever, as when one machine's copy is out of date."""
    calls = [calls_by_group(each) for each in interfaces]
    for rank, (path, interface) in enumerate(zip(manifest.programs, interfaces, strict=True)):
        stage = manifest.stage_of(rank)
        inputs, outputs = {*stage.inputs, *stage.receives}, {*stage.outputs, *stage.sends}
        if interface.inputs.keys() != inputs or set(interface.outputs) != outputs:
            raise Refusal(f"{path} does not have the inputs and outputs that the manifest lists")
        for group, own in calls[rank].items():
            if rank not in group or not all(member in stage.ranks for member in group):
                raise Refusal(f"{path} is not rank {rank} of {len(calls)}: it has a collective over {list(group)}")
            for member in group:
                if calls[member].get(group) != own:
                    raise Refusal(f"{path} and {manifest.programs[member].name} are not of the same plan")
