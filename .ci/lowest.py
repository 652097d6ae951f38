"""Print pip constraints that hold each of pyproject.toml's requirements at its lower bound."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
requirements = chain(project["dependencies"], *project["optional-dependencies"].values())
bounds = (re.match(r"([\w.-]+)[^;]*?>=([\d.]+)", requirement) for requirement in requirements)
print(*sorted({f"{bound[1]}=={bound[2]}" for bound in bounds if bound}), sep="\n")
