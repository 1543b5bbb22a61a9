"""A digest of what a model is: its settings, the source that it can reach, and the versions of its libraries.

Source is read, not imported, and followed name by name. So a comment, a type annotation or a neighbouring definition
in the same file leaves the digest alone, and a changed helper in another file does not.
"""

import ast
import hashlib
import inspect
import json
import sys
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

import joblib

PROJECT = "tabpfn_mt"
# They hold the data and the spaces of every model, and their releases do not change what a model learns.
NEUTRAL_LIBRARIES = {"numpy", "pandas", "optuna"}
# A list of every architecture. Each entry names its own under `imports`, so that editing one leaves the rest alone.
INDEXES = {f"{PROJECT}.models.deep.architectures"}


class Fingerprinter:
    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self._parts: set[str] = set()
        self._followed: set[tuple[str, str | None]] = set()
        self._described: set[int] = set()

    def digest(self, code: Mapping[Any, Any], modules: Collection[str], settings: Any) -> str:
        """`code` maps a role to an object or its "module:name". `modules` are taken in whole."""
        for module in modules:
            self._follow(module, None)
        for path in code.values():
            if isinstance(path, str):
                module, _, name = path.rpartition(":" if ":" in path else ".")
                self._follow(module, name.partition(".")[0])
        values = self._describe([code, settings])
        return hashlib.sha256(json.dumps([values, sorted(self._parts)]).encode()).hexdigest()

    def _describe(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping):
            return sorted((repr(key), self._describe(item)) for key, item in value.items())
        if isinstance(value, list | tuple):
            return [self._describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(json.dumps(self._describe(item)) for item in value)
        if isinstance(value, partial):
            return self._describe([value.func, value.args, value.keywords])
        if inspect.isclass(value) or inspect.isfunction(value):
            return self._describe_code(value)
        if hasattr(value, "get_params"):
            return self._describe([type(value), value.get_params(deep=False)])
        if getattr(value, "__dict__", None) and not hasattr(value, "__array__"):
            return self._describe([type(value), vars(value)])
        return joblib.hash(value)

    def _describe_code(self, code: Any) -> Any:
        if id(code) in self._described:
            return code.__qualname__
        self._described.add(id(code))
        module, text = code.__module__, self._source(code.__module__)
        if text is None and not _is_library(module):
            return self._describe_bytecode(code)
        if text is not None and code.__name__ == "<lambda>":
            for node in ast.walk(_parse(text)):
                if isinstance(node, ast.Lambda) and node.lineno == code.__code__.co_firstlineno:
                    self._read(module, node)
        else:
            self._follow(module, code.__qualname__.partition(".")[0])
        if text is None or inspect.isclass(code):
            return code.__qualname__
        captured = [cell.cell_contents for cell in code.__closure__ or ()]
        return self._describe([code.__qualname__, code.__defaults__, code.__kwdefaults__, captured])

    def _describe_bytecode(self, code: Any) -> Any:
        """For definitions typed at a prompt, which have no file."""
        if inspect.isclass(code):
            members = {name: item for name, item in vars(code).items() if inspect.isfunction(item) or name[0] != "_"}
            return self._describe([code.__qualname__, code.__bases__, members])
        constants = [item.co_code if inspect.iscode(item) else item for item in code.__code__.co_consts]
        return self._describe([code.__code__.co_code, code.__code__.co_names, constants, code.__defaults__])

    def _follow(self, module: str, name: str | None) -> None:
        """Take in the statements that define `name`, or the whole module."""
        if (module, name) in self._followed or module in INDEXES:
            return
        self._followed.add((module, name))
        text = self._source(module)
        if text is None:
            self._parts.update(_versions(module.partition(".")[0]))
            return
        statements = _parse(text).body if name is None else _definitions(text).get(name, [])
        for statement in statements:
            self._read(module, statement, name)
        if name is not None and not statements and _is_package(module):
            self._follow(f"{module}.{name}", None)

    def _read(self, module: str, node: ast.AST, only: str | None = None) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if only in (None, _bound_name(alias)):
                    self._import(module, node, alias)
            return
        text, imports, names = _summarise(node)
        self._parts.add(text)
        for statement in imports:
            self._read(module, statement)
        for name in names & _definitions(self._source(module) or "").keys():
            self._follow(module, name)

    def _import(self, module: str, statement: ast.Import | ast.ImportFrom, alias: ast.alias) -> None:
        if isinstance(statement, ast.Import):
            origin, name = alias.name, None
        else:
            relative = "." * statement.level + (statement.module or "")
            package = module if statement.level and _is_package(module) else module.rpartition(".")[0]
            origin, name = resolve_name(relative, package), alias.name
        # `from a import X as Model` and `from b import Y as Model` leave the rest of the text the same.
        self._parts.add(f"{_bound_name(alias)} = {origin}:{name}")
        self._follow(origin, name)

    def _source(self, module: str) -> str | None:
        """The text of a module of this project or of the user's; None for a library."""
        if module in self._sources:
            return self._sources[module]
        return None if _is_library(module) else _read_module(module)


def file_checksum(path: Path) -> str:
    status = path.stat()
    return _file_checksum(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def _file_checksum(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _read_module(module: str) -> str | None:
    """Read once, so that the digest goes on describing the code that this process runs."""
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        return None
    return Path(spec.origin).read_text("utf-8") if spec and spec.origin and spec.origin.endswith(".py") else None


def _is_package(module: str) -> bool:
    spec = find_spec(module) if _read_module(module) is not None else None
    return spec is not None and spec.submodule_search_locations is not None


def _is_library(module: str) -> bool:
    root = module.partition(".")[0]
    return root != PROJECT and (root in sys.stdlib_module_names or root in _distributions())


_distributions = cache(packages_distributions)


@cache
def _versions(package: str) -> list[str]:
    if package == PROJECT or package in NEUTRAL_LIBRARIES:
        return []
    # A local suffix names the build, as in torch's "+cpu", and not the release.
    return [f"{package}=={version(name).partition('+')[0]}" for name in _distributions().get(package, [])]


@cache
def _parse(text: str) -> ast.Module:
    """The syntax tree without docstrings and annotations."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.AnnAssign):
            node.annotation = ast.Constant(None)
    return tree


@cache
def _summarise(node: ast.AST) -> tuple[str, list[ast.stmt], set[str]]:
    """Its text, the imports inside it and the names that it mentions."""
    children = list(ast.walk(node))
    imports: list[ast.stmt] = [child for child in children if isinstance(child, ast.Import | ast.ImportFrom)]
    return ast.unparse(node), imports, {child.id for child in children if isinstance(child, ast.Name)}


@cache
def _definitions(text: str) -> dict[str, list[ast.stmt]]:
    definitions: dict[str, list[ast.stmt]] = {}
    for statement in _parse(text).body:
        for name in set(_names_set_by(statement)):
            definitions.setdefault(name, []).append(statement)
    return definitions


def _names_set_by(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield _bound_name(node)
    elif isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        yield from (child.id for child in ast.walk(node) if isinstance(child, ast.Name))
    elif not isinstance(node, ast.expr) or isinstance(node, ast.Tuple | ast.List | ast.Starred):
        for child in ast.iter_child_nodes(node):
            yield from _names_set_by(child)


def _bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
