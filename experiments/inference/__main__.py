"""Measure the coverage, error rates and power of lasso_test and edge_test by simulation."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.flags import study_parser
from experiments.inference import models, simulation
from experiments.inference.verdicts import verdicts
from experiments.runtime import select_device
from experiments.store import Store
from experiments.tables import Layout, TableError, read_table, write_csv

DRAWS = {"slopes": 200, "treatment": 300, "edges": 50}
QUICK_DRAWS = {"slopes": 4, "treatment": 4, "edges": 1}
# The first 500 genes include exact copies, which have no test.
_GENES = [f"g{number:04}" for number in range(501, 501 + models.N_COLUMNS)]


def main(argv: Sequence[str] | None = None) -> None:
    """Run what is not yet done, then write the tables."""
    parser = study_parser("inference", __doc__)
    parser.add_argument(
        "--colon", type=Path, metavar="FILE", help="adds real designs, from columns g0501 to g0700"
    )
    flags = parser.parse_args(argv)
    select_device(flags.device)
    colon = _read_colon(flags.colon) if flags.colon else None
    draws = QUICK_DRAWS if flags.quick else DRAWS
    store = Store.open(flags, draws=draws)
    parts = {
        "slopes": (simulation.all_slopes, [*models.CORRELATIONS, "colon"]),
        "treatment": (simulation.treatment, list(models.CONFOUNDING)),
        "edges": (simulation.edges, list(models.GRAPHS)),
    }
    tables = {}
    for part, (simulate, settings) in parts.items():
        units = {
            f"{part}-{i}": partial(simulate, setting, flags.seed, draws[part], colon)
            for i, setting in enumerate(settings)
            if setting != "colon" or colon is not None
        }
        tables[part] = pd.concat(store.run(units).values(), ignore_index=True)
    for name, table in (tables | {"verdicts": verdicts(**tables)}).items():
        write_csv(table, store.folder / f"{name}.csv")
        print(table.to_string(index=False, float_format="{:.3f}".format, na_rep=""), end="\n\n")
    print(f"Wrote the tables to {store.folder}")


def _read_colon(path: Path) -> np.ndarray:
    try:
        logs = np.log(read_table(path, Layout(), keep=_GENES).to_numpy())
    except TableError as error:
        raise SystemExit(f"error: {path}: {error.cause}") from None
    return np.asarray((logs - logs.mean(axis=0)) / logs.std(axis=0))


if __name__ == "__main__":
    main()
