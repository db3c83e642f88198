"""Compare sparse PCA methods where the true loadings are known, and on real tables."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from experiments.flags import at_least, study_parser
from experiments.recovery import cardinality, held_out, methods, report, short_lists
from experiments.recovery.models import MODELS
from experiments.recovery.simulation import draw_stack, simulate
from experiments.repetitions import batches
from experiments.runtime import select_device
from experiments.store import Store
from experiments.tables import Layout

# One shape and one batch size, as compiling is most of a quick run.
QUICK_DRAWS = {"Iso": 2, "Dense": 2, "Noise": 2}
QUICK_SPLITS, SPLITS = 2, 10

Units = dict[str, Callable[[], pd.DataFrame]]


def main(argv: Sequence[str] | None = None) -> None:
    """Run what is not yet done, then write the tables and figures."""
    flags = _parse_flags(argv)
    # These two choose among the parts, and so are no settings of the first part's record.
    part, public = vars(flags).pop("part"), vars(flags).pop("public_tables")
    select_device(flags.device, spread=True)
    draws, tables = _choose_inputs(flags)
    splits = QUICK_SPLITS if flags.quick else SPLITS
    store = Store.open(flags, draws=draws, splits=splits)
    texts = []
    if part != "short-lists":
        texts.append(_compare_methods(store, flags, draws, tables, splits))
    if part != "methods" and not flags.data:
        texts.append(short_lists.run(flags, store.folder / "short_lists", public))
    print(*texts, f"Wrote the tables and figures to {store.folder}", sep="\n\n")


def _compare_methods(
    store: Store,
    flags: argparse.Namespace,
    draws: dict[str, int],
    tables: dict[str, held_out.Table],
    splits: int,
) -> str:
    """Run the first part, write its tables and figures, and return its summary as text."""

    def example() -> pd.DataFrame:
        X, truths, seeds = draw_stack("Iso", flags.seed, batches(draws["Iso"], flags.device)[0])
        k = truths.shape[2]
        fits = methods.sparse_fits(X, k, methods.build_kernels(seeds, X, k))
        report.draw_example([methods.pca(X, k), *fits], store.folder / "loadings.png")
        return pd.DataFrame()

    simulated: Units = {
        f"{name}-{batch.start}": partial(simulate, name, flags.seed, batch)
        for name, count in draws.items()
        for batch in batches(count, flags.device)
    }
    real: Units = {
        f"table{i}": partial(held_out.evaluate, name, table, flags.seed, range(splits))
        for i, (name, table) in enumerate(tables.items())
    }
    done = store.run(simulated | real | ({"example": example} if draws else {}))
    text = "\n\n".join(
        write(pd.concat([done[name] for name in units], ignore_index=True), store.folder)
        for units, write in ((simulated, report.write_simulation), (real, report.write_held_out))
        if units
    )
    (store.folder / "tables.txt").write_text(text + "\n", encoding="utf-8")
    return text


def _choose_inputs(flags: argparse.Namespace) -> tuple[dict[str, int], dict[str, held_out.Table]]:
    """How many draws each model gets, and the real tables."""
    if flags.data:
        return {}, held_out.users_table(flags)
    if flags.quick:
        return QUICK_DRAWS, {"digits": held_out.bundled_tables()["digits"]}
    return {name: model.draws for name, model in MODELS.items()}, held_out.bundled_tables()


def _parse_flags(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = study_parser("recovery", __doc__)
    parser.add_argument("--part", choices=("methods", "short-lists"), help="default: both")
    parser.add_argument(
        "--public-tables",
        type=Path,
        metavar="DIR",
        help=f"also check short lists on {', '.join(cardinality.PUBLIC_FILES)} in this folder",
    )
    usual = vars(parser.parse_args([]))
    add = parser.add_argument_group("your own table, instead of the models and tables").add_argument
    add("--data", type=Path, metavar="FILE", help="a CSV file")
    add("--components", type=at_least(1), default=held_out.COMPONENTS, metavar="K")
    add("--drop", nargs="+", action="extend", default=[], metavar="COLUMN", help="leave these out")
    add("--standardize", action="store_true", help="scale each column to unit variance")
    Layout.add_flags(parser)
    flags = parser.parse_args(argv)
    if flags.data and (flags.part == "short-lists" or flags.public_tables):
        parser.error("--data runs only the comparison of methods; see experiments.compare")
    for name, value in vars(flags).items():
        if not flags.data and name not in usual and value != parser.get_default(name):
            parser.error(f"--{name.replace('_', '-')} needs --data")
    return flags


if __name__ == "__main__":
    main()
