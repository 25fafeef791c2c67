"""Maps the top-level source folders, and the packages inside them, into the `shortlist` namespace."""

import platform
import sys

from setuptools import find_packages, setup

# An older pip would search for every dependency first, and then blame one of those.
if platform.python_version_tuple()[:2] != ("3", "14"):
    sys.exit(f"Shortlist needs Python 3.14, and this is Python {platform.python_version()}.")

FOLDERS = ["core", "pipelines", "models", "serving", "evaluation", "jobs"]
PACKAGES = find_packages(include=[pattern for folder in FOLDERS for pattern in (folder, f"{folder}.*")])

setup(
    packages=[f"shortlist.{package}" for package in PACKAGES],
    package_dir={f"shortlist.{folder}": folder for folder in FOLDERS},
    package_data={"": ["py.typed", "assets/*", "templates/*"]},
)
