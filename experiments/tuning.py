"""Tune one lasso penalty per feature by the gradient of validation error, against lasso_cv."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from sklearn.datasets import load_diabetes

import jaxreg
from experiments import figures
from experiments.flags import study_parser
from experiments.repetitions import batches, repeat
from experiments.runtime import select_device
from experiments.store import Store
from experiments.tables import write_csv

N_TRAIN = 300
N_FOLDS = 5
LEARNING_RATE = 0.1

Rows = tuple[jax.Array, jax.Array]


def main(argv: Sequence[str] | None = None) -> None:
    """Print the comparison, and write it with every split's errors and a figure."""
    flags = study_parser("tuning", __doc__).parse_args(argv)
    select_device(flags.device)
    n_splits, n_steps = (3, 10) if flags.quick else (100, 100)
    store = Store.open(flags, n_splits=n_splits, n_steps=n_steps, learning_rate=LEARNING_RATE)
    units = {
        f"degree{degree}-split{splits[0]}": partial(run, degree, splits, flags.seed, n_steps)
        for degree in ((1,) if flags.quick else (1, 2))
        for splits in batches(n_splits, flags.device)
    }
    steps = pd.concat(store.run(units).values(), ignore_index=True)
    summary = summarise(steps)
    write_csv(steps, store.folder / "steps.csv")
    write_csv(summary, store.folder / "summary.csv")
    draw(steps, store.folder / "tuning.png")
    print(summary.to_string(index=False, float_format="{:.4g}".format))
    print(f"\nMeans over {n_splits} splits. Times leave out compilation.")
    print(f"Wrote summary.csv, steps.csv and tuning.png to {store.folder}")


def diabetes(degree: int) -> tuple[np.ndarray, np.ndarray]:
    """The ten measurements and, at degree 2, their products; and the disease's progression."""
    table, y = load_diabetes(return_X_y=True, as_frame=True)
    X = np.asarray(jaxreg.polynomial_basis(table, degree))
    # Sex has two values, so its square only repeats it.
    is_repeat = np.isclose(np.abs(np.triu(np.corrcoef(X.T), 1)), 1).any(axis=0)
    return X[:, ~is_repeat], y.to_numpy()


def run(degree: int, splits: range, seed: int, n_steps: int) -> pd.DataFrame:
    """One row for each split and step. Step 0 is `lasso_cv`; the last is the tuned lasso."""
    X, y = diabetes(degree)
    generators = [np.random.default_rng([seed, split]) for split in splits]
    orders = np.stack([generator.permutation(len(y)) for generator in generators])
    train, test = ((X[rows], y[rows]) for rows in np.split(orders, [N_TRAIN], axis=1))
    fold_seeds = np.array([generator.integers(2**31) for generator in generators], np.int32)

    chosen = repeat(choose_one_penalty, fold_seeds, train)
    lam = jaxreg.check(chosen.value).lam_min
    tuned = repeat(tune, fold_seeds, train, lam, n_steps=n_steps).after(chosen)
    log_weights, validation_mse, n_unsound = tuned.value
    fits, test_mse = jaxreg.check(repeat(assess, train, test, lam, log_weights).value)
    split, step = np.meshgrid(splits, range(n_steps + 1), indexing="ij")
    columns = {
        "split": split,
        "step": step,
        "validation_mse": validation_mse,
        "test_mse": test_mse,
        "nonzeros": fits.df,
        "fits_not_ok": n_unsound,
    }
    frame = pd.DataFrame({"features": X.shape[1], **{k: v.ravel() for k, v in columns.items()}})
    for clock in ("seconds", "cpu_seconds"):
        times = {0: getattr(chosen, clock), n_steps: getattr(tuned, clock)}
        frame[clock] = frame.step.map(times) / len(splits)
    return frame


def choose_one_penalty(fold_seed: jax.Array, train: Rows) -> jaxreg.LassoCV:
    """The baseline, and the tuning's starting point."""
    return jaxreg.lasso_cv(jax.random.key(fold_seed), *train, n_folds=N_FOLDS, standardize=True)


