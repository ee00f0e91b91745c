"""Recipes, as docs/recipes.md describes them."""

from collections.abc import Mapping

from shardwright._engine import Engine, query

Recipe = dict[str, int | str]
GivenRecipe = Mapping[str, int | str] | str  # Such as {"dp": 8, "zero": 3}, "dp=8,zero=3" or "any".


def recipe_from(given: GivenRecipe, engine: Engine | None = None) -> Recipe:
    """The keys that are set, as the engine reads and checks them. A yes or no is 1 or 0."""
    return dict(query(recipe=given, engine=engine)["recipe"])
