"""The arguments of the subcommands that are written in Python."""

import argparse
from collections.abc import Sequence

from shardwright._errors import suggestion


class Parser(argparse.ArgumentParser):
    """Words its help and errors as the subcommands in C++ do."""

    def __init__(self, command: str, description: str, example: str) -> None:
        super().__init__(
            f"shardwright {command}",
            description=description,
            epilog=f"Example:\n  shardwright {command} {example}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        """Looks for a mistyped option first, since argparse would only say that the right one is missing."""
        known = list(self._option_string_actions)
        for name in (word.partition("=")[0] for word in words if word.startswith("--") and word != "--"):
            if name not in known:
                self.error(f"there is no option {name!r}{suggestion(name, known)}")
        return self.parse_args(words)
