import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def canonical(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


@pytest.mark.parametrize("name", ["train", "service"])
def test_hadolint_has_no_complaint(name):
    command = [Path(sys.executable).with_name("hadolint"), ROOT / f"docker/{name}.Dockerfile"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "")


def test_the_compose_file_is_valid_needs_a_token_and_publishes_only_on_loopback():
    if not (compose := shutil.which("docker-compose")):
        pytest.skip("docker-compose is not installed")
    command = [compose, "-f", ROOT / "docker/compose.yaml", "config", "--format", "json"]
    refused = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"SHORTLIST_TOKEN": ""}
    )
    assert refused.returncode
    assert "SHORTLIST_TOKEN" in refused.stderr

    environment = os.environ | {"SHORTLIST_TOKEN": "x" * 16, "EVENTS": "/data/log.csv"}
    services = json.loads(subprocess.check_output(command, env=environment))["services"]
    assert services["job"]["command"] == ["run", "/data/log.csv", "--out", "/work/job"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == [
        "127.0.0.1"
    ]
    releases, config = services["tf-serving"]["volumes"]
    assert f'"{releases["target"]}"' in Path(config["source"], "models.config").read_text()
    assert not any(services[server]["depends_on"]["job"]["required"] for server in ("service", "tf-serving"))

    command[3:3] = ["-f", ROOT / "docker/compose.gpu.yaml"]
    with_gpu = json.loads(subprocess.check_output(command, env=environment))["services"]
    job = with_gpu.pop("job")
    assert job["build"]["args"] == {"DEVICE": "gpu"}
    assert job["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert (job["command"], job["network_mode"]) == (services.pop("job")["command"], "none")
    assert with_gpu == services


def test_the_service_group_holds_what_the_service_imports_and_is_pinned():
    group = set(tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["service"])
    pinned = {canonical(line) for line in (ROOT / "constraints.txt").read_text().splitlines()[1:]}
    direct = {canonical(line) for line in requires("shortlist") if "extra" not in line}
    assert group <= direct <= pinned

    code = (
        "import sys, importlib.metadata as found, shortlist.jobs.cli.app, shortlist.serving.http.app;"
        "print(*(name for module, names in found.packages_distributions().items() for name in names"
        " if module in sys.modules))"
    )
    imported = set(map(canonical, subprocess.check_output([sys.executable, "-c", code], text=True).split()))
    assert {"numba", "fastapi"} <= imported & direct <= group
