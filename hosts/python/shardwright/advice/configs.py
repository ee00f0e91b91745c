"""Finds and reads a model's config.json. Nothing else of the model is fetched, and none of its code is run."""

import difflib
import json
import re
from pathlib import Path

from shardwright._errors import Refusal
from shardwright._native import Json

CONFIG = "config.json"
HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
FILE_SUFFIXES = [".json", ".onnx", ".mindir", ".safetensors"]
MOST_BYTES = 1 << 24  # A file of weights is not read to find that it is no JSON.


def near_miss(path: Path) -> str:
    """The end of a message about a path that does not exist."""
    others = [each.name for each in path.parent.glob("*")]
    return "".join(
        f"; did you mean '{path.with_name(near)}'?" for near in difflib.get_close_matches(path.name, others, 1, 0.8)
    )


def is_hub_name(model: str) -> bool:
    """Not if it ends much as a file does: a mistyped path is no business of the hub's."""
    is_like_a_file = difflib.get_close_matches(Path(model).suffix, FILE_SUFFIXES, 1, 0.75)
    return bool(HUB_NAME.fullmatch(model)) and not is_like_a_file


def downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, CONFIG))
    except Exception as error:  # The hub's errors and its HTTP library's have no other common base.
        cause = " ".join(str(error).split())
        what = f"'{name}' is not a file or a folder, and Hugging Face gave no {CONFIG} for it"
        raise Refusal(f"{what} ({cause}){near_miss(Path(name))}") from error


def check_exists(model: str) -> None:
    """As far as can be known without asking the hub."""
    if not Path(model).exists() and not is_hub_name(model):
        raise Refusal(f"there is no file or folder '{model}'{near_miss(Path(model))}")


def config_file(model: str) -> Path:
    check_exists(model)
    path = Path(model)
    if path.is_dir():
        if not (path / CONFIG).is_file():
            raise Refusal(f"the folder '{model}' has no {CONFIG}")
        return path / CONFIG
    return path if path.exists() else downloaded(model)


def read_config(model: str) -> dict[str, Json]:
    path = config_file(model)
    with path.open("rb") as file:
        content = file.read(MOST_BYTES)
    try:
        config = json.loads(content)  # Given bytes, it also takes a byte order mark and UTF-16.
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not a model's {CONFIG}, since it is not JSON: {error}") from error
    if not isinstance(config, dict) or not isinstance(config.get("model_type"), str):
        raise Refusal(f"{path} is not a model's {CONFIG}, since it has no model_type")
    return config
