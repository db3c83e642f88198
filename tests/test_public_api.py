"""Released names, signatures, fields and status numbers stay as they are.

After a deliberate addition: `python -m tests.test_public_api > tests/public_api.txt`.
"""

import dataclasses
import enum
import inspect
import subprocess
import sys
from pathlib import Path

from sklearn.base import BaseEstimator

import jaxreg
import jaxreg.plot
import jaxreg.sklearn


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def describe(name, value):
    if inspect.ismodule(value):
        return
    if not inspect.isclass(value):
        yield f"{name}{signature(value)}"
    elif issubclass(value, enum.Enum):
        yield from (f"{name}.{member.name} = {member.value}" for member in value)
    elif issubclass(value, Warning):
        yield f"{name}: {value.__base__.__name__}"
    elif issubclass(value, BaseEstimator):
        yield f"{name}{signature(value)}"
    else:
        fields = [field.name for field in dataclasses.fields(value)]
        for member in sorted({*fields, *dir(value)}):
            method = getattr(value, member, None)
            if not member.startswith("_"):
                yield f"{name}.{member}{signature(method) if inspect.isfunction(method) else ''}"


def public_api():
    modules = (jaxreg, jaxreg.kernels, jaxreg.objectives, jaxreg.plot, jaxreg.sklearn)
    return [
        line
        for module in modules
        for name in sorted(module.__all__)
        for line in describe(f"{module.__name__}.{name}", getattr(module, name))
    ]


def test_the_public_api_matches_its_snapshot():
    assert public_api() == Path(__file__).with_name("public_api.txt").read_text().splitlines()


def test_importing_loads_no_extras_and_starts_no_backend():
    script = (
        "import sys, jax, jaxreg\n"
        "assert not {'matplotlib', 'pandas', 'sklearn'} & set(sys.modules)\n"
        "assert not jax.config.jax_enable_x64\n"
        # This setting is refused once an array has been made.
        "jax.config.update('jax_num_cpu_devices', 3)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


if __name__ == "__main__":
    print("\n".join(public_api()))
