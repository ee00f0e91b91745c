"""The subcommands that the `shardwright` program hands over, since they call real frameworks."""

import importlib
import json
import sys
from pathlib import Path

from shardwright._errors import Refusal

# Each module has `main(words: list[str]) -> int`, and is imported only when its command is asked for.
COMMANDS = {
    "calibrate": "shardwright.runtime.calibrate_command",
    "learn": "shardwright.checking.learn_command",
    "plan": "shardwright.advice.command",
    "run": "shardwright.runtime.run_command",
    "verify": "shardwright.checking.verify_command",
}
REFUSED = 2


def holds_mindir(folder: str) -> bool:
    try:
        return bool(json.loads(Path(folder, "manifest.json").read_bytes())["programs"][0].endswith(".mindir"))
    except (OSError, ValueError, LookupError, TypeError, AttributeError):  # `run` itself says what is wrong with it.
        return False


def module_for(words: list[str]) -> str:
    if words[0] == "calibrate" and any(word.partition("=")[0] == "--torch" for word in words):
        return "shardwright.torch._calibrate"  # It needs neither MPI nor ONNX Runtime.
    runs_mindir = words[0] == "run" and any(map(holds_mindir, words[1:]))
    return "shardwright.mindspore.run_command" if runs_mindir else COMMANDS[words[0]]


def main(words: list[str]) -> int:
    try:
        if not words or words[0] not in COMMANDS:
            raise Refusal(f"the Python package has the commands {', '.join(COMMANDS)}")
        try:
            return int(importlib.import_module(module_for(words)).main(words[1:]))
        except ModuleNotFoundError as error:
            raise Refusal(
                f"{words[0]} needs {error.name}, which {sys.executable} lacks. SHARDWRIGHT_PYTHON names another Python"
            ) from error
    except (Refusal, OSError) as refusal:
        print(f"error: {refusal}", file=sys.stderr)
        return REFUSED


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
