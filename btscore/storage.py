"""Write files whole or not at all."""

import itertools
import os
from pathlib import Path


def write_atomic(path: Path, content: bytes) -> None:
    """Put `content` at `path`. A reader, or a crash, sees the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_new(path: Path, content: bytes) -> Path:
    """Write at `path`, or at `name-2`, `name-3`... if it is taken, and return the path used."""
    path.parent.mkdir(parents=True, exist_ok=True)
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    for candidate in itertools.chain([path], numbered):
        try:
            candidate.touch(exist_ok=False)  # claims the name against a run in another process
        except FileExistsError:
            continue
        break
    try:
        write_atomic(candidate, content)
    except BaseException:
        candidate.unlink()
        raise
    return candidate
