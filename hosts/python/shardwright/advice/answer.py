"""The best recipes, and how they are printed."""

from dataclasses import dataclass, field
from typing import Any

from shardwright._recipes import Recipe

COLUMNS = ("dp", "cp", "tp", "pp", "ep", "zero", "microbatch", "recompute", "schedule", "sequence_parallel")
SWITCHES = ("overlap_dp", "overlap_tp", "fused")


@dataclass(frozen=True)
class Estimate:
    """Of one training step."""

    recipe: Recipe
    seconds: float
    peak_bytes: int
    utilisation: float
    tokens_per_second: float


@dataclass(frozen=True)
class Advice:
    """`recipes` has the best of each mesh, fastest first. `settings` and `text` state the first for the `trainer`."""

    architecture: str
    parameters: int
    devices: int
    cluster: str
    batch: int
    length: int
    recipes: list[Estimate]
    notes: list[str]
    trainer: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    text: str = ""

    def __str__(self) -> str:
        """With a trainer it is a file of settings, in which the rest is a comment."""
        best = self.recipes[0].recipe
        lines = [
            f"Model     {self.architecture}, {self.parameters:,} parameters in bfloat16",
            f"Step      {self.batch} rows of {self.length} tokens, with adam",
            f"Devices   {self.devices}, on the cluster {self.cluster}",
            f"Trainer   {self.trainer or 'any'}, with {recipe_text({key: best[key] for key in SWITCHES})}",
            *(f"Note      {note}" for note in self.notes),
            "",
            "The best recipes. Times, memory and utilisation are estimates.",
            *table([cells(each) for each in self.recipes]),
            "",
            f"Best      {recipe_text(best)}",
        ]
        return "\n".join([*(f"# {line}".rstrip() for line in lines), "", self.text] if self.trainer else lines)


def recipe_text(recipe: Recipe) -> str:
    return ",".join(f"{key}={value}" for key, value in recipe.items())


def cells(estimate: Estimate) -> dict[str, str]:
    recipe = estimate.recipe
    keys = {key: str(recipe[key]) for key in COLUMNS}
    if recipe["pp"] == 1:
        keys["schedule"] = "-"
    elif recipe["virtual_stages"] != 1:
        keys["schedule"] += f" x{recipe['virtual_stages']}"
    figures = {
        "Step": f"{estimate.seconds:#.4g} s",
        "Memory": f"{estimate.peak_bytes / 2**30:.1f} GiB",
        "Utilisation": f"{estimate.utilisation:.1%}",
    }
    return figures | keys


def table(rows: list[dict[str, str]]) -> list[str]:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
