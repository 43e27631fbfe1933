"""The code that results depend on, r2rise's and the user's: its digests, and noticing an edit during a run."""

import ast
import contextlib
import functools
import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from r2rise import usercode
from r2rise.errors import InputError
from r2rise.files import content_digest, files_in, value_digest, write_json

PACKAGE = Path(__file__).parents[1]
# Settings enter a hash by their values, and the rest of these cannot change a number.
PLUMBING = ("config", "errors", "files", "limits", "usercode", "cli", "api", "__init__", "__main__")
# This imports each learner only when it is chosen, and a step names the one that it uses.
MENUS = ("r2rise.learners.recipes",)
# Parsing all of r2rise takes half a second, so the outcome is kept beside its bytecode.
PARSED = PACKAGE / "__pycache__" / "digests.json"


class Watched(BaseModel):
    """A module, or another file that code reads."""

    path: str
    digest: str
    imports: list[str] = []
    # Of sizes and times. While it holds, the file need not be read again.
    signature: str


def watch_file(path: Path) -> Watched:
    return Watched(path=str(path), signature=_signature(path), digest=content_digest(path))


def own_code() -> dict[str, Watched]:
    """r2rise's modules, and the report's other files, by name."""
    known: dict[str, Any] = {}
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(PARSED.read_bytes())
    parsed, code = {}, {}
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        if parts[0] not in PLUMBING:
            name, signature = ".".join(["r2rise", *parts]).removesuffix(".__init__"), _signature(path)
            content = hashlib.sha256(name.encode() + path.read_bytes()).hexdigest()
            digest, imports = parsed[content] = known.get(content) or _parse(name, path)
            # A module of jobs serves several steps, each of which names the code that it goes on to run.
            imports = [] if parts[0] == "pipeline" else imports
            code[name] = Watched(path=str(path), digest=digest, imports=imports, signature=signature)
    if parsed.keys() != known.keys():
        with contextlib.suppress(OSError):
            write_json(PARSED, parsed)
    pages = (path for path in (PACKAGE / "report").rglob("*") if path.suffix in (".html", ".css", ".js"))
    return code | {path.relative_to(PACKAGE.parent).as_posix(): watch_file(path) for path in pages}


def users_code(import_path: str) -> dict[str, Watched]:
    """The module of `module:name`, and the user's other modules that it imports. None of them is run."""
    root = import_path.partition(":")[0]
    if usercode.source_file(root) is None:
        raise InputError(
            f"there is no module {root!r} for {import_path}. Put {root.replace('.', '/')}.py beside the study file "
            "or in the working directory, or install it."
        )
    found: dict[str, Watched] = {}
    waiting = [root]
    while waiting:
        name = waiting.pop()
        path = None if name in found else usercode.source_file(name)
        if path is None or not path.is_file() or path.is_relative_to(PACKAGE):
            continue
        if path.suffix == ".py" and not usercode.is_library(path):
            signature, (digest, imports) = _signature(path), _parse(name, path)
            imports.append(name.rpartition(".")[0])
            found[name] = Watched(path=str(path), digest=digest, imports=imports, signature=signature)
            waiting += imports
        elif name == root or not usercode.is_library(path):
            found[name] = watch_file(path)
    return found


def reached_from(roots: Iterable[str], code: Mapping[str, Watched]) -> dict[str, str]:
    """The digests of these modules or files, and of all that they import. A final * stands for any ending."""
    reached, waiting = {}, []
    for root in roots:
        waiting += [name for name in code if name.startswith(root[:-1])] if root.endswith("*") else []
        waiting.append(root if root in code else root.partition(":")[0])
    while waiting:
        if (name := waiting.pop()) in code and name not in reached:
            reached[name] = code[name].digest
            waiting += code[name].imports
    return dict(sorted(reached.items()))


def module_of(function: Callable[..., Any]) -> str:
    return module_of(function.func) if isinstance(function, functools.partial) else function.__module__


def require_unchanged(names: Iterable[str], code: Mapping[str, Watched]) -> None:
    for name in names:
        watched, path = code[name], Path(code[name].path)
        if path.exists() and (_signature(path) == watched.signature or watched.digest in _digests(name, path)):
            continue
        raise InputError(f"{path} was edited during the run, so its new results were not stored under the old code.")


def _digests(name: str, path: Path) -> Iterator[str]:
    yield content_digest(path)
    if path.suffix == ".py":
        yield _parse(name, path)[0]


def _signature(path: Path) -> str:
    return value_digest([(stat.st_size, stat.st_ctime_ns) for stat in map(Path.stat, files_in(path))])


def _parse(name: str, path: Path) -> tuple[str, list[str]]:
    """A digest that comments, docstrings and layout leave alone, and the names of what the module may import."""
    try:
        tree = ast.parse(path.read_bytes(), str(path))
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}") from error
    package = name.split(".") if path.name == "__init__.py" else name.split(".")[:-1]
    imports, waiting = set(), list[ast.AST]([tree])
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node, False):
            del node.body[0]
        if isinstance(node, ast.Import):
            imports |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            base += [node.module] if node.module else []
            imports |= {".".join(base), *(".".join([*base, alias.name]) for alias in node.names)}
        elif not _is_unused(name, node):
            waiting += (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return value_digest(ast.dump(tree)), sorted(imports)


def _is_unused(module: str, node: ast.AST) -> bool:
    only_for_types = isinstance(node, ast.If) and isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
    return only_for_types or (module in MENUS and isinstance(node, ast.FunctionDef))
