"""Redraw the figures of the lecture notes on regression, and recompute their numbers."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import jax
import pandas as pd

from experiments.flags import study_parser
from experiments.lecture import distributions, hipparcos, paths, shrinkage, smsa
from experiments.runtime import select_device
from experiments.store import Store
from experiments.tables import TableError, write_csv

_TABLES = {"hipparcos": hipparcos, "smsa": smsa}


def main(argv: Sequence[str] | None = None) -> None:
    """Write each example's figures and table to the output folder, and print the tables."""
    parser = study_parser("lecture", __doc__)
    for name, example in _TABLES.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=example.SOURCE)
    flags = parser.parse_args(argv)
    select_device(flags.device)
    given = {name: _read(name, flags) for name in _TABLES if getattr(flags, name)}
    store = Store.open(flags)

    draws_key, folds_key = jax.random.split(jax.random.key(flags.seed))
    examples: dict[str, Callable[[Path], pd.DataFrame]] = {
        "distributions": partial(distributions.run, draws_key),
        **{name: partial(_TABLES[name].run, table) for name, table in given.items()},
        "shrinkage": shrinkage.run,
        "paths": partial(paths.run, folds_key, 20 if flags.quick else 100),
    }
    tables = store.run({name: partial(run, store.folder) for name, run in examples.items()})
    for name, table in tables.items():
        write_csv(table, store.folder / f"{name}.csv")
        print(f"\n{name}\n{table.to_string(index=False, na_rep='', float_format=_shortly)}")
    print(f"\nWrote these tables and their figures to {store.folder}")
    for name in sorted(_TABLES.keys() - given):
        print(f"Left out the {name} example. Pass --{name} FILE: {_TABLES[name].SOURCE}")


def _read(name: str, flags: argparse.Namespace) -> pd.DataFrame:
    example, path = _TABLES[name], getattr(flags, name)
    try:
        return example.read(path)
    except TableError as error:
        raise SystemExit(f"error: {path}: {error.cause}. --{name} takes {example.SOURCE}") from None


def _shortly(value: float) -> str:
    return f"{value:.6g}" if abs(value) < 1e6 else f"{value:.0f}"


if __name__ == "__main__":
    main()
