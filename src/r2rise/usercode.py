"""Users' own code, named in a study as `module:name`: finding it and loading it."""

import importlib
import importlib.machinery
import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import Any

from r2rise.errors import InputError

LIBRARY_FOLDERS = {Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")}


def search_in(folders: list[str]) -> None:
    sys.path.extend(folder for folder in folders if folder not in sys.path)


def import_module(name: str) -> ModuleType:
    # Python trusts bytecode whose source has the same size and second, which would hide a quick edit.
    sys.dont_write_bytecode = True
    return importlib.import_module(name)


def load(path: str) -> Any:
    module, _, name = path.partition(":")
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load {path}: {error}. Check the name, and that its imports are installed.") from error


def is_library(file: Path) -> bool:
    return any(file.is_relative_to(folder) for folder in LIBRARY_FOLDERS)


def source_file(module: str) -> Path | None:
    """Like importlib.util.find_spec, but without importing the parent packages."""
    top, *rest = module.split(".")
    spec = next(filter(None, (finder.find_spec(top, None) for finder in sys.meta_path)), None) if top else None
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = importlib.machinery.PathFinder.find_spec(part, list(folders)) if folders else None
    return Path(spec.origin) if spec and spec.origin else None
