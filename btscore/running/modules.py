"""Import a user's strategy file, afresh for every run.

What a strategy has learnt in a module or a class would otherwise reach its next run, where it is
knowledge of the future.
"""

import importlib.util
import io
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType

from btscore.errors import InputError

_unused: dict[Path, ModuleType] = {}
_loaded_before: dict[Path, set[str]] = {}  # the names in sys.modules before a file's first import
_names: dict[Path, str] = {}


def unused_module(path: Path, *, use: bool = False) -> ModuleType:
    """The file as a module in which no strategy has run. `use` says that one is about to."""
    if path not in _unused:
        if path in _names:
            for name in modules_beside(path).keys() - _loaded_before[path]:
                del sys.modules[name]
            with redirect_stdout(io.StringIO()):  # it has had its say
                _unused[path] = _import(path)
        else:
            _loaded_before[path] = set(sys.modules)
            _unused[path] = _import(path)
    return _unused.pop(path) if use else _unused[path]


def modules_beside(path: Path) -> dict[str, Path]:
    """The files of the modules that were imported from the folder of `path`, by name."""
    found, folder = {}, str(path.parent)
    for name, module in list(sys.modules.items()):
        file, top = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        is_near = isinstance(file, str) and file.startswith(folder) and top != "btscore"
        if is_near and any(
            Path(str(file)).is_relative_to(Path(folder, x)) for x in (top, f"{top}.py")
        ):
            found[name] = Path(str(file))
    return found


def _import(path: Path) -> ModuleType:
    # Backtrader looks a strategy's module up in sys.modules, where its name must not displace one.
    name = _names.get(path, path.stem.replace(".", "_"))
    while path not in _names and (name in sys.modules or name in sys.stdlib_module_names):
        name += "_"
    spec = importlib.util.spec_from_file_location(_names.setdefault(path, name), path)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    folder, arguments = str(path.parent), sys.argv
    sys.path.insert(0, folder)
    sys.argv = [str(path)]
    try:
        spec.loader.exec_module(module)
    except SystemExit:
        raise InputError(f"{path.name} exits when imported. Run it with btscore attach.") from None
    finally:
        sys.argv = arguments
        sys.path.remove(folder)
        if folder not in sys.path:  # last, where its files cannot shadow what btscore imports
            sys.path.append(folder)
    return module
