"""Where each strategy stands on the three questions, once corrected for how many were compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from btscore.bets.views import VIEWS
from btscore.reports.holding import check_holding, check_sharpe
from btscore.reports.intervals import scores_with_intervals
from btscore.reports.probabilities import check_probabilities
from btscore.reports.report import Report
from btscore.stats.multiple_testing import corrected
from btscore.stats.timing import FEW_BETS, LEVEL, TOO_FEW
from btscore.views.notes import counted_apart

Finding = dict[str, Any]  # a `verdict`, and the evidence for it


@dataclass(frozen=True, eq=False)
class Evaluation:
    name: str
    report: Report
    skill: Finding
    probabilities: Finding
    holding: Finding

    @property
    def withheld(self) -> bool:
        """Whether a verdict fell to a doubt. Such a strategy is ranked as best nowhere."""
        return any(x["withheld"] for x in (self.skill, self.probabilities, self.holding))

    @property
    def praised(self) -> bool:
        verdicts = {x["verdict"] for x in (self.skill, self.probabilities, self.holding)}
        return not verdicts.isdisjoint(("found", "informative", "better"))

    @property
    def label(self) -> str:
        return self.name + " (in doubt)" * bool(self.report.doubts)

    @cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        return {view: scores_with_intervals(self.report, view) for view in VIEWS}

    @cached_property
    def sharpe(self) -> dict[str, Any]:
        return check_sharpe(self.report)

    def to_dict(self) -> dict[str, Any]:
        own = ("scores", "sharpe", "skill", "probabilities", "holding")
        kept = ("parameters", "costs", "data", "performance", "doubts", "notes", "next_call")
        return {
            "name": self.name,
            **{key: getattr(self.report, key) for key in kept},
            **{key: getattr(self, key) for key in own},
            "return_with_interest": self.report.return_with_interest,
            "counted_apart": list(counted_apart(self.report)),
        }


def tries_of(reports: Sequence[Report]) -> int:
    """How many tries the verdicts on these reports must allow for."""
    return max(sum(report.searched for report in reports), *(report.tries for report in reports))


def evaluations(named: dict[str, Report]) -> list[Evaluation]:
    reports, tries = list(named.values()), tries_of(list(named.values()))
    skills = _correct([report.skill for report in reports], tries, "p_value")
    stated = [_despite_doubts(report, check_probabilities) for report in reports]
    stated = _correct(stated, tries, "p_better")
    stated = _correct(stated, 0, "p_worse", "p_overconfident", "p_underconfident")
    held = [_despite_doubts(report, check_holding) for report in reports]
    held = _correct(_correct(held, tries, "p_better"), 0, "p_worse")
    for report, skill, probabilities, holding in zip(reports, skills, stated, held, strict=True):
        skill["verdict"] = _skill_verdict(skill)
        skill["found"] = skill["found"] and skill["verdict"] == "found"
        probabilities["verdict"] = _probability_verdict(probabilities)
        holding["verdict"] = _holding_verdict(holding, report)
    return list(map(Evaluation, named, reports, skills, stated, held))


def _despite_doubts(report: Report, check: Callable[[Report], Finding | None]) -> Finding:
    """The evidence from `check`, with a `p_better` that stands in every reading, or a `reason`."""
    if (finding := check(report)) is None:
        return {"withheld": False, "reason": None}
    p_better, reason = report.despite_doubts(
        lambda other: (check(other) or {}).get("p_better"), finding["p_better"], LEVEL / 2
    )
    return finding | {"p_better": p_better, "withheld": bool(reason), "reason": reason}


def _correct(evidence: Sequence[Finding], tries: int, *keys: str) -> list[Finding]:
    """Copies, with `KEY_corrected` beside each of those p-values."""
    findings = [dict(item) for item in evidence]
    for key in keys:
        for item, p in zip(findings, corrected([x.get(key) for x in findings], tries), strict=True):
            item.setdefault(key, None)
            item[f"{key}_corrected"] = p
    return findings


def _shown(finding: Finding, key: str) -> bool:
    """Either direction is reported, so each gets half the level, as in the 95% intervals."""
    p_value = finding[f"{key}_corrected"]
    return p_value is not None and p_value < LEVEL / 2


def _skill_verdict(skill: Finding) -> str:
    if skill["reason"]:
        return TOO_FEW if skill["reason"] == TOO_FEW else "not tested"
    return "found" if skill["p_value_corrected"] < LEVEL else "not found"


def _probability_verdict(finding: Finding) -> str:
    if "count" not in finding:
        return "none to score"
    if finding["withheld"]:
        return "not tested"
    if finding["count"] < FEW_BETS or finding["p_better"] is None:
        return TOO_FEW
    if _shown(finding, "p_overconfident"):
        return "overconfident"
    if _shown(finding, "p_underconfident"):
        return "underconfident"
    if _shown(finding, "p_worse"):
        return "worse than the base rate"
    return "informative" if _shown(finding, "p_better") else "not shown"


def _holding_verdict(finding: Finding, report: Report) -> str:
    if report.curve.wiped_out:
        return "wiped out"
    if not report.scores["bar"]["count"]:
        return "no position"
    if finding["withheld"]:
        return "not tested"
    if len(report.tables["bar"]) < FEW_BETS:
        return TOO_FEW
    if "difference" not in finding:
        return "not tested"
    if finding["p_better"] is None:
        return TOO_FEW
    if finding["same"]:
        return "same"
    if _shown(finding, "p_better"):
        return "better"
    return "worse" if _shown(finding, "p_worse") else "not shown"
