import ast
import subprocess
import sys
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


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_below_it(folder):
    nodes = [node for path in (ROOT / folder).glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    used = {
        node.module.split(".")[0] for node in nodes if isinstance(node, ast.ImportFrom) and node.level == 2
    }
    assert nodes
    assert used <= MAY_IMPORT[folder]


def test_the_cli_and_the_service_import_neither_tensorflow_nor_beam():
    code = (
        "import sys, shortlist.jobs.cli, shortlist.serving.service;"
        "print({'tensorflow', 'keras', 'apache_beam'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
