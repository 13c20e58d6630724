"""The answers in plain words. None may claim more than its test shows."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from btscore.reports.comparison import Comparison
from btscore.reports.evidence import Outcome, SkillEvidence
from btscore.reports.pairwise import RankReversal
from btscore.reports.verdicts import FAVOURABLE, Evaluation
from btscore.stats.selection import FEWEST_FEEDS
from btscore.stats.timing import FEW_BETS, LEVEL, TOO_FEW
from btscore.text import counted, listed
from btscore.views.format import (
    change,
    ends,
    loss,
    negated,
    p_equals,
    percent,
    ratio,
    score_name,
    score_title,
    with_margin,
)

_MOST_DETAILED = 5  # beyond this many strategies, those with one verdict share a line
_HEADLINE = 30  # characters of names in an answer
_WITHHELD = "Not tested: the result is in doubt."
_FAULTS = (Outcome.OVERCONFIDENT, Outcome.UNDERCONFIDENT, Outcome.BELOW_BASE_RATE)
_UNTESTED = (Outcome.NOT_TESTED, Outcome.TOO_FEW, Outcome.NO_POSITION, Outcome.SAME)
_PROBABILITIES = {
    **{fault: fault.value for fault in _FAULTS},
    Outcome.NOT_TESTED: "not tested, as {}",
    Outcome.INFORMATIVE: "better than the base rate, with no sign of overconfidence",
    Outcome.NOT_SHOWN: "no evidence that it beats the base rate",
    Outcome.TOO_FEW: TOO_FEW,
}
_HOLDING = {
    Outcome.BETTER: "better than luck explains",
    Outcome.WORSE: "worse than luck explains",
    Outcome.NOT_SHOWN: "it could be luck",
    Outcome.SAME: "amounts to holding",
    Outcome.WIPED_OUT: "the account was wiped out",
    Outcome.NO_POSITION: "no position was taken",
    Outcome.NOT_TESTED: "not tested, as it has no Sharpe ratio, or holding has no return",
    Outcome.TOO_FEW: TOO_FEW,
}


@dataclass(frozen=True)
class Verdict:
    question: str
    answer: str
    details: list[str]
    gist: str | None = None  # one sentence, for where the details have no room


def rival_of(everyone: Sequence[Evaluation]) -> str:
    rivals = {item.holding.against for item in everyone if item.holding.against}
    return rivals.pop() if len(rivals) == 1 else "holding"


def verdicts(comparison: Comparison) -> list[Verdict]:
    everyone = list(dict.fromkeys([*comparison._shown, *comparison._evaluations]))
    found = [_skill(everyone, comparison), _probabilities(everyone), _holding(everyone)]
    if choosers := [item for item in everyone if item.selection.feeds >= FEWEST_FEEDS]:
        found.append(_selection(choosers))
    return [*found, _best(comparison)] if len(everyone) > 1 else found


def what_could_be_seen(skill: SkillEvidence) -> str:
    """What a test that found no skill rules out, and what it would have found."""
    if skill.detectable_edge is None:
        return ""
    most = skill.edge_at_most or 0.0
    bound = f"adds at most {change(most)}" if most >= 0 else f"costs at least {percent(-most)}"
    return (
        f". Timing {bound} a year; this run would usually show an edge of "
        f"{percent(skill.detectable_edge)} or more"
    )


def _skill(everyone: Sequence[Evaluation], comparison: Comparison) -> Verdict:
    def line(evaluation: Evaluation) -> str:
        skill = evaluation.skill
        if skill.verdict == Outcome.NOT_TESTED:
            return f"not tested, as {skill.reason}"
        if skill.verdict == Outcome.NOT_FOUND and (skill.p_value or 0) < LEVEL:
            return f"would pass alone, but not as one of {comparison.tries:,} tries"
        if skill.verdict == Outcome.NOT_FOUND and len(everyone) <= _MOST_DETAILED:
            return f"not found{what_could_be_seen(skill)}"
        if not skill.reason and len(everyone) <= _MOST_DETAILED:
            return f"{skill.verdict} ({p_equals(skill.p_value_corrected)})"
        return skill.verdict

    named = _by_verdict(everyone, "skill")
    details = _lines(everyone, line)
    if found := named[Outcome.FOUND]:
        answer = f"Found in {listed(found, _HEADLINE)}."
        if not all(item.report.checked for item in everyone if item.name in found):
            details.append("Not checked for look-ahead. For a strategy, btscore check does that.")
    elif named[Outcome.NOT_FOUND]:
        answer = "None found."
    elif any(item.skill.withheld for item in everyone):
        answer = _WITHHELD
    else:
        answer = "Too few to tell." if named[Outcome.TOO_FEW] else "Nothing to test."
    if elsewhere := comparison._skilful_on_own_span:
        answer = answer if found else "Not on the common dates."
        details.append(f"Found only on its own, longer span: {listed(elsewhere, _HEADLINE)}.")
    gist = _gist(everyone, "skill", line, details[len(_lines(everyone, line)) :])
    return Verdict("Is there timing skill, before costs?", answer, details, gist)


def _selection(choosers: Sequence[Evaluation]) -> Verdict:
    def line(evaluation: Evaluation) -> str:
        picks = evaluation.selection
        if picks.verdict == Outcome.NOT_TESTED:
            return f"not tested, as {picks.reason}"
        if picks.reason or len(choosers) > _MOST_DETAILED:
            return picks.verdict
        return f"{picks.verdict}; its picks among {picks.feeds} added {change(picks.edge)} a year"

    named, details = _by_verdict(choosers, "selection"), _lines(choosers, line)
    answer = "None found." if named[Outcome.NOT_FOUND] else "Not tested."
    if found := named[Outcome.FOUND]:
        answer = f"Found in {listed(found, _HEADLINE)}."
        details.append("The test cannot tell if the feeds or picks were chosen with hindsight.")
    gist = _gist(choosers, "selection", line, details[-1:] * bool(found), alone=False)
    return Verdict("Is there skill in picking instruments, before costs?", answer, details, gist)


def _probabilities(everyone: Sequence[Evaluation]) -> Verdict:
    def line(evaluation: Evaluation, brief: bool = False) -> str:
        finding = evaluation.probabilities
        text = _PROBABILITIES[finding.verdict]
        if finding.withheld:
            return text.format(finding.reason)
        if finding.verdict == Outcome.TOO_FEW and finding.count >= FEW_BETS:
            return f"{text}, as the bets overlap or bunch together"
        if len(stating) > _MOST_DETAILED or finding.verdict == Outcome.TOO_FEW:
            return text
        if (bold := finding.boldest) and not (brief and finding.verdict != Outcome.OVERCONFIDENT):
            rate = bold.hit_rate
            text += (
                f". Its {counted(bold.count, finding.view)} above {bold.above:.0%} were "
                f"right {rate.value:.0%} of the time ({ends(rate, '{:.0%}'.format)})"
            )
            text += ": wrong more often than not" * ((rate.value or 0) < 0.5)
        excess = finding.log_loss_minus_base_rate
        if (brief and bold and finding.verdict == Outcome.OVERCONFIDENT) or excess.value is None:
            return text
        gain = negated(excess)
        return f"{text}. Negative log loss minus the base rate's: {with_margin(gain, loss)}"

    named = _by_verdict(everyone, "probabilities")
    stating = [item for item in everyone if item.probabilities.verdict != Outcome.NONE_STATED]
    faulty = sum(len(named[verdict]) for verdict in _FAULTS)
    if named[Outcome.INFORMATIVE]:
        answer = f"Those of {listed(named[Outcome.INFORMATIVE], _HEADLINE)} beat the base rate."
    elif not stating:
        answer = "There are none to score."
    elif len(named[Outcome.NOT_TESTED]) == len(stating):
        answer = _WITHHELD
    elif len(named[Outcome.TOO_FEW]) == len(stating):
        answer = "Too few to tell."
    elif faulty + len(named[Outcome.TOO_FEW]) == len(stating):
        answer = "Not as stated."
    else:
        answer = "No evidence of an edge in them."
    return Verdict(
        "Can the probabilities be trusted?",
        answer,
        _lines(stating, line),
        _gist(stating, "probabilities", partial(line, brief=True), alone=len(everyone) == 1),
    )


def _holding(everyone: Sequence[Evaluation]) -> Verdict:
    def line(evaluation: Evaluation) -> str:
        finding = evaluation.holding
        text = _HOLDING[verdict := finding.verdict]
        if verdict == Outcome.NOT_TESTED and finding.withheld:
            return f"not tested, as {finding.reason}"
        if verdict not in (Outcome.BETTER, Outcome.WORSE, Outcome.NOT_SHOWN):
            return text
        held = finding.sharpe.value
        if verdict == Outcome.NOT_SHOWN and (held or 0) < 0:
            text = "no evidence of beating both holding and cash"
        elif verdict == Outcome.NOT_SHOWN and (finding.p_better or 0) < LEVEL / 2:
            text = "it would pass alone, but could be luck among so many tries"
        if len(everyone) > _MOST_DETAILED:
            return text
        against = "" if finding.against == "holding" else f" for {finding.against}"
        if finding.alpha is not None:
            text += f". Alpha {change(finding.alpha)} a year, beta {ratio(finding.beta)}"
        sharpe = ratio(evaluation.sharpe.value) + " (in doubt)" * bool(evaluation.report.doubts)
        gap = with_margin(finding.difference, ratio)
        return f"Sharpe {sharpe} against {ratio(held)}{against}, a gap of {gap}: {text}"

    named = _by_verdict(everyone, "holding")
    if named[Outcome.BETTER]:
        answer = f"Yes, for its risk: {listed(named[Outcome.BETTER], _HEADLINE)}."
    elif named[Outcome.NOT_SHOWN]:
        answer = "No evidence of it."
    elif named[Outcome.TOO_FEW] or named[Outcome.NOT_TESTED]:
        answer = "Too few to tell." if named[Outcome.TOO_FEW] else "Not tested."
    else:
        answer = "Nothing to test." if len(named[Outcome.NO_POSITION]) == len(everyone) else "No."
    subject = "any" if len(everyone) > 1 else "it"
    question = f"Is {subject} better than {rival_of(everyone)}, after costs?"
    return Verdict(question, answer, _lines(everyone, line), _gist(everyone, "holding", line))


def _best(comparison: Comparison) -> Verdict:
    p_best = comparison._p_best
    kept = sorted((name for name in p_best if p_best[name] >= LEVEL), key=lambda x: -p_best[x])
    beaten = [name for name in p_best if p_best[name] < LEVEL]
    details, doubted = [], [item.name for item in comparison._evaluations if item.withheld]
    if not comparison._paired:
        answer = "Not tested: they have no dates in common."
    elif comparison._withheld_best:
        answer = _WITHHELD
        details.append("{} leads only as it was filled: {}.".format(*comparison._withheld_best))
    elif not p_best:
        answer = _WITHHELD if doubted else "Too few to tell."
    elif len(kept) == 1:
        answer = f"{kept[0]} has the best Sharpe ratio of the {len(p_best):,} tested."
    else:
        answer = "No clear winner."
        anyone = "Either" if len(kept) == 2 else f"Any of the {len(kept):,}"
        who = anyone if len(kept) == len(comparison.reports) else listed(kept)
        details.append(f"{who} could have the best Sharpe ratio (95% confidence set).")
    if beaten:
        details.append(f"Ruled out: {listed(beaten)}.")
    if doubted:
        details.append(f"Left out, as in doubt: {listed(doubted)}.")
    if p_best and (absent := [x for x in comparison.reports if x not in {*p_best, *doubted}]):
        details.append(f"Left out, with too few bets or no Sharpe ratio: {listed(absent)}.")
    gist = f"Ruled out: {listed(beaten, _HEADLINE)}." if beaten else ""
    if comparison._withheld_best:
        gist = f"{comparison._withheld_best[0]} leads only as it was filled."
    details += map(reversal_sentence, comparison._rank_reversals[:1])
    return Verdict("Is one better than the others?", answer, details, gist)


def reversal_sentence(reversal: RankReversal) -> str:
    (first, second), view = reversal.names, reversal.view
    plain, weighted = (" to ".join(map(percent, x)) for x in (reversal.accuracy, reversal.weighted))
    return (
        f"{score_title('accuracy', view)} per {view} ranks {first} above {second}, {plain}; "
        f"{score_name(reversal.score)} ranks it below, {weighted}."
    )


def _by_verdict(everyone: Sequence[Evaluation], question: str) -> dict[Outcome, list[str]]:
    named = defaultdict(list)
    for evaluation in everyone:
        named[getattr(evaluation, question).verdict].append(evaluation.name)
    return named


def _gist(
    everyone: Sequence[Evaluation],
    question: str,
    line: Callable[[Evaluation], str],
    caveats: Sequence[str] = (),
    *,
    alone: bool | None = None,
) -> str:
    """The line of the strategy that most needs one: praised, faulty, or else the best tested."""

    def notability(item: Evaluation) -> tuple[bool, bool, bool, bool, float]:
        found, sharpe = getattr(item, question), item.report.performance["sharpe"]
        is_tested = found.verdict not in _UNTESTED
        ranks = found.verdict in FAVOURABLE, found.verdict in _FAULTS, is_tested, found.withheld
        return *ranks, -math.inf if sharpe is None else sharpe

    if not everyone:
        return ""
    alone = len(everyone) == 1 if alone is None else alone
    item = max(everyone, key=notability)
    finding = getattr(item, question)
    text = "withheld for the doubt above" if finding.withheld else line(item)
    if finding.verdict == Outcome.TOO_FEW or text == Outcome.NOT_FOUND:
        return ""  # the answer has said it
    if alone and question == "skill":
        if finding.withheld:
            return ""
        text = text.removeprefix("not tested, as ")
    text = re.sub(r"^(not )?found[.;] (.)", lambda match: match[2].lower(), text)
    text = text.replace("found (p", "luck seldom does as well (p")
    named = f"{text[0].upper()}{text[1:]}." if alone else f"{item.name}: {text}."
    return " ".join([named, *caveats])


def _lines(everyone: Sequence[Evaluation], line: Callable[[Evaluation], str]) -> list[str]:
    """One line for all the strategies of which the same is said."""
    named = defaultdict(list)
    for evaluation in everyone:
        named[line(evaluation)].append(evaluation.name)
    if len(named) == 1 and len(everyone) > _MOST_DETAILED:
        return [f"All {len(everyone):,}: {text}." for text in named]
    return [f"{listed(names)}: {text}." for text, names in named.items()]
