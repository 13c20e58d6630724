"""Each strategy's verdicts, once its evidence has met its doubts and the number of tries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from btscore.bets.bet_tables import VIEWS
from btscore.reports.evidence import (
    Evidence,
    HoldingEvidence,
    OneSidedEvidence,
    Outcome,
    ProbabilityEvidence,
    ScoreInterval,
    SharpeInterval,
    TwoSidedEvidence,
    holding_evidence,
    probability_evidence,
    score_intervals,
    sharpe_interval,
)
from btscore.reports.report import Report
from btscore.stats.multiple_testing import corrected, folded_terms, luck_maxima, max_statistic
from btscore.stats.selection import selection_test
from btscore.stats.timing import FEW_BETS, LEVEL, TOO_FEW

FAVOURABLE = (Outcome.FOUND, Outcome.INFORMATIVE, Outcome.BETTER)
AnyEvidence = TypeVar("AnyEvidence", bound=Evidence)
OneSided = TypeVar("OneSided", bound=OneSidedEvidence)
TwoSided = TypeVar("TwoSided", bound=TwoSidedEvidence)


@dataclass(frozen=True)
class SkillEvidence(OneSidedEvidence):
    """`Report.skill`, with its p-value corrected."""

    detectable_edge: float | None = None
    edge_at_most: float | None = None


@dataclass(frozen=True)
class SelectionEvidence(OneSidedEvidence):
    """Whether it picked well among `feeds`. `edge` is a yearly return on the account."""

    edge: float | None = None
    feeds: int = 0


@dataclass(frozen=True, eq=False)
class Evaluation:
    """One strategy in a comparison."""

    name: str
    report: Report
    skill: SkillEvidence
    probabilities: ProbabilityEvidence
    holding: HoldingEvidence
    selection: SelectionEvidence

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        return self.skill, self.probabilities, self.holding, self.selection

    @property
    def withheld(self) -> bool:
        """Whether a verdict fell to a doubt. Such a strategy is ranked as best nowhere."""
        return any(item.withheld for item in self.evidence)

    @property
    def praised(self) -> bool:
        return any(item.verdict in FAVOURABLE for item in self.evidence)

    @cached_property
    def scores(self) -> dict[str, dict[str, ScoreInterval]]:
        return {view: score_intervals(self.report, view) for view in VIEWS}

    @cached_property
    def sharpe(self) -> SharpeInterval:
        return sharpe_interval(self.report)


def tries_of(reports: Sequence[Report]) -> int:
    """How many tries the verdicts on these reports must allow for."""
    return max(sum(report.searched for report in reports), *(report.tries for report in reports))


def evaluate(named: dict[str, Report]) -> list[Evaluation]:
    reports = list(named.values())
    tries = tries_of(reports)
    skills = _skills(reports, tries)
    stated = [_despite_doubts(report, probability_evidence) for report in reports]
    stated = _correct(stated, p_better=tries, p_worse=0, p_overconfident=0, p_underconfident=0)
    held = [_despite_doubts(report, holding_evidence) for report in reports]
    held = _correct(held, p_better=tries, p_worse=0)
    picks = _correct(list(map(_selection_evidence, reports)), p_value=tries)
    return [
        Evaluation(
            name,
            report,
            _judged_skill(skill),
            replace(probabilities, verdict=_probability_verdict(probabilities)),
            replace(holding, verdict=_holding_verdict(holding, report)),
            _judged_skill(selection),
        )
        for (name, report), skill, probabilities, holding, selection in zip(
            named.items(), skills, stated, held, picks, strict=True
        )
    ]


def _skills(reports: Sequence[Report], tries: int) -> list[SkillEvidence]:
    """Corrected by the max statistic, or by Holm's method where 1,000 draws are too coarse."""
    skills = _correct([SkillEvidence(**report.skill) for report in reports], p_value=tries)
    if tries == 1:
        return skills
    tested = [report for report in reports if not report.search_maxima and report._timing.z]
    own = luck_maxima([folded_terms(report.record.time, report._timing.terms) for report in tested])
    searches = [report for report in reports if report.search_maxima]
    maxima = np.vstack([own, *(report.search_maxima for report in searches)]).max(axis=0)
    others = tries - len(reports) - sum(report.searched - 1 for report in searches)

    def sharpened(skill: SkillEvidence) -> SkillEvidence:
        if skill.p_value is None or skill.p_value_corrected is None:
            return skill
        p_value = min(skill.p_value_corrected, max_statistic(skill.p_value, maxima, others))
        return replace(skill, p_value_corrected=p_value)

    return list(map(sharpened, skills))


