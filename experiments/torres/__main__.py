"""Repeat the simulation of Torres (2012) under every reading, and judge each of its claims."""

from dataclasses import asdict
from functools import partial
from itertools import takewhile

import pandas as pd

from experiments.flags import study_parser
from experiments.repetitions import batches
from experiments.runtime import select_device
from experiments.store import Store
from experiments.torres import report
from experiments.torres.simulation import Design, draw_sample, fit_all, simulate

QUICK = Design(sample_sizes=(40,), components=(5,), draws=4, replicates=100)


def main() -> None:
    """Run what is not yet done, then write the tables and figures."""
    flags = study_parser("torres", __doc__).parse_args()
    select_device(flags.device, spread=True)
    design = QUICK if flags.quick else Design()
    store = Store.open(flags, **asdict(design))
    groups = batches(design.draws, flags.device)

    def example() -> pd.DataFrame:
        fits = fit_all(design, draw_sample(flags.seed, design.sample_sizes[0], groups[0]))
        fewest = list(takewhile(lambda fit: fit.k == design.components[0], fits))
        report.draw_example(fewest, store.folder / "loadings.png")
        return pd.DataFrame()

    units = {
        f"n{n}-{draws.start}": partial(simulate, design, flags.seed, n, draws)
        for n in design.sample_sizes
        for draws in groups
    }
    tables = store.run({**units, "example": example})
    results = pd.concat([tables[name] for name in units], ignore_index=True)
    print(report.write(results, store.folder))
    print(f"\nWrote the tables and figures to {store.folder}")


if __name__ == "__main__":
    main()
