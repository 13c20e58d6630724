"""Write files whole or not at all."""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from btscore.errors import ReportError


def write_atomic(path: Path, content: bytes) -> None:
    """Put `content` at `path`. A reader, or a crash, sees the old file or the new one."""
    with _written_beside(path, content) as partial:
        partial.replace(path)


def write_new(path: Path, content: bytes) -> Path:
    """Write at `path`, or at `name-2`, `name-3`... if it is taken, and return the path used."""
    with _written_beside(path, content) as partial:
        for number in itertools.count(1):
            candidate = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
            try:
                os.link(partial, candidate)  # takes a free name and fills it in one step
            except FileExistsError:
                continue
            except OSError:  # a drive with no hard links, such as a memory stick
                if candidate.exists():
                    continue
                partial.rename(candidate)
            break
    return candidate


@contextmanager
def _written_beside(path: Path, content: bytes) -> Iterator[Path]:
    """`content`, safely on disk in a hidden file that no command reads."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def write_unless_other(path: Path, content: bytes, overwrite: bool) -> Path:
    """Write at `path`, but keep a file with other content there unless `overwrite`."""
    try:
        if not overwrite and path.exists() and path.read_bytes() != content:
            raise ReportError(
                f"{path} already exists. Choose another name, or pass overwrite=True."
            )
        write_atomic(path, content)
    except OSError as error:
        raise ReportError(f"Cannot save {path}: {error.strerror}.") from None
    return path


def writable_folder(given: str | os.PathLike[str]) -> Path:
    """Make the folder, and refuse one that cannot be saved in."""
    folder = Path(given).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "it is a file" if folder.is_file() else error.strerror
        raise ReportError(f"Cannot save in {folder}: {reason}. Choose another --out.") from None
    if not os.access(folder, os.W_OK):
        raise ReportError(f"Cannot save in {folder}: no permission. Choose another --out.")
    return folder


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("BTSCORE_CACHE") or user_cache_path("btscore"))
