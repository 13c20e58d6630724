"""Choose the top-level statements of a script that its strategy needs, without running any.

A statement is needed if it binds a name that needed code reads, may change an object that needed
code holds, or sets up a library. In doubt it is kept: one too many costs time, and one too few
could change a result.
"""

import ast
from dataclasses import dataclass

from btscore.loading.effects import BY_NAME, HELPERS, LIBRARIES, Script, imported_by, surely_bound


@dataclass(frozen=True)
class Step:
    """A statement to run."""

    statement: ast.stmt
    is_spare_import: bool = False  # kept only for its side effects, so it may be missing
    may_backtest: bool = False  # its backtest's result is needed, and precedes the strategy


def steps_for(script: Script, wanted: set[str]) -> list[Step]:
    """What to run so that the `wanted` names stand as they did at the script's backtest.

    Code under `if __name__ == "__main__":` takes part only if a needed name is bound there alone.
    """
    kept = _needed(script, wanted)
    effects = [script.effects[index] for index in kept]
    read = wanted.union(*(item.reads | item.reads_later for item in effects))
    if read & script.as_main.names - script.names:
        script = script.as_main
        kept = _needed(script, wanted)
    defined, _ = _span(script, wanted)
    return [
        Step(statement, index not in kept, index < defined and script.effects[index].backtests)
        for index, statement in enumerate(script.statements)
        if index in kept or _may_set_up(script, statement)
    ]


def _needed(script: Script, wanted: set[str]) -> set[int]:
    """The places of the needed statements. Passes from the bottom up, until nothing is added."""
    (defined, end), origins = _span(script, wanted), _origins(script)
    early = {name for item in script.effects[:end] for name in item.binds}
    final = set(wanted)  # the names that are read once the module has run
    held = {LIBRARIES, *wanted}  # the names of the objects that needed code may see
    kept, size = set[int](), None
    while size != (size := len(kept) + len(final) + len(held)):
        live = set(final)  # the names whose present binding will be read
        for index in reversed(range(len(script.statements))):
            item, replaced = script.effects[index], surely_bound(script.statements[index])
            # A name that has been given to an object which nothing needs is no longer held.
            reused = {name for name, at in origins[index].items() if at not in kept} - live
            if index > end:  # only what is not defined before
                reasons = set() if item.backtests else item.binds & live - early
            elif index == end:  # it is broken off as its backtest starts
                reasons = (item.binds - replaced) & live | item.fills & held - reused
            elif item.backtests:
                reasons = item.binds & live | item.fills & held - reused
                reasons = reasons if index < defined else set()
            else:
                reasons = item.binds & live | item.changes & held - reused
            if reasons or index in kept:
                kept.add(index)
                live = live - replaced | item.reads
                final |= item.reads_later - script.cerebros
                if BY_NAME & (item.reads | item.reads_later):
                    final |= early - script.cerebros
                held |= script.variables(item.reads | item.binds | final)
    return kept


def _span(script: Script, wanted: set[str]) -> tuple[int, int]:
    """Where the wanted classes are last defined, and where the first backtest of them runs."""
    effects, count = script.effects, len(script.statements)
    classes = wanted & script.possible_strategies or wanted & script.helpers.keys()
    defined = max((i for i, x in enumerate(effects) if x.binds & classes), default=count)
    later = range(defined + 1, count)
    used = next((index for index in later if effects[index].reads & classes), defined)
    return defined, next((i for i in later if effects[i].backtests and i >= used), count)


def _origins(script: Script) -> list[dict[str, int]]:
    """For each statement, which one last assigned each of the variables that it changes."""
    found, latest = [], dict[str, int]()
    for index, item in enumerate(script.effects):
        found.append({name: latest[name] for name in item.changes & latest.keys()})
        latest |= dict.fromkeys(surely_bound(script.statements[index]), index)
    return found


def _may_set_up(script: Script, statement: ast.stmt) -> bool:
    """Whether it is an import that could matter, though nothing needed reads its names."""
    for name, origin in imported_by(statement):
        helper = script.helper_of(origin)
        if helper is None or name == "*" or not any(name in x.reads for x in script.effects):
            return True
        if any({LIBRARIES, HELPERS} & item.changes for item in helper.effects):
            return True
    return False
