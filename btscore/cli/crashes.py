"""What a command prints when the user's own code raises an error."""

import sysconfig
from pathlib import Path
from traceback import FrameSummary, StackSummary, TracebackException

_OURS = Path(__file__).parents[1]


def crash_report(error: Exception) -> str:
    """The traceback from the user's first frame on, less btscore's and Backtrader's frames.

    An error that the user's code had no part in is given whole.
    """
    whole = TracebackException.from_exception(error)
    first = next((n for n, frame in enumerate(whole.stack) if _is_users(frame)), None)
    if first is None and not isinstance(error, SyntaxError):
        return "".join(whole.format()) + "btscore: Stopped by the error above."
    frames = [] if first is None else whole.stack[first:]
    whole.stack = StackSummary.from_list([frame for frame in frames if not _is_machinery(frame)])
    return "".join(whole.format()) + "btscore: Your code raised the error above."


def _is_machinery(frame: FrameSummary) -> bool:
    file = Path(frame.filename)
    is_library = file.is_relative_to(_OURS) or ("backtrader" in file.parts and _is_installed(file))
    return is_library or frame.filename.startswith("<frozen")


def _is_users(frame: FrameSummary) -> bool:
    file = Path(frame.filename)
    return bool(file.suffix) and not (_is_machinery(frame) or _is_installed(file))


def _is_installed(file: Path) -> bool:
    is_standard = file.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
