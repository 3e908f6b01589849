"""Prints pip constraints that hold each dependency to the lowest series that we allow."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in requirements:
        if bound := re.fullmatch(r"([\w-]+)(?:\[.*])?>=([\d.]+)(?:,<.*)?", requirement):
            name, version = bound.groups()
            print(f"{name}=={version}{'' if '.' in version else '.0'}.*")
