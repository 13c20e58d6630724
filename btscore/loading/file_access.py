"""See which files a user's code reads, makes and destroys, through Python's audit events.

A library that opens a file in compiled code raises no event, and is not seen.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache
from typing import Any


class Access(Enum):
    READ = "read"
    CREATE = "create"
    DESTROY = "delete or overwrite"
    RUN = "run"  # another program, which may do any of these


# Called before the access, with the absolute path or the program. Raising an error prevents it.
Listener = Callable[[Access, str], None]
_listeners: list[Listener] = []


@contextmanager
def watching_files(listener: Listener) -> Iterator[None]:
    _install_hook()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def files_read() -> Iterator[set[str]]:
    """Gives a set that gains each file opened for reading, or looked for in vain."""
    paths: set[str] = set()
    with watching_files(lambda access, path: paths.add(path) if access is Access.READ else None):
        yield paths


def _opening(path: Any, mode: Any, flags: int) -> list[tuple[Access, Any]]:
    if not flags & (os.O_WRONLY | os.O_RDWR):
        return [(Access.READ, path)]
    if not os.path.exists(path):
        return [(Access.CREATE, path)]
    is_overwritten = not flags & os.O_APPEND and os.path.isfile(path) and os.path.getsize(path)
    return [(Access.DESTROY, path)] if is_overwritten else []


def _removing(path: Any, folder_handle: int | None = None) -> list[tuple[Access, Any]]:
    is_part_of_rmtree = folder_handle not in (None, -1)  # which has an event of its own
    return [(Access.DESTROY, path)] if os.path.exists(path) and not is_part_of_rmtree else []


def _renaming(old: Any, new: Any, *_: Any) -> list[tuple[Access, Any]]:
    return [*_removing(old), *(_removing(new) or [(Access.CREATE, new)])]


_EVENTS: dict[str, Callable[..., list[tuple[Access, Any]]]] = {
    "open": _opening,
    "os.mkdir": lambda path, *_: [] if os.path.exists(path) else [(Access.CREATE, path)],
    "os.remove": _removing,
    "os.rename": _renaming,
    "os.system": lambda command: [(Access.RUN, command)],
    "os.truncate": lambda path, length: _removing(path),
    "shutil.rmtree": _removing,
    "sqlite3.connect": lambda path: [(Access.READ, path)],
    "subprocess.Popen": lambda program, words, *_: [(Access.RUN, program or words)],
}


@cache
def _install_hook() -> None:
    """Python cannot remove a hook, so one serves all listeners."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and _listeners:
            for access, target in _EVENTS[event](*arguments):
                if isinstance(target, str | bytes | os.PathLike):  # and not a file descriptor
                    text = os.fsdecode(target)
                    for listener in _listeners:
                        listener(access, text if access is Access.RUN else os.path.abspath(text))

    sys.addaudithook(hook)