def _selection_evidence(report: Report) -> SelectionEvidence:
    test = selection_test(report.record)
    if test.reason:
        verdict = Outcome.TOO_FEW if test.reason == TOO_FEW else Outcome.NOT_TESTED
        return SelectionEvidence(verdict, reason=test.reason, feeds=test.feeds)
    p_value, reason = report.despite_doubts(
        lambda other: selection_test(other.record).p_value, test.p_value, LEVEL
    )
    if reason:
        return SelectionEvidence(withheld=True, reason=reason, feeds=test.feeds)
    return SelectionEvidence(p_value=p_value, z=test.z, edge=test.edge, feeds=test.feeds)


def _despite_doubts(report: Report, test: Callable[[Report], TwoSided]) -> TwoSided:
    """The evidence from `test`, with a `p_better` that stands in every reading, or a `reason`."""
    evidence = test(report)
    p_better, reason = report.despite_doubts(
        lambda other: test(other).p_better, evidence.p_better, LEVEL / 2
    )
    return replace(evidence, p_better=p_better, withheld=bool(reason), reason=reason)


def _correct(evidence: list[AnyEvidence], **tries: int) -> list[AnyEvidence]:
    """With `NAME_corrected` set for each p-value named, allowing for at least so many tries."""
    for name, count in tries.items():
        p_values = corrected([getattr(item, name) for item in evidence], count)
        pairs = zip(evidence, p_values, strict=True)
        evidence = [replace(item, **{f"{name}_corrected": p}) for item, p in pairs]  # type: ignore[arg-type]
    return evidence


def _shown(p_value: float | None) -> bool:
    """Either direction is reported, so each gets half the level, as in the 95% intervals."""
    return p_value is not None and p_value < LEVEL / 2


def _judged_skill(skill: OneSided) -> OneSided:
    if skill.reason or skill.p_value_corrected is None:
        return replace(skill, verdict=Outcome(skill.verdict))
    found = skill.p_value_corrected < LEVEL
    return replace(skill, found=found, verdict=Outcome.FOUND if found else Outcome.NOT_FOUND)


def _probability_verdict(evidence: ProbabilityEvidence) -> Outcome:
    cases = {
        Outcome.NONE_STATED: not evidence.count,
        Outcome.NOT_TESTED: evidence.withheld,
        Outcome.TOO_FEW: evidence.count < FEW_BETS or evidence.p_better is None,
        Outcome.OVERCONFIDENT: _shown(evidence.p_overconfident_corrected),
        Outcome.UNDERCONFIDENT: _shown(evidence.p_underconfident_corrected),
        Outcome.BELOW_BASE_RATE: _shown(evidence.p_worse_corrected),
        Outcome.INFORMATIVE: _shown(evidence.p_better_corrected),
    }
    return next((outcome for outcome, applies in cases.items() if applies), Outcome.NOT_SHOWN)


def _holding_verdict(evidence: HoldingEvidence, report: Report) -> Outcome:
    enough = len(report._tables["bar"]) >= FEW_BETS
    cases = {
        Outcome.WIPED_OUT: report._curve.wiped_out,
        Outcome.NO_POSITION: not report.scores["bar"]["count"],
        Outcome.NOT_TESTED: evidence.withheld or (enough and evidence.against is None),
        Outcome.TOO_FEW: not enough or evidence.p_better is None,
        Outcome.SAME: evidence.same,
        Outcome.BETTER: _shown(evidence.p_better_corrected),
        Outcome.WORSE: _shown(evidence.p_worse_corrected),
    }
    return next((outcome for outcome, applies in cases.items() if applies), Outcome.NOT_SHOWN)
