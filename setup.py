"""Maps the top-level source folders, and the packages inside them, into the `shortlist` namespace."""

from setuptools import find_packages, setup

FOLDERS = ["core", "pipelines", "models", "serving", "evaluation", "jobs"]
PACKAGES = find_packages(include=[pattern for folder in FOLDERS for pattern in (folder, f"{folder}.*")])

setup(
    packages=[f"shortlist.{package}" for package in PACKAGES],
    package_dir={f"shortlist.{folder}": folder for folder in FOLDERS},
    package_data={"": ["py.typed", "assets/*", "templates/*"]},
)
