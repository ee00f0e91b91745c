"""Megatron-LM, as of megatron-core 0.19.2."""

import itertools
import shlex
from collections.abc import Sequence

from shardwright.advice.trainers import EVEN_SPLITS, Facts, Rule, Settings, Trainer

RULES = (
    *EVEN_SPLITS,
    Rule("tp must divide the key heads, or they it", lambda tp, key_heads: key_heads % tp == 0 or tp % key_heads == 0),
    Rule(
        "experts under tp need sequence_parallel",
        lambda sequence_parallel, tp, experts: sequence_parallel or tp == 1 or not experts,
    ),
    Rule(
        "overlap_tp needs sequence_parallel",
        lambda sequence_parallel, tp, overlap_tp: sequence_parallel or tp == 1 or not overlap_tp,
    ),
    Rule(
        "pp must divide the count of microbatches when they are interleaved",
        lambda schedule, pp, batch, dp, microbatch: schedule != "interleaved" or batch % (dp * microbatch * pp) == 0,
    ),
)
LIKENESSES = (
    Rule(
        "Megatron-LM saves less than is estimated under sequence_parallel, so recompute=none may fit after all",
        lambda recompute, sequence_parallel, tp: recompute != "full" or not sequence_parallel or tp == 1,
    ),
    Rule(
        "The estimate is for Ulysses, which Megatron-LM cannot run with so few key heads. The flags ask for a ring",
        lambda is_ulysses, key_heads, tp, cp: not is_ulysses or key_heads % (tp * cp) == 0,
    ),
)
RECOMPUTE: dict[str, Settings] = {
    "none": {},
    "attention": {"--recompute-granularity": "selective", "--recompute-modules": "core_attn"},
    "full": {"--recompute-granularity": "full", "--recompute-method": "uniform", "--recompute-num-layers": 1},
}


def layout(layers: Sequence[int]) -> str:
    """Such as "Et*3|(t*4|)*2t*2L": the embedding, the layers of four stages, and the loss. It implies the schedule."""
    first, *middle, last = ({0: "", 1: "t"}.get(count, f"t*{count}") for count in layers)
    runs = [(stage, len(list(alike))) for stage, alike in itertools.groupby(middle)]
    return f"E{first}|{''.join(f'({stage}|)*{count}' if count > 1 else f'{stage}|' for stage, count in runs)}{last}L"


def runs_ulysses(facts: Facts) -> bool:
    return bool(facts["is_ulysses"] and facts["key_heads"] % (facts["tp"] * facts["cp"]) == 0)


def settings(facts: Facts, layers: Sequence[int]) -> Settings:
    """A flag that takes no value has True."""
    has_tp, has_experts = facts["tp"] > 1, facts["experts"] > 0
    is_sharded, is_overlapped = facts["zero"] == 1, facts["overlap_dp"] == 1
    flags = {
        "--bf16": True,
        "--seq-length": facts["length"],
        "--global-batch-size": facts["batch"],
        "--micro-batch-size": facts["microbatch"],
        "--tensor-model-parallel-size": facts["tp"],
        "--sequence-parallel": has_tp and facts["sequence_parallel"] == 1,
        "--tp-comm-overlap": has_tp and facts["overlap_tp"] == 1,
        "--context-parallel-size": facts["cp"],
        "--cp-comm-type": facts["cp"] > 1 and ("a2a" if runs_ulysses(facts) else "p2p"),
        "--pipeline-model-parallel-size": facts["pp"],
        "--pipeline-model-parallel-layout": facts["pp"] > 1 and layout(layers),
        "--expert-model-parallel-size": has_experts and facts["ep"],
        "--expert-tensor-parallel-size": has_experts and facts["tp"],
        "--moe-token-dispatcher-type": has_experts and "alltoall",
        "--moe-grouped-gemm": has_experts,
        "--use-distributed-optimizer": is_sharded,
        "--overlap-grad-reduce": is_overlapped,
        "--overlap-param-gather": is_overlapped and is_sharded,
    }
    return {flag: value for flag, value in (flags | RECOMPUTE[facts["recompute"]]).items() if value is not False}


def text(flags: Settings) -> str:
    lines = [flag if value is True else f"{flag} {shlex.quote(str(value))}" for flag, value in flags.items()]
    is_split = flags["--tensor-model-parallel-size"] > 1 or flags["--context-parallel-size"] > 1
    environment = ["export CUDA_DEVICE_MAX_CONNECTIONS=1  # It insists on this before Blackwell"] if is_split else []
    return "\n".join([*environment, "PARALLEL_ARGS=(", *(f"  {line}" for line in lines), ")"])


MEGATRON = Trainer(
    name="Megatron-LM",
    values={
        "zero": (0, 1),
        "schedule": ("1f1b", "interleaved"),
        "recompute": tuple(RECOMPUTE),
        "overlap_dp": (1, 0),
        "overlap_tp": (0, 1),
        "fused": (1,),
    },
    rules=RULES,
    likenesses=LIKENESSES,
    settings=settings,
    text=text,
)
