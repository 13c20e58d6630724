"""Open the reports in files and folders, and label them so that each leads to its file."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from btscore.errors import NoReportError, ReportError
from btscore.reports.report import Report
from btscore.reports.serialization import load_report
from btscore.text import file_stem

Source = Report | str | os.PathLike[str]
Opened = tuple[Report, Path | None]
_LONGEST_TRAITS = 24  # characters that a label may add to a file's name


def open_reports(sources: Iterable[Source]) -> Iterator[Opened]:
    """Each report with its file. A folder gives the latest update of each of its reports."""
    for source in sources:
        if isinstance(source, Report):
            yield source, None
        elif (path := Path(source).expanduser()).is_dir():
            yield from latest_updates(_in_folder(path))
        else:
            yield load_report(path), path


def _in_folder(folder: Path) -> list[Opened]:
    found: list[Opened] = []
    for path in sorted(folder.glob("[!.]*.json"), key=lambda x: (len(x.stem), x.stem)):
        with suppress(NoReportError):  # other JSON, but not a damaged report
            found.append((load_report(path), path))
    if not found:
        raise ReportError(f"The folder {folder} holds no btscore reports.")
    return found


def latest_updates(opened: Sequence[Opened]) -> list[Opened]:
    """Without the reports that an update among them continues."""

    def origin(report: Report) -> tuple[object, ...]:
        return report.name, report.data["start"], report.recipe and report.recipe.made

    by_length = sorted((report for report, _ in opened), key=lambda x: len(x.record))
    latest = {origin(x): x for x in by_length if x.recipe and x.recipe.frozen}
    return [(x, path) for x, path in opened if latest.get(origin(x), x) is x]


def first_stem(path: Path) -> str:
    """The name of the file that an update continues, or else the file's own."""
    return re.sub(r"-to-\d{4}-\d\d-\d\d(-\d+)?$", "", path.stem)


def file_labels(opened: Sequence[Opened], names: Sequence[str]) -> list[str]:
    """`names`, with the file's name in place of any that could be taken for another report's."""
    namesakes = Counter(report.name for report, _ in opened)
    paths = {path for _, path in opened if path}
    stems = Counter(path.stem for path in paths)
    firsts = Counter(map(first_stem, paths))
    labels = []
    for (report, path), name in zip(opened, names, strict=True):
        if path is not None:
            usual = path.with_stem(file_stem(report.name))
            is_misleading = usual.stem != first_stem(path) and usual.exists()
            if namesakes[report.name] > 1 or is_misleading:
                traits = name.removeprefix(report.name)
                name = first_stem(path) if firsts[first_stem(path)] == 1 else path.stem
                name = name if stems[path.stem] == 1 else f"{path.parent.name}/{name}"
                name += traits if len(traits) <= _LONGEST_TRAITS else ""
        labels.append(name)
    return labels
