import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MAY_IMPORT = {
    "core": set(),
    "pipelines": {"core"},
    "models": {"core"},
    "serving": {"core"},
    "evaluation": {"core", "serving"},
}


def own_imports(path):
    """The full names of what a file imports from Shortlist."""
    package = ".".join(["shortlist", *path.relative_to(ROOT).parent.parts])
    names = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return [name for name in names if name.startswith("shortlist.")]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_below_it(folder):
    used = {module.split(".")[1] for path in (ROOT / folder).rglob("*.py") for module in own_imports(path)}
    assert folder in used
    assert used - {folder} <= MAY_IMPORT[folder]


def test_the_cli_and_the_service_import_neither_tensorflow_nor_beam():
    code = (
        "import sys, shortlist.jobs.cli.app, shortlist.serving.http.app;"
        "print({'tensorflow', 'keras', 'apache_beam'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
