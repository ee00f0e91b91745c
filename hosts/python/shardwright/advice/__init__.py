"""From a Hugging Face model's name to its best recipes, and to a trainer's settings. docs/recipes.md is the manual.

>>> advice = shardwright.advice.advise("config.json", devices=64, batch=256, length=8192, trainer="megatron")
>>> advice.recipes[0].seconds, advice.settings
"""

from shardwright.advice.answer import Advice, Estimate
from shardwright.advice.steps import advise

__all__ = ["Advice", "Estimate", "advise"]
