"""Rules for the source's structure that import-linter cannot state."""

import ast
from pathlib import Path

import grimp
import pytest

EXPERIMENTS = Path(__file__).parents[1] / "coldwarm" / "experiments"
OF_THE_PARENT = {"environ", "environb", "getenv", "getcwd", "getcwdb", "cwd", "home", "expanduser"}


def test_no_two_files_import_each_other():
    # The graph holds the imports inside functions and under TYPE_CHECKING too.
    graph = grimp.build_graph("coldwarm", cache_dir=None)
    mutual = [
        (importer, imported)
        for importer in graph.modules
        for imported in graph.find_modules_directly_imported_by(importer)
        if importer < imported and graph.direct_import_exists(importer=imported, imported=importer)
    ]
    assert not mutual


def reads_of_the_parent(source):
    """Yield the lines that read coldwarm's own environment, home or working folder."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.module in ("os", "os.path"):
            yield from (node.lineno for each in node.names if each.name in OF_THE_PARENT)
        elif isinstance(node, ast.Attribute) and node.attr in OF_THE_PARENT:
            owner = ast.unparse(node.value)
            if node.attr == "expanduser" or owner in ("os", "Path", "pathlib.Path"):
                yield node.lineno


@pytest.mark.parametrize(
    "source",
    [
        "os.environ",
        "os.getcwd()",
        "Path.cwd()",
        "Path.home()",
        "p.expanduser()",
        "from os import getenv",
    ],
)
def test_a_read_of_the_parents_surroundings_is_recognised(source):
    assert list(reads_of_the_parent(f"host.environ, host.cwd, host.home\n{source}")) == [2]


def test_experiments_ask_the_host_for_environment_home_and_working_folder():
    files = sorted(EXPERIMENTS.rglob("*.py"))
    found = [f"{path}:{line}" for path in files for line in reads_of_the_parent(path.read_bytes())]
    assert files and not found
