"""Maps the top-level source folders into the `shortlist` namespace package."""

from setuptools import setup

FOLDERS = ["core", "pipelines", "models", "serving", "evaluation", "jobs"]

setup(
    packages=[f"shortlist.{folder}" for folder in FOLDERS],
    package_dir={f"shortlist.{folder}": folder for folder in FOLDERS},
    package_data={
        "": ["py.typed"],
        "shortlist.serving": ["assets/*"],
        "shortlist.evaluation": ["templates/*"],
    },
)
