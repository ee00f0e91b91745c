"""Builds a language model from its config, with no weights, and reads the graph of its loss."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
import transformers
from torch import Tensor, nn
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS

from shardwright._engine import Engine
from shardwright._errors import Refusal, suggestion
from shardwright._native import Json
from shardwright.torch._reader import Model, read_model

# These could name code on the hub, or weights that are not bfloat16.
IGNORED_KEYS = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config")


class Built(NamedTuple):
    """`is_decoder` if it is a causal language model, which is all that the trainers' settings are written for."""

    module: Any
    is_decoder: bool


class Loss(nn.Module):
    """A trainer keeps no logits, so they are no output."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, labels: Tensor) -> Any:
        return self.model(input_ids=input_ids, labels=labels, use_cache=False).loss


@contextlib.contextmanager
def refusing(what: str) -> Iterator[None]:
    """A bad value in a config fails in any way, somewhere in transformers."""
    try:
        yield
    except Refusal:
        raise
    except Exception as error:
        raise Refusal(f"transformers cannot {what}: {type(error).__name__}: {' '.join(str(error).split())}") from error


def config_from(entries: dict[str, Json]) -> Any:
    kind, known = entries["model_type"], transformers.CONFIG_MAPPING
    if kind not in known:
        remote = (
            ", and a model's own code is never run" if "auto_map" in entries else suggestion(kind, known.keys(), 0.8)
        )
        raise Refusal(f"transformers {transformers.__version__} does not know the architecture '{kind}'{remote}")
    with refusing(f"read this config of a {kind}"):
        return known[kind].from_dict(
            {key: value for key, value in entries.items() if key.lstrip("_") not in IGNORED_KEYS}
        )


def class_for(config: Any) -> tuple[Any, bool]:
    """The model with a language model's loss, and whether it is a decoder alone."""
    kind = type(config)
    if getattr(config, "is_encoder_decoder", False) and kind in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING:
        return transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING[kind], False
    if kind in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False):
        return transformers.MODEL_FOR_MASKED_LM_MAPPING[kind], False
    if kind in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not getattr(config, "is_encoder_decoder", False):
        return transformers.MODEL_FOR_CAUSAL_LM_MAPPING[kind], True
    raise Refusal(f"a {config.model_type} is not a language model. Export it to ONNX, or use shardwright.torch.plan")


def build(entries: dict[str, Json]) -> Built:
    config = config_from(entries)
    if "text_config" in config.sub_configs:
        config = config.text_config
    with refusing(f"build this {config.model_type}"), torch.device("meta"):
        kind, is_decoder = class_for(config)
        attention = "sdpa" if kind._supports_sdpa else "eager"
        return Built(kind._from_config(config, dtype=torch.bfloat16, attn_implementation=attention).train(), is_decoder)


@contextlib.contextmanager
def without_masks() -> Iterator[None]:
    """Attention is then causal by its own flag, as a trainer's is. Under export it would get a dense mask."""
    plain = ALL_MASK_ATTENTION_FUNCTIONS["sdpa"]
    ALL_MASK_ATTENTION_FUNCTIONS["sdpa"] = lambda *_, **__: None
    try:
        yield
    finally:
        ALL_MASK_ATTENTION_FUNCTIONS["sdpa"] = plain


def graph_of(built: Built, batch: int, length: int, engine: Engine | None) -> Model:
    ids = torch.empty(batch, length, dtype=torch.long, device="meta")
    with without_masks():
        return read_model(Loss(built.module), (ids, ids), {}, train=True, engine=engine)


def first_of(config: Any, *names: str) -> int:
    return next((value for name in names if isinstance(value := getattr(config, name, None), int) and value), 0)


def dimensions(built: Built) -> dict[str, int | str]:
    """What trainers' rules ask about. `widths` is the greatest common divisor of the feed-forward layers' widths."""
    module, config = built.module, built.module.config
    return {
        "architecture": config.model_type,
        "layers": first_of(config, "num_hidden_layers"),
        "heads": first_of(config, "num_attention_heads"),
        "key_heads": first_of(config, "num_key_value_heads", "num_attention_heads"),
        "experts": first_of(config, "num_local_experts", "n_routed_experts", "num_experts"),
        "widths": math.gcd(
            *(first_of(config, name) for name in ("intermediate_size", "moe_intermediate_size", "n_inner"))
        ),
        "is_tied": module.get_input_embeddings().weight is getattr(module.get_output_embeddings(), "weight", None),
    }


def caveats(entries: dict[str, Json], built: Built, length: int) -> list[str]:
    """Where the model that is planned differs from what its name may suggest."""
    config = built.module.config
    window, positions = first_of(config, "sliding_window"), first_of(config, "max_position_embeddings")
    is_fused, is_part = config._attn_implementation == "sdpa", config.model_type != entries["model_type"]
    is_quantised = "quantization_config" in entries
    found = {
        "Only the language model is planned, without the parts for images or sound": is_part,
        "The weights are planned in bfloat16, though the config is of a quantised model": is_quantised,
        f"The length is above the model's max_position_embeddings, {positions}": 0 < positions < length,
        f"Attention is costed over the whole length, though it has a window of {window}": 0 < window < length,
        "The layers for multi-token prediction are not planned": entries.get("num_nextn_predict_layers"),
        "Attention is costed with its scores in memory, since transformers has no fused form of it": not is_fused,
    }
    return [text for text, holds in found.items() if holds]
