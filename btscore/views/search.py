"""A sweep for people: in the terminal, in a notebook and as a page."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from btscore.bets.bet_tables import VIEWS
from btscore.errors import InputError
from btscore.reports.comparison import Comparison
from btscore.reports.verdicts import Evaluation
from btscore.search.folds import MOST_FOLDS
from btscore.search.result import Sweep
from btscore.stats.timing import FEW_BETS, LEVEL
from btscore.text import NoteKind, counted, listed, spreadsheet_cell
from btscore.views import history, search_charts, search_tables, tables
from btscore.views.answers import Verdict, what_could_be_seen
from btscore.views.bottom_line import bottom_line
from btscore.views.figures import styled
from btscore.views.format import confidence, or_dash, p_equals
from btscore.views.html import Block, Section, render_fragment, render_page
from btscore.views.notes import assumptions, doubt_sentences
from btscore.views.search_tables import capital, rank_format, rank_name
from btscore.views.tables import Table
from btscore.views.terminal import WIDTH, Screen, with_key

_ERRORS_SHOWN, _FOLDS_SHOWN = 3, 20
_BEST_ON_SCREEN, _BEST_ON_PAGE, _PAGE_WIDTH = 5, 15, 160
_SLIGHT = 0.01  # of the spread between settings, under which a parameter hardly matters


def content(sweep: Sweep, suffix: str) -> bytes:
    """The whole table as .csv, or the page as .html."""
    if suffix == ".html":
        return page(sweep).encode()
    if suffix != ".csv":
        raise InputError(f"A sweep is saved as .html, .csv or .json, not as {suffix!r}.")
    texts = sweep.table.select_dtypes(exclude=["number", "bool"])
    cells = texts.map(lambda x: spreadsheet_cell(x) if isinstance(x, str) else x)
    table = sweep.table.assign(**cells).rename(columns=spreadsheet_cell)
    return table.to_csv(index_label="number").encode()


def screen(sweep: Sweep, width: int | None = WIDTH) -> Screen:
    story, lines = _Story(sweep), Screen(width)
    lines.say("", bold=story.bottom_line(), hang=0)
    for doubt in story.doubts():
        lines.say(doubt)
    lines.table(with_key(story.summary(tables.summary_table(story.side_by_side, lines.width))))
    lines.verdicts(list(story.verdicts()))
    for table in story.tables(_BEST_ON_SCREEN, _FOLDS_SHOWN, lines.width):
        lines.table(table)
    lines.paragraphs(list(story.assumptions()))
    return lines


def page(sweep: Sweep) -> str:
    story = _Story(sweep)
    grid: list[Block] = []
    if sweep._job.grid.varied:
        grid = [search_charts.heat_maps(sweep), search_charts.earlier_and_later(sweep)]
    *first, choices = story.tables(_BEST_ON_PAGE, MOST_FOLDS, _PAGE_WIDTH)
    scores = [tables.score_table(story.side_by_side, view) for view in VIEWS[::-1]]
    return render_page(
        f"{counted(sweep._job.grid.size, 'setting')} of {sweep._job.spec.name}",
        list(story.assumptions()),
        first,
        [history.equity_chart(styled(story.side_by_side))],
        verdicts=list(story.verdicts()),
        lead=story.lead(),
        sections=[
            Section("Across the grid", [*grid, choices]),
            Section("Which features predict?", [search_tables.features_table(sweep)]),
            Section("The scores", scores),
        ],
    )


def notebook_view(sweep: Sweep) -> str:
    story = _Story(sweep)
    shown = story.tables(_BEST_ON_SCREEN, _FOLDS_SHOWN, _PAGE_WIDTH)
    return render_fragment(
        list(story.assumptions()), shown, list(story.verdicts()), lead=story.lead()
    )


class _Story:
    """What is said of a sweep. The winner and the walk-forward are judged apart."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, walked = sweep, sweep.out_of_sample
        self.winner = Comparison([replace(sweep.report, name=f"setting {sweep._best}")])
        self.walked = Comparison([replace(walked, name="the walk-forward")]) if walked else None

    @cached_property
    def side_by_side(self) -> list[Evaluation]:
        """The winner, or the walk-forward and then the winner on the same dates."""
        if (walked := self.sweep.out_of_sample) is None or self.walked is None:
            return [
                replace(self.winner._shown[0], name=f"setting {self.sweep._best}, in hindsight")
            ]
        winner = self.sweep.report.between(walked.data["start"])
        [beside] = Comparison(
            [replace(winner, name=f"setting {self.sweep._best}, in hindsight")]
        )._shown
        return [replace(self.walked._shown[0], name="walk-forward"), beside]

    def bottom_line(self) -> str:
        if self.sweep._leaks:
            return "No verdict: these results are in doubt."
        if self.walked is not None:
            return capital(bottom_line(self.walked))
        size = self.sweep._job.grid.size
        sentences = [capital(bottom_line(self.winner))]
        sentences += [f"It was picked from {size:,} with hindsight, so expect less of it."] * (
            size > 1
        )
        if (other := self.sweep.luck["skill_found_elsewhere"]) is not None:
            sentences.append(f"Setting {other}, which ranks lower, does show timing skill.")
        return " ".join(sentences)

    def doubts(self) -> list[str]:
        found = [x for part in (self.winner, self.walked) if part for x in doubt_sentences(part)]
        return list(dict.fromkeys([*found, *(f"In doubt: {x}." for x in self.sweep._leaks)]))

    def lead(self) -> Section:
        summary = self.summary(tables.summary_table(self.side_by_side))
        return Section(self.bottom_line(), [*self.doubts(), summary])

    def summary(self, table: Table) -> Table:
        """The first table, saying why the winner's figures differ from those further down."""
        if (walked := self.sweep.out_of_sample) is None:
            return table
        dates = (
            f"These start on {walked.data['start']}, with the walk-forward. Below, the figures of "
            f"setting {self.sweep._best} are for all dates."
        )
        return replace(table, notes=[*table.notes, dates])

    def tables(self, best: int, folds: int, width: int) -> list[Table]:
        sweep = self.sweep
        walked = [search_tables.folds_table(sweep, folds, width)] if self.walked else []
        return [
            *walked,
            search_tables.best_table(sweep, best, width),
            search_tables.choices_table(sweep),
        ]

    def verdicts(self) -> Iterator[Verdict]:
        sweep = self.sweep
        if self.walked is not None:
            for verdict in _answered(self.walked):
                question = verdict.question[0].lower() + verdict.question[1:]
                yield replace(verdict, question=f"Walking forward, {question}")
        yield self._best()
        yield self._skill()
        yield from _answered(self.winner)[1:]
        if len(sweep._job.grid.varied) > 1 and not sweep._leaks:
            yield self._parameters()
        if len(sweep.feature_importance):
            yield self._features()

    def _best(self) -> Verdict:
        sweep, grid = self.sweep, self.sweep._job.grid
        question = f"Which of {counted(grid.size, 'setting')} is best by {rank_name(sweep)}?"
        if sweep._leaks or self.winner._shown[0].withheld:
            leader = f"Number {sweep._best} leads only as it was run: {grid.describe(sweep._best)}."
            return Verdict(question, "None: the results are in doubt.", [leader])
        score = or_dash(
            sweep._ranked_by()[sweep._best], rank_format(sweep), tables.doubt_mark(sweep.report)
        )
        return Verdict(
            question, f"Number {sweep._best}, with {score}.", [grid.describe(sweep._best)]
        )

    def _skill(self) -> Verdict:
        sweep, luck, report = self.sweep, self.sweep.luck, self.sweep.report
        answer = "Yes, more than the search explains." if luck["skill_found"] else "None found."
        if luck["skill_p_value"] is None:
            answer, details = (
                "Not tested.",
                [f"Its timing was not tested: {report.skill['reason']}."],
            )
        elif (alone := luck["skill_p_value_before_search"]) >= LEVEL:
            seen = what_could_be_seen(self.winner._shown[0].skill)
            details = [f"None would be found had it been the only try{seen}."]
        else:
            details = [
                f"Timing: {p_equals(luck['skill_p_value'])} after allowing for the best of "
                f"{report.tries:,} tries ({p_equals(alone)} had it been the only one)."
            ]
        if (other := luck["skill_found_elsewhere"]) is not None:
            details.append(
                f"Number {other} does show more timing skill than the search explains: "
                f"{sweep._job.grid.describe(other)}."
            )
        if (deflated := luck["deflated_sharpe"]) is not None:
            reading = (
                "Being long in a rising market can pass 95% too, so this is no sign of skill."
                if deflated >= 1 - LEVEL
                else "That is short of 95%, so its Sharpe ratio could be luck."
            )
            details.append(f"Deflated Sharpe ratio: {confidence(deflated)}. {reading}")
        if (overfitting := luck["overfitting_probability"]) is not None:
            details.append(
                f"Probability of overfitting: {overfitting:.0%}. That often, the best Sharpe ratio "
                "on half of the dates is below the median on the other half."
            )
        return Verdict("Does it have timing skill, before costs?", answer, details)

    def _parameters(self) -> Verdict:
        shares, question = self.sweep.parameter_importance, "Which parameters matter?"
        mattering, others = shares[shares >= _SLIGHT], list(shares.index[shares < _SLIGHT])
        if mattering.empty:
            return Verdict(question, "None does by itself.", [])
        parts = ", ".join(f"{key} {share:.0%}" for key, share in mattering.items())
        details = [
            f"Each one's share of the spread in {rank_name(self.sweep)} between settings, which "
            f"luck also makes: {parts}."
        ]
        details += [f"Hardly at all: {listed(others)}."] * bool(others)
        return Verdict(question, ", then ".join(mattering.index[:3]) + ".", details)

    def _features(self) -> Verdict:
        table, question = self.sweep.feature_importance, "Which features predict?"
        details = []
        for (name, horizon), rows in table[table["predicts"]].groupby(["instrument", "horizon"]):
            whole = set(rows["feature"][rows["span"] == "whole"])
            named = [
                x + " (only in the last five years)" * (x not in whole)
                for x in rows["feature"].unique()
            ]
            details.append(f"{name}, {counted(horizon, 'bar')} ahead: {listed(named, 200)}.")
        if details:
            return Verdict(
                question, listed(table["feature"][table["predicts"]].unique(), 30) + ".", details
            )
        count = counted(table["feature"].nunique(), "feature")
        reason = f"Of {count}, none beat the base rate by more than luck explains, at any horizon."
        return Verdict(question, "None.", [reason])

    def assumptions(self) -> Iterator[str]:
        sweep, job = self.sweep, self.sweep._job
        yield from assumptions(self.winner, doubts=False)
        if len(job.markets) > 1:
            yield f"Tried one by one: {listed(job.markets, 200)}. The data above is the winner's."
        if job.grid.size < job.grid.combinations:
            yield f"Tried {job.grid.size:,} of the grid's {job.grid.combinations:,} combinations."
        if (walked := sweep.out_of_sample) is not None and job.walk is not None:
            window = (
                f"all earlier dates ({job.walk.train} at least)"
                if job.walk.expanding
                else f"the last {job.walk.train}"
            )
            yield (
                f"Walk-forward: from {walked.data['start']}, every {job.walk.test} it switches to "
                f"the best setting of {window}, at the next open and after costs. It counts as one "
                "try" + f", beside {walked.tries - 1:,} earlier" * (walked.tries > 1) + "."
            )
            own = [x for x in walked.notes if getattr(x, "kind", NoteKind.RUN) == NoteKind.RUN]
            yield from (f"Walk-forward: {note}" for note in own)
        last, doubted = np.isnan(sweep._ranked_by()), sweep._rows["in_doubt"] == 1
        if count := doubted.sum():
            yield f"{counted(count, 'setting')} read later bars or had other doubts, and came last."
        if count := (last & ~doubted).sum() - len(sweep.errors):
            yield f"{counted(count, 'setting')} had no score from {FEW_BETS} bets, and came last."
        if sweep.resumed:
            yield f"{counted(sweep.resumed, 'setting')} resumed from an interrupted sweep."
        if sweep.errors:
            yield f"{counted(len(sweep.errors), 'setting')} failed. The table has every error."
            firsts = {error: number for number, error in reversed(sweep.errors.items())}
            for number in sorted(firsts.values())[:_ERRORS_SHOWN]:
                yield f"Failed: {job.grid.describe(number)}: {sweep.errors[number]}"


def _answered(comparison: Comparison) -> list[Verdict]:
    """A comparison's verdicts, less that on probabilities where none were stated."""
    skill, probabilities, *rest = comparison._verdicts
    [only] = comparison._shown
    return [
        replace(item, details=[_unnamed(text, only.name) for text in item.details])
        for item in (skill, *[probabilities] * bool(only.probabilities.count), *rest)
    ]


def _unnamed(detail: str, name: str) -> str:
    return capital(detail.removeprefix(f"{name}: ").removeprefix("not found. "))
