"""Print pip constraints that hold each requirement of pyproject.toml at its lower bound."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
extras = project["optional-dependencies"]
for_users = [extras[name] for name in ("plot", "sklearn", "pandas", "progress")]
for requirement in sum(for_users, start=project["dependencies"]):
    print(requirement.replace(">=", "=="))
# The oldest matplotlib calls names that later versions deprecate, and the tests fail on warnings.
print("pyparsing<3.3")
