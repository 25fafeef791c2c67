"""The package, installed as users install it, away from the checkout. Dependencies are borrowed."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from tests.helpers import random_events, write_csv

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip", "-qq"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def call(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def installed(tmp_path, source):
    checkout = shutil.copytree(
        ROOT, tmp_path / "checkout", ignore=shutil.ignore_patterns(".*", "out", "build", "*.egg-info")
    )
    if source == "wheel":
        call(*PIP, "wheel", *OFFLINE, "-w", tmp_path, checkout)
        [package] = tmp_path.glob("*.whl")
        top_level = {name.split("/")[0] for name in zipfile.ZipFile(package).namelist()}
        assert {name for name in top_level if not name.endswith(".dist-info")} == {"shortlist"}
    else:
        for command in (
            "init -q",
            "add .",
            "-c user.name=test -c user.email=test@example.org commit -qm test",
        ):
            call("git", *command.split(), cwd=checkout)
        package = f"git+{checkout.as_uri()}"

    environment = tmp_path / "environment"
    venv.create(environment)
    [site_packages] = environment.glob("lib/*/site-packages")
    (site_packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = environment / "bin/python"
    call(python, *PIP[1:], "install", *OFFLINE, "--ignore-installed", package)
    shutil.rmtree(checkout)
    where = call(python, "-c", "import shortlist.jobs as jobs; print(jobs.__file__)", cwd=tmp_path)
    assert where.stdout.startswith(str(site_packages))
    assert (site_packages / "shortlist/serving/assets/page.js").exists()
    assert "recommend" in call(environment / "bin/shortlist", "--help").stdout
    return environment


def test_the_package_installs_from_git(tmp_path):
    assert (installed(tmp_path, "git") / "bin/shortlist").exists()


def test_an_installed_wheel_runs_a_job_quietly(tmp_path):
    environment = installed(tmp_path, "wheel")
    write_csv(tmp_path / "log.csv", random_events())
    result = call(
        environment / "bin/shortlist", "run", "log.csv", "--out", "job", "--set", "max_steps=5", cwd=tmp_path
    )
    assert (tmp_path / "job/releases/1/saved_model.pb").exists()
    assert (tmp_path / "job/report.html").exists()
    assert "neighbours (baseline)" in result.stdout
    assert result.stdout.endswith("shortlist serve job/releases\n")
    own = (
        "Columns",
        "Times read",
        "Rows",
        "Prepared",
        "Training joined on the",
        "Exporting",
        "  step",
        "Blend",
        "Refitting",
        "Published",
        "Report",
    )
    assert [line for line in result.stderr.splitlines() if not line.startswith(own)] == []
