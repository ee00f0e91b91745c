"""Writes a first corpus for each of the fuzzer's targets, from the project's own rules, presets and tests."""

import json
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from calls import FAMILIES, KERNEL_ERRORS, Draw
from harness import ROOT, shardwright

MODEL = ROOT / "tests/fuzz/model.onnx"
QUERIES = """\
{"op":"mindspore.ReduceSum","inputs":[{"shape":[16,32]}],"attrs":{"axis":[-1]},"devices":8,"rank":1,"strategy":[[2,4]]}
{"op":"FillV2","inputs":[{"shape":[2],"dtype":"int64","value":[8,-1]},{"shape":[]}],"devices":4,"stages":2}
{"op":"onnx.Conv","mesh":"a=2","inputs":[{"shape":[1,2,9],"layout":"[_,_,a]"},{"shape":[2,2,3]}],"attrs":{"pads":[1,1]}}
{"reshard":{"shape":[6,8],"mesh":{"a":2,"b":4},"from":"[a*b, _]","to":"[_, 2*b] sum(a)"}}
{"shard":{"shape":[6,8],"mesh":{"a":2,"b":4},"layout":"[b/2, a]","rank":3}}
{"tile":{"op":"ReduceSum","inputs":[{"shape":[64,100]}],"attrs":{"axis":[1]},"soc":"Ascend910A","explain":true}}
{"tile":{"op":"MatMul","inputs":[{"shape":[32,64],"dtype":"float16"},{"shape":[64,16]}],"soc":"Ascend910B1"}}
{"device_shape":{"shape":[2,3,4,5],"dtype":"float16","from":"NCHW","to":"NC1HWC0"}}
"""


def rules() -> Iterator[str]:
    for file in sorted((ROOT / "rules").glob("*.yaml")):
        for rule in re.split(r"^(?=- )", file.read_text(), flags=re.MULTILINE):
            if "ops:" in rule and "like:" not in rule:
                yield rule


def calls() -> Iterator[str]:
    """One operator of each rule, and every one of a plugin, asked about with each of its examples."""
    entries = json.loads(shardwright("rules", "examples"))
    for entry in {each["op" if each["is_plugin"] else "source"]: each for each in entries}.values():
        for example in entry["examples"][:2]:
            inputs, attrs = [], {}
            for each in example["arguments"]:
                if "shape" in each:
                    inputs.append({key: each[key] for key in ("shape", "dtype", "value") if each[key] is not None})
                elif each["value"] is not None:
                    attrs[each["name"]] = each["value"]
            yield json.dumps({"op": entry["op"], "mesh": "a=2", "rank": 1, "inputs": inputs, "attrs": attrs})


def plans() -> Iterator[str]:
    for options in (
        ("--mesh", "a=2,b=3", "--pin", "w=[b, a]", "--pin", "h=[_, _] sum(b)"),
        ("--mesh", "a=2,b=3", "--train", "--microbatches", "2"),
        ("--recipe", "dp=2,zero=3", "--train"),
    ):
        with tempfile.NamedTemporaryFile() as file:
            shardwright("plan", MODEL, *options, "-o", file.name)
            yield Path(file.name).read_text()


def models() -> Iterator[bytes]:
    yield MODEL.read_bytes()
    for name, family in FAMILIES.items():
        for seed in range(8):
            with suppress(*KERNEL_ERRORS):
                yield family(Draw(f"{name} {seed}")).model().SerializeToString()


def main(folder: Path) -> None:
    corpora: dict[str, list[str | bytes]] = {
        "layout": ["[a*b, _, c]", "[3*a, _, b/2*2*b%2] max(c)", "[(3:a)(8), c, _] sum(b)"],
        "rules": [*rules()],
        "pins": ["x: [a, _]\n'*w': '[3*a, b]'\nh: [_, _] sum(b)\n", '{"y": "[b, a, _]"}', *plans()],
        "cluster": [file.read_text() for file in (ROOT / "clusters").glob("*.yaml")],
        "query": [*QUERIES.splitlines(), *(ROOT / "bench/core/queries.jsonl").read_text().splitlines(), *calls()],
        "plan": [*plans()],
        "recipe": [
            "any",
            "dp=2,tp=3,zero=3,recompute=full",
            "tp=2,microbatch=1,schedule=1f1b,sequence_parallel=1,fused=1",
        ],
        "onnx": [*models()],
        "mindir": [file.read_bytes() for file in sorted(ROOT.glob("tests/hosts/mindir/*.mindir"))],
    }
    for target, seeds in corpora.items():
        (folder / target).mkdir(parents=True)
        for index, seed in enumerate(seeds):
            (folder / target / f"seed{index}").write_bytes(seed.encode() if isinstance(seed, str) else seed)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
