"""The model and the commands of docs/own-model.md, read from the page itself."""

import re
from pathlib import Path

_PAGE = (Path(__file__).parents[2] / "docs/own-model.md").read_text()
[SOURCE] = re.findall(r"```python\n(.*?)```", _PAGE, re.DOTALL)
[_SHELL] = re.findall(r"```sh\n(.*?)```", _PAGE, re.DOTALL)
COMMANDS = [line.split()[1:] for line in _SHELL.splitlines()]
