"""Whether the other revision's start has used today's code, which would hide the change."""

import filecmp
import json
import os
import re
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from coldwarm.evidence.accesses import within
from coldwarm.evidence.model import Evidence
from coldwarm.judge import lost_hook
from coldwarm.launch.revision.checkout import Checkout

BYTECODE = re.compile(r"/__pycache__/([^/.]+)\.[^/]+\.pyc$")
NATIVE_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|cuh?|h|hpp|pyx|pxd|rs|f|f90)$")


def objections(
    checkout: Checkout, start: Evidence, files_used: Sequence[str] | None
) -> Iterator[str]:
    """Yield what was used and the cure. `files_used` is None where no start could be traced."""
    origins = [span for span in start.spans if span.origin]
    named = [word for process in start.processes for word in process.argv if os.path.isabs(word)]
    paths = {*(files_used or ()), *(span.origin for span in origins), *named}
    used = {os.path.realpath(BYTECODE.sub(r"/\1.py", path)) for path in paths}
    imported = (os.path.realpath(span.origin) for span in origins)
    packages = {os.path.dirname(path) for path in imported if path.endswith("/__init__.py")}
    for name in checkout.changed:
        path = str(checkout.root / name)
        if path in used or any(within(path, package) for package in packages):
            yield (
                f"it reads today's {name} from the working tree. Let the program find that file "
                "from the working folder or from __file__. Python must inherit PYTHONPATH, and "
                "run without -I or -E."
            )
    if files_used is None and any(name.endswith(".py") for name in checkout.changed):
        for lost in lost_hook.findings(start):
            yield f"nothing shows whose code it imports. {lost.message} {lost.advice}"
    for package, file in {span.name: Path(span.origin) for span in origins}.items():
        if _is_installed_copy(checkout, file) or _was_built_from(checkout, file):
            yield (
                f"it imports {package} from {file.parent}, which holds a copy of this repository's "
                "code. Install it with pip install -e, or put its sources on PYTHONPATH."
            )
    if source := next(filter(NATIVE_SOURCE.search, checkout.changed), None):
        for name in (name for name in checkout.copied if name.endswith(".so")):
            own = checkout.folder / name
            is_used = (files_used is None or str(own) in used) and not _is_vendored(checkout, name)
            if is_used and _is_same(own, checkout.root / name):
                yield (
                    f"it has the untracked {name} of the working tree, though {source} differs. "
                    "Give --prepare the command that builds it, which then runs in each tree."
                )


def _is_vendored(checkout: Checkout, name: str) -> bool:
    """Whether a file belongs to a package that pip or npm has installed into the working tree."""
    folders = (checkout.root / each for each in Path(name).parents[:-1])
    return any(each.name == "node_modules" or any(each.glob("*.dist-info")) for each in folders)


def _is_installed_copy(checkout: Checkout, origin: Path) -> bool:
    """Whether a package that lies in neither tree holds one side's text of a changed file."""
    is_folder = origin.name.startswith("__init__.")
    top = origin.parent if is_folder else origin
    for name in checkout.changed:
        _, found, inner = f"/{name}".rpartition(f"/{top.name}" + "/" * is_folder)
        if found and name.endswith(".py") and bool(inner) == is_folder:
            sides, copy = (checkout.root / name, checkout.folder / name), top / inner
            is_a_side = os.path.realpath(copy) in map(os.path.realpath, sides)
            if not is_a_side and any(_is_same(copy, side) for side in sides):
                return True
    return False


def _was_built_from(checkout: Checkout, origin: Path) -> bool:
    """Whether pip has installed a package from this repository, and a source of it has changed."""
    top = origin.parent if origin.name.startswith("__init__.") else origin
    names = (n for n in checkout.changed if top.name in Path(n).parts or NATIVE_SOURCE.search(n))
    changed = [str(checkout.root / name) for name in names]
    for each in metadata.distributions(path=[str(top.parent)]) if changed else ():
        source = json.loads(each.read_text("direct_url.json") or "{}")
        is_copy = "dir_info" in source and not source["dir_info"].get("editable")
        folder = os.path.realpath(unquote(urlsplit(source.get("url", "")).path))
        is_ours = is_copy and any(within(path, folder) for path in changed)
        if is_ours and any(file.parts[0] == top.name for file in each.files or ()):
            return True
    return False


def _is_same(one: Path, other: Path) -> bool:
    """Empty files do not count, since those of any two packages are equal."""
    are_files = one.is_file() and other.is_file() and one.stat().st_size > 0
    return are_files and filecmp.cmp(one, other, shallow=False)