def tune(
    fold_seed: jax.Array, train: Rows, lam: jax.Array, *, n_steps: int
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Descend the error on `lasso_cv`'s folds by Adam, in the logarithm of each penalty weight.

    Returns:
        Before each step and after the last: the log weights, their validation error, and the
        number of folds whose fit is not OK.
    """

    def validation_mse(log_weights: jax.Array) -> tuple[jax.Array, jax.Array]:
        on_fold = partial(_fit_and_test, lam=lam, log_weights=log_weights)
        fits, errors = jaxreg.cross_validate(jax.random.key(fold_seed), on_fold, train, N_FOLDS)
        return errors.mean(), (~fits.info.ok).sum()

    def step(carry: tuple[jax.Array, Any], _: None) -> Any:
        log_weights, state = carry
        scores, gradient = jax.value_and_grad(validation_mse, has_aux=True)(log_weights)
        change, state = optimiser.update(gradient, state)
        return (optax.apply_updates(log_weights, change), state), (log_weights, *scores)

    optimiser, start = optax.adam(LEARNING_RATE), jnp.zeros_like(train[0][0])
    return jax.lax.scan(step, (start, optimiser.init(start)), length=n_steps + 1)[1]


def assess(
    train: Rows, test: Rows, lam: jax.Array, log_weights: jax.Array
) -> tuple[jaxreg.LassoFit, jax.Array]:
    """Each step's fit to all the training rows, and its error on rows that tuning never saw."""
    return jax.lax.map(partial(_fit_and_test, train, test, lam), log_weights)


def summarise(steps: pd.DataFrame) -> pd.DataFrame:
    """Means over splits. `change` is in test error from `lasso_cv`, paired by split."""
    methods = {0: "lasso_cv", steps.step.max(): "per feature"}
    ends = steps.assign(
        method=steps.step.map(methods),
        change=_change_from_start(steps, "test_mse"),
        fits_not_ok=steps.groupby(["features", "split"]).fits_not_ok.cumsum(),
    ).dropna(subset="method")
    means = {name: (name, "mean") for name in ("validation_mse", "test_mse", "change")}
    summary = ends.groupby(["features", "method"]).agg(
        **means,
        change_stderr=("change", "sem"),
        splits_better=("change", lambda change: (change < 0).sum()),
        **{name: (name, "mean") for name in ("nonzeros", "seconds", "cpu_seconds")},
        fits_not_ok=("fits_not_ok", "sum"),
    )
    return summary.reset_index()


def draw(steps: pd.DataFrame, path: Path) -> None:
    """How both errors move from those of `lasso_cv`, with two standard errors."""
    tables = steps.groupby("features")
    figure, axes = figures.grid(1, len(tables), size=(4.5 * len(tables), 3.4), sharey=True)
    for ax, (features, table) in zip(axes.flat, tables, strict=True):
        for column, label in (("test_mse", "Test rows"), ("validation_mse", "Validation folds")):
            change = _change_from_start(table, column).groupby(table.step)
            mean, margin = change.mean(), 2 * change.sem()
            ax.plot(mean, label=label)
            ax.fill_between(mean.index, mean - margin, mean + margin, alpha=0.2)
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.set(title=f"Diabetes data, {features} features", xlabel="Adam step")
    axes[0, 0].set_ylabel("Squared error minus lasso_cv's")
    axes[0, 0].legend(title="Mean ± 2 standard errors", fontsize="small", title_fontsize="small")
    figures.save(figure, path)


def _fit_and_test(
    train: Rows, test: Rows, lam: jax.Array, log_weights: jax.Array
) -> tuple[jaxreg.LassoFit, jax.Array]:
    fit = jaxreg.lasso(*train, lam, penalty_weights=jnp.exp(log_weights), standardize=True)
    return fit, jnp.mean((fit.predict(test[0]) - test[1]) ** 2)


def _change_from_start(steps: pd.DataFrame, column: str) -> pd.Series:
    return steps[column] - steps.groupby(["features", "split"])[column].transform("first")


if __name__ == "__main__":
    main()
