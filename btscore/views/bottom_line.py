"""The whole answer in a sentence or two."""

from btscore.data.benchmark import CASH
from btscore.reports.comparison import Comparison
from btscore.reports.evidence import Outcome
from btscore.reports.verdicts import Evaluation
from btscore.text import listed
from btscore.views.answers import rival_of
from btscore.views.format import change

_NAMES = 40  # characters


def bottom_line(comparison: Comparison) -> str:
    everyone = comparison._evaluations
    sound = [item for item in everyone if not item.withheld]
    praised = [item for item in sound if item.praised]
    rival, alone = rival_of(everyone), len(everyone) == 1
    if praised:
        best = max(praised, key=lambda x: (x.holding.verdict == Outcome.BETTER, len(_merits(x))))
        sentences = [_praise(best)]
        if others := [item.name for item in praised if item is not best]:
            sentences.append(f"A test was also passed by {listed(others, _NAMES)}.")
    elif not sound:
        sentences = [f"No verdict: {'this result is' if alone else 'these results are'} in doubt."]
    elif all(item.holding.verdict == Outcome.WIPED_OUT for item in sound):
        sentences = [f"No edge: {'the' if len(sound) == 1 else 'every'} account was wiped out."]
    elif all(item.holding.verdict in (Outcome.TOO_FEW, Outcome.NO_POSITION) for item in sound):
        sentences = ["No verdict: there are too few bets to tell skill from luck."]
    elif len(sound) == 1:
        sentences = [f"No edge found: {sound[0].name} shows no skill, and {_beside(sound[0])}."]
    else:
        nobody = "neither strategy" if len(sound) == 2 else f"none of {len(sound):,} strategies"
        sentences = [
            f"No edge found: {nobody}{' tested' * (len(sound) < len(everyone))} shows skill, or "
            f"beats {rival} by more than luck explains."
        ]
    if sound and len(sound) < len(everyone):
        doubted = [item.name for item in everyone if item.withheld]
        sentences.append(f"In doubt, with no verdict: {listed(doubted, _NAMES)}.")
    return " ".join([*sentences, _result(everyone[0])] if alone and sound else sentences).strip()


def _merits(item: Evaluation) -> list[str]:
    merits = {
        "timing skill": item.skill.verdict == Outcome.FOUND,
        "skill in picking instruments": item.selection.verdict == Outcome.FOUND,
        "probabilities that beat the base rate": item.probabilities.verdict == Outcome.INFORMATIVE,
    }
    return [merit for merit, shown in merits.items() if shown]


def _praise(item: Evaluation) -> str:
    merits = listed(_merits(item))
    if item.holding.verdict != Outcome.BETTER:
        return f"{item.name} shows {merits}, but {_beside(item)}."
    shows = f"shows {merits}" if merits else "no skill was found behind that"
    return f"{item.name} {_beside(item)}, {'and' if merits else 'though'} {shows}."


def _beside(item: Evaluation) -> str:
    rival = item.holding.against or "holding"
    return {
        Outcome.BETTER: f"beat {rival} for its risk after costs",
        Outcome.WORSE: f"did worse than {rival} for its risk after costs",
        Outcome.SAME: f"amounts to {rival}",
        Outcome.NOT_SHOWN: f"did not beat {rival} by more than luck explains",
        Outcome.WIPED_OUT: "its account was wiped out",
        Outcome.NO_POSITION: "took no position",
    }.get(item.holding.verdict, f"could not be tested against {rival}")


def _result(item: Evaluation) -> str:
    total, held = item.report.performance["total_return"], item.holding
    if total is None or held.total_return is None:
        return ""
    own = change(total)
    if held.against == CASH and held.total_return:  # the broker pays no interest
        own += f", or {change(item.report.return_with_interest)} with interest on idle cash"
    own += " (in doubt)" * bool(item.report.doubts)
    return f"It returned {own}, against {change(held.total_return)} for {held.against}."
