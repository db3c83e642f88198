"""Released names, signatures, fields and status numbers stay as they are.

public_api.txt only gains lines. After a deliberate addition: `python -m tests.test_public_api`.
"""

import ast
import dataclasses
import enum
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.base import BaseEstimator

import jaxreg
import jaxreg.plot
import jaxreg.sklearn

SNAPSHOT = Path(__file__).with_name("public_api.txt")
# A parameter, its old default, and a new one that does the same. Its own tests must show that.
SAME_MEANING = {("n_folds", "5", "None")}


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


def name_of(line):
    return re.match(r"[\w.]+", line)[0]


def parameters(line):
    """A signature's positional parameters and its keywords, each with its default or None."""
    given = ast.parse(f"def f{line.removeprefix(name_of(line))}: pass").body[0].args

    def with_defaults(names, defaults):
        defaults = [None] * (len(names) - len(defaults)) + defaults
        return {name.arg: d and ast.unparse(d) for name, d in zip(names, defaults, strict=True)}

    positional = with_defaults(given.args, given.defaults)
    return positional, with_defaults(given.kwonlyargs, given.kw_defaults)


def still_works(old, new):
    """The same line, or a signature in which every old call keeps its meaning.

    It may gain optional keywords, a default for what was required, or one of `SAME_MEANING`.
    """
    if old == new or "(" not in old or "(" not in new:
        return old == new
    (old_positional, old_keywords), (positional, keywords) = parameters(old), parameters(new)
    if list(positional) != list(old_positional) or not old_keywords.keys() <= keywords.keys():
        return False
    before, now = old_positional | old_keywords, positional | keywords
    return all(now[name] for name in now.keys() - before.keys()) and all(
        default in (None, now[name]) or (name, default, now[name]) in SAME_MEANING
        for name, default in before.items()
    )


def test_everything_public_is_pinned_and_everything_pinned_still_works():
    pinned, now = SNAPSHOT.read_text().splitlines(), {name_of(x): x for x in public_api()}
    assert [line for line in now.values() if line not in pinned] == []
    assert [line for line in pinned if not still_works(line, now.get(name_of(line), ""))] == []


@pytest.mark.parametrize("new", ["f(b, *, c=1)", "f(a, *, c=2)", "f(a)", "f(a, *, c=1, d)", ""])
def test_a_break_is_noticed(new):
    assert still_works("f(a, *, c=1)", "f(a, *, d=None, c=1)")
    assert not still_works("f(a, *, c=1)", new)


def test_a_new_default_is_accepted_only_if_old_calls_keep_their_meaning():
    assert still_works("f(a, b)", "f(a, b=1)")
    assert still_works("f(*, n_folds=5)", "f(*, n_folds=None)")
    assert not still_works("f(a, b=1)", "f(a, b)")
    assert not still_works("f(*, n_folds=5)", "f(*, n_folds=10)")
    assert not still_works("f(*, n_lams=5)", "f(*, n_lams=None)")


def test_every_function_documents_all_its_arguments():
    modules = (jaxreg, jaxreg.kernels, jaxreg.objectives, jaxreg.plot)
    functions = [getattr(module, name) for module in modules for name in module.__all__]
    undocumented = [
        f"{function.__module__}.{function.__name__}: {name}"
        for function in filter(inspect.isfunction, functions)
        for name in inspect.signature(function).parameters
        if not re.search(rf"^ +{name}: ", inspect.getdoc(function), re.MULTILINE)
    ]
    assert undocumented == []


def test_importing_loads_no_extras_and_starts_no_backend():
    script = (
        "import sys, jax, jaxreg\n"
        "extras = {'matplotlib', 'pandas', 'sklearn', 'tqdm', 'scipy.sparse'}\n"
        "assert not extras & set(sys.modules)\n"
        "assert not jax.config.jax_enable_x64\n"
        # This setting is refused once an array has been made.
        "jax.config.update('jax_num_cpu_devices', 3)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


if __name__ == "__main__":
    pinned = SNAPSHOT.read_text().splitlines()
    SNAPSHOT.write_text("\n".join(pinned + [x for x in public_api() if x not in pinned]) + "\n")
