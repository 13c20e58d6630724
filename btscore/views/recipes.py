"""How each report of a comparison was made."""

from collections.abc import Iterator
from typing import Any

from btscore.reports.comparison import Comparison
from btscore.reports.recipe import Recipe
from btscore.text import listed
from btscore.views.document import Block


def recipe_blocks(comparison: Comparison, on_page: bool) -> Iterator[Block]:
    for item in comparison._shown:
        file, recipe = comparison._files[item.name], item.report.recipe
        parts = [f"Saved as {file}."] if file else []
        if parts := parts + (_sentences(recipe) if recipe else []):
            yield f"{item.name}: {' '.join(parts)}"


def _sentences(recipe: Recipe) -> list[str]:
    options = dict(recipe.options)
    stated = options.pop("params", {}) | options
    made = f"Made at {recipe.made[:16].replace('T', ' ')} UTC by {recipe.command}"
    made += f" of {recipe.strategy}" if recipe.strategy else ""
    if stated:
        made += f", with {'; '.join(f'{name}={_typed(x)}' for name, x in stated.items())}"
    sentences = [f"{made}."]
    if recipe.passed:
        sentences.append(f"Passed from Python: {listed(recipe.passed)}.")
    if recipe.code:
        sentences.append(f"Code: {listed(f'{name} {x[:8]}' for name, x in recipe.code.items())}.")
    return [*sentences, f"Note: {recipe.note}"] if recipe.note else sentences


def _typed(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}: {_typed(x)}" for key, x in value.items())
    return listed(map(str, value), 120) if isinstance(value, list | tuple) else str(value)
