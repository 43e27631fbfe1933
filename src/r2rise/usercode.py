"""Users' own code, named in a study as `module:name`: loading it, and noticing when it is edited."""

import ast
import importlib
import importlib.machinery
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from r2rise.errors import InputError
from r2rise.files import content_digest, value_digest

LIBRARY_FOLDERS = {Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")}
LIBRARY_FOLDERS.add(Path(__file__).parent)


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


def digest(path: str) -> str:
    """Hash of a module's source and of the user's other modules that it imports. Runs none of them."""
    root = path.partition(":")[0]
    if _source_file(root) is None:
        raise InputError(
            f"there is no module {root!r} for {path}. Put {root.replace('.', '/')}.py beside the study file "
            "or in the working directory, or install it."
        )
    found: dict[str, str] = {}
    waiting = [root]
    while waiting:
        module = waiting.pop()
        file = None if module in found else _source_file(module)
        if file is None or not file.is_file():
            continue
        own = not any(file.is_relative_to(folder) for folder in LIBRARY_FOLDERS)
        if own or module == root:
            found[module] = content_digest(file)
        if own and file.suffix == ".py":
            waiting += [module.rpartition(".")[0], *_imported_by(module, file)]
    return value_digest(found)


def _source_file(module: str) -> Path | None:
    """Like importlib.util.find_spec, but without importing the parent packages."""
    top, *rest = module.split(".")
    spec = next(filter(None, (finder.find_spec(top, None) for finder in sys.meta_path)), None) if top else None
    for part in rest:
        folders = spec and spec.submodule_search_locations
        spec = importlib.machinery.PathFinder.find_spec(part, list(folders)) if folders else None
    return Path(spec.origin) if spec and spec.origin else None


def _imported_by(module: str, file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes(), str(file))
    except SyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: {error.msg}") from error
    package = module.split(".") if file.name == "__init__.py" else module.split(".")[:-1]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            base += [node.module] if node.module else []
            yield ".".join(base)
            yield from (".".join([*base, alias.name]) for alias in node.names)
