"""The document of a sweep, and its table as CSV."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from btscore.bets.bet_tables import VIEWS
from btscore.reports.comparison import Comparison
from btscore.reports.verdicts import Evaluation
from btscore.search.folds import MOST_FOLDS
from btscore.search.result import Sweep
from btscore.stats.timing import FEW_BETS, LEVEL
from btscore.text import NoteKind, counted, listed, spreadsheet_cell
from btscore.views import history, search_charts, search_tables, tables
from btscore.views.answers import bottom_line, verdicts, what_could_be_seen
from btscore.views.document import Block, Cell, Document, Medium, Section, Table, Verdict
from btscore.views.figures import with_styles
from btscore.views.format import capital, confidence, p_equals
from btscore.views.gains import gains_sentence, gains_table
from btscore.views.notes import assumptions, doubt_sentences
from btscore.views.search_tables import rank_format, rank_name

_ERRORS_SHOWN, _FOLDS_SHOWN = 3, 20
_BEST_ON_SCREEN, _BEST_ON_PAGE = 5, 15
_GAINS = (
    "Gains are over the base rate, from all of each instrument's history. What the sweep varied "
    "is left at its default, so that no model is picked for its result."
)
_SLIGHT = 0.01  # of the spread between settings, under which a parameter hardly matters


def csv(sweep: Sweep) -> bytes:
    """The whole table."""
    texts = sweep.table.select_dtypes(exclude=["number", "bool"])
    cells = texts.map(lambda x: spreadsheet_cell(x) if isinstance(x, str) else x)
    table = sweep.table.assign(**cells).rename(columns=spreadsheet_cell)
    return table.to_csv(index_label="number").encode()


def document(sweep: Sweep, medium: Medium, width: int) -> Document:
    text, on_page = _SweepText(sweep), medium == Medium.PAGE
    best, folds = (_BEST_ON_PAGE, MOST_FOLDS) if on_page else (_BEST_ON_SCREEN, _FOLDS_SHOWN)
    body: list[Block] = [search_tables.folds_table(sweep, folds, width)] if text.walked else []
    body.append(search_tables.best_table(sweep, best, width))
    choices = search_tables.choices_table(sweep)
    if on_page:
        charts = (search_charts.heat_maps, search_charts.earlier_and_later)
        drawn = [chart(sweep) for chart in charts if sweep._job.grid.varied]
        scores = [tables.score_table(text.side_by_side, view) for view in VIEWS[::-1]]
        body += [
            history.equity_chart(with_styles(text.side_by_side)),
            Section("Across the grid", [*drawn, choices]),
            Section("Which features predict?", [gains_table(text.gains, _GAINS, "horizons")]),
            Section("The scores", scores),
        ]
    return Document(
        f"{counted(sweep._job.grid.size, 'setting')} of {sweep._job.spec.name}",
        text.bottom_line(),
        [*text.doubts(), text.summary(medium, width)],
        list(text.verdicts()),
        body if on_page else [*body, choices],
        list(text.assumptions()),
    )


class _SweepText:
    """The sentences on a sweep. The winner and the walk-forward are judged apart."""

    def __init__(self, sweep: Sweep) -> None:
        self.sweep, walked = sweep, sweep.out_of_sample
        self.winner = Comparison([replace(sweep.report, name=f"setting {sweep._best}")])
        self.walked = Comparison([replace(walked, name="the walk-forward")]) if walked else None
        self.gains = sweep.feature_importance.to_dict("records")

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
        if size > 1:
            sentences.append(f"It was picked from {size:,} with hindsight, so expect less of it.")
        if (other := self.sweep.luck["skill_found_elsewhere"]) is not None:
            sentences.append(f"Setting {other}, which ranks lower, does show timing skill.")
        return " ".join(sentences)

    def doubts(self) -> list[str]:
        found = [x for part in (self.winner, self.walked) if part for x in doubt_sentences(part)]
        return list(dict.fromkeys([*found, *(f"In doubt: {x}." for x in self.sweep._leaks)]))

    def summary(self, medium: Medium, width: int) -> Table:
        """The first table, saying why the winner's figures differ from those further down."""
        table = tables.summary_table(self.side_by_side, medium, width)
        if (walked := self.sweep.out_of_sample) is None:
            return table
        dates = (
            f"These start on {walked.data['start']}, with the walk-forward. Below, the figures of "
            f"setting {self.sweep._best} are for all dates."
        )
        return replace(table, notes=[dates, *table.notes])

    def verdicts(self) -> Iterator[Verdict]:
        sweep = self.sweep
        if self.walked is not None:
            for verdict in _verdicts_on(self.walked):
                question = verdict.question[0].lower() + verdict.question[1:]
                yield replace(verdict, question=f"Walking forward, {question}")
        yield self._best()
        yield self._skill()
        yield from _verdicts_on(self.winner)[1:]
        if len(sweep._job.grid.varied) > 1 and not sweep._leaks:
            yield self._parameters()
        if self.gains:
            named = dict.fromkeys(row["feature"] for row in self.gains if row["predicts"])
            answer = f"{listed(named, 30)}." if named else "None."
            yield Verdict("Which features predict?", answer, [gains_sentence(self.gains)])

    def _best(self) -> Verdict:
        sweep, grid = self.sweep, self.sweep._job.grid
        question = f"Which of {counted(grid.size, 'setting')} is best by {rank_name(sweep)}?"
        if sweep._leaks or self.winner._shown[0].withheld:
            leader = f"Number {sweep._best} leads only as it was run: {grid.describe(sweep._best)}."
            return Verdict(question, "None: the results are in doubt.", [leader])
        score = Cell(sweep._ranked_by()[sweep._best], rank_format(sweep), bool(sweep.report.doubts))
        return Verdict(
            question, f"Number {sweep._best}, with {score}.", [grid.describe(sweep._best)]
        )

    def _skill(self) -> Verdict:
        sweep, luck, report = self.sweep, self.sweep.luck, self.sweep.report
        answer = "Yes, more than the search explains." if luck["skill_found"] else "None found."
        if luck["skill_p_value"] is None:
            answer = "Not tested."
            details = [f"Its timing was not tested: {report.skill['reason']}."]
        elif (alone := luck["skill_p_value_before_search"]) >= LEVEL:
            seen = what_could_be_seen(self.winner._shown[0].skill)
            details = ["None would be found had it been the only try."]
            details[0] += f" {capital(seen)}." if seen else ""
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
        if others:
            details.append(f"Hardly at all: {listed(others)}.")
        return Verdict(question, ", then ".join(mattering.index[:3]) + ".", details)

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
            earlier = f", beside {walked.tries - 1:,} earlier" if walked.tries > 1 else ""
            yield (
                f"Walk-forward: from {walked.data['start']}, every {job.walk.test} it switches to "
                f"the best setting of {window}, at the next open and after costs. It counts as one "
                f"try{earlier}."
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


def _verdicts_on(comparison: Comparison) -> list[Verdict]:
    """A comparison's verdicts, less that on probabilities where none were stated."""
    skill, probabilities, *rest = verdicts(comparison, named=False)
    return [skill, probabilities, *rest] if probabilities.details else [skill, *rest]
