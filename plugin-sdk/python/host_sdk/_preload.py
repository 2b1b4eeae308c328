"""A component holds only what was imported while it was built, and no files. This runs at build time."""

import ast
import contextlib
import encodings
import importlib
import importlib.resources
import io
import os
import pkgutil
import sys
import traceback
import zoneinfo
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# What the standard library itself imports only when it is first needed.
LAZY = ["_strptime", "_pydatetime", "ast", "calendar", "linecache", "stringprep", "unicodedata", "warnings"]
# The files through which `os.getenv` and `os.environ.get` pass.
ENVIRONMENTS_OWN = ("<frozen os>", "/os.py", "<frozen _collections_abc>", "/_collections_abc.py")


@contextlib.contextmanager
def no_variables_for(folder: str) -> Iterator[None]:
    """Refuses the code in that folder any environment variable, since what it read would be fixed for good."""
    kind: Any = type(os.environ)
    read = kind.__getitem__

    def guarded(environment: Any, name: str) -> Any:
        files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        if next(file for file in files if not file.endswith(ENVIRONMENTS_OWN)).startswith(folder):
            why = "this line runs at build time, with no grants, and may only assign to os.environ"
            raise RuntimeError(f"read the variable {name} inside a tool: {why}")
        return read(environment, name)

    kind.__getitem__ = guarded
    try:
        yield
    finally:
        kind.__getitem__ = read


def preload() -> None:
    codecs = [f"encodings.{module.name}" for module in pkgutil.iter_modules(encodings.__path__)]
    for name in LAZY + codecs:
        _try_import(name)
    _preload_time_zones()
    _preload_imports_inside_functions()


def _try_import(name: str) -> None:
    # Not every module exists on WASI, and code that needs one gets the error when it imports it.
    with contextlib.suppress(Exception):
        importlib.import_module(name)


def _preload_time_zones() -> None:
    package = importlib.resources.files("tzdata")
    names = package.joinpath("zones").read_text().split()
    zones = {name: package.joinpath("zoneinfo", *name.split("/")).read_bytes() for name in names}

    def load(name: str) -> io.BytesIO:
        if name not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {name}")
        return io.BytesIO(zones[name])

    common: Any = sys.modules["zoneinfo._common"]
    common.load_tzdata = load
    zoneinfo.reset_tzpath([])
    zoneinfo.available_timezones = lambda: set(zones)


def _preload_imports_inside_functions() -> None:
    read: set[str] = set()
    while unread := [name for name in sys.modules if name not in read]:
        read.update(unread)
        for name in unread:
            file = getattr(sys.modules[name], "__file__", None) or ""
            if name.partition(".")[0] not in sys.stdlib_module_names and file.endswith(".py"):
                for imported in _imports(Path(file), sys.modules[name].__package__):
                    _try_import(imported)


def _imports(file: Path, package: str | None) -> list[str]:
    names: list[str] = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = (package or "").rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(part for part in (above, node.module) if part)
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return names
