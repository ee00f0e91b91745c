"""torchtitan, as of 0.2.2, the last release that reads TOML."""

import itertools
import json
from collections.abc import Sequence

from shardwright.advice.trainers import EVEN_SPLITS, Facts, Rule, Settings, Trainer

WITHOUT_STAGES = ("qwen3", "qwen3_moe", "gpt_oss")
WITHOUT_CP = ("deepseek_v3", "gpt_oss")


def fills_the_schedule(schedule: str, pp: int, batch: int, dp: int, microbatch: int) -> bool:
    count = batch // (dp * microbatch)
    return count % max(1, count // pp) == 0 if schedule == "interleaved" else count >= pp


RULES = (
    *EVEN_SPLITS,
    Rule("tp must divide the key heads", lambda tp, key_heads: key_heads % tp == 0),
    Rule("2 * cp * tp must divide the length", lambda tp, cp, length: length % (2 * cp * tp) == 0),
    Rule("tp needs sequence_parallel", lambda sequence_parallel, tp: sequence_parallel or tp == 1),
    Rule("overlap_tp needs fused", lambda overlap_tp, fused: fused or not overlap_tp),
    Rule("without dp or cp it computes in float32", lambda dp, cp, devices: dp * cp > 1 or devices == 1),
    Rule("zero must be 1 or 3", lambda zero, devices: zero or devices == 1),
    # Between a pipeline's microbatches, FSDP keeps the weights and their gradients whole.
    Rule(
        "zero must be 3 without stages and 1 with them",
        lambda zero, pp, devices: zero == (3 if pp == 1 else 1) or devices == 1,
    ),
    Rule("it has no stages for this model", lambda pp, architecture: pp == 1 or architecture not in WITHOUT_STAGES),
    Rule("it has no cp for this model", lambda cp, architecture: cp == 1 or architecture not in WITHOUT_CP),
    Rule("stages cannot share tied weights", lambda pp, is_tied: pp == 1 or not is_tied),
    Rule("1f1b needs pp microbatches or more, and interleaved needs equal rounds of them", fills_the_schedule),
)
LIKENESSES = (
    Rule("The estimate is for Ulysses, which torchtitan lacks. It will run a ring", lambda is_ulysses: not is_ulysses),
    Rule(
        "torchtitan's selective recomputation also repeats every second product: expect more time and less memory",
        lambda recompute: recompute != "selective",
    ),
)
RECOMPUTE: dict[str, Settings] = {
    "none": {"mode": "none"},
    "selective": {"mode": "selective", "selective_ac_option": "op"},
    "full": {"mode": "full"},
}
SCHEDULES = {"1f1b": "1F1B", "interleaved": "Interleaved1F1B"}


def modules_by_stage(layers: Sequence[int]) -> list[list[str]]:
    borders = itertools.pairwise(itertools.accumulate(layers, initial=0))
    stages = [[f"layers.{layer}" for layer in range(*pair)] for pair in borders]
    stages[0].insert(0, "tok_embeddings")
    stages[-1] += ["norm", "output"]
    return stages


def settings(facts: Facts, layers: Sequence[int]) -> Settings:
    has_stages = facts["pp"] > 1
    parallelism = {
        "data_parallel_replicate_degree": 1,
        "data_parallel_shard_degree": facts["dp"],
        "fsdp_reshard_after_forward": "never" if has_stages else "always",
        "context_parallel_degree": facts["cp"],
        "tensor_parallel_degree": facts["tp"],
        "enable_async_tensor_parallel": facts["tp"] > 1 and facts["overlap_tp"] == 1,
        "pipeline_parallel_degree": facts["pp"],
    }
    if facts["cp"] > 1:
        parallelism["context_parallel_rotate_method"] = "alltoall"  # Its name for a ring.
    if facts["experts"]:
        parallelism["expert_parallel_degree"] = facts["ep"]
        parallelism["expert_tensor_parallel_degree"] = facts["tp"] if facts["ep"] > 1 else 1
    if has_stages:
        parallelism["pipeline_parallel_schedule"] = SCHEDULES[facts["schedule"]]
        parallelism["pipeline_parallel_microbatch_size"] = facts["microbatch"]
        parallelism["module_fqns_per_model_part"] = modules_by_stage(layers)
    return {
        "training": {
            "seq_len": facts["length"],
            "global_batch_size": facts["batch"],
            # A pipeline cuts the local batch into microbatches. Otherwise local batches are accumulated.
            "local_batch_size": facts["batch"] // facts["dp"] if has_stages else facts["microbatch"],
            "mixed_precision_param": "bfloat16",
        },
        "parallelism": parallelism,
        "activation_checkpoint": dict(RECOMPUTE[facts["recompute"]]),
        "compile": {"enable": facts["fused"] == 1},
    }


def value_text(value: object) -> str:
    """JSON writes these values as TOML does."""
    if isinstance(value, list):
        return "\n".join(["[", *(f"  {json.dumps(each)}," for each in value), "]"])
    return json.dumps(value)


def text(tables: Settings) -> str:
    return "\n\n".join(
        "\n".join([f"[{name}]", *(f"{key} = {value_text(value)}" for key, value in table.items())])
        for name, table in tables.items()
    )


TORCHTITAN = Trainer(
    name="torchtitan",
    values={
        "zero": (0, 1, 3),
        "schedule": tuple(SCHEDULES),
        "virtual_stages": (1, 2, 3),  # Beyond three, PyTorch's schedule gathers a stage's weights again and again.
        "recompute": tuple(RECOMPUTE),
        "overlap_dp": (1,),
        "overlap_tp": (0, 1),
        "fused": (1, 0),
    },
    rules=RULES,
    likenesses=LIKENESSES,
    settings=settings,
    text=text,
)
