"""A config file means the same however it was saved."""

import pytest

from shortlist.jobs.workflow.settings import resolve_config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        "# r\xe9glages\r\nmodel: DESMIL\r\ninterests:\xa03\r\nweighting: off\r\n",
        '{\r\n  "model": "desmil",\r\n  "interests": 3,\r\n  "weighting": "off"\r\n}',
    ],
)
def test_a_config_file_may_come_from_windows_or_a_web_page(tmp_path, content, encoding):
    (tmp_path / "config").write_bytes(content.encode(encoding))
    config = resolve_config(None, None, tmp_path / "config", None, None)
    assert (config.model, config.settings["interests"], config.settings["weighting"]) == ("desmil", 3, "off")
