"""Ridge, PCR and lasso paths on the diabetes data, cross-validated on the same folds."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.datasets import load_diabetes

import jaxreg
from experiments import figures
from jaxreg import plot

# 442 rows make 13 folds of equal size, so the mean over folds is the mean over rows.
N_FOLDS = 13

Estimator = Callable[..., jaxreg.LinearFit]


def run(key: jax.Array, n_lams: int, folder: Path) -> pd.DataFrame:
    """Draw each path above its test error, and give one row for each method's best setting."""
    table, response = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X, y = ((table - table.mean()) / table.std(ddof=0)).to_numpy(), response.to_numpy()
    figure, axes = figures.grid(2, 3, size=(11.5, 6.4), sharex="col", sharey="row")
    grids: dict[str, tuple[Estimator, np.ndarray]] = {
        "Ridge": (jaxreg.ridge, np.geomspace(1e-2, 1e5, n_lams)),
        "PCR": (jaxreg.pcr, np.arange(X.shape[1] + 1)),
    }
    rows = []
    for (name, (estimator, grid)), (top, bottom) in zip(grids.items(), axes.T[:2], strict=True):
        path, fold_mse = jaxreg.check(_sweep(estimator, grid, key, X, y))
        plot.path(path, ax=top)
        rows.append(_best(name, grid, np.asarray(fold_mse)))
        _draw_error(bottom, grid, np.asarray(fold_mse))

    lams = jaxreg.lasso_lams(X, y, n_lams=n_lams, standardize=True)
    chosen = jaxreg.lasso_cv(key, X, y, lams, n_folds=N_FOLDS, standardize=True)
    plot.path(jaxreg.lasso_path(X, y, lams), names=list(table), ax=axes[0, 2])
    plot.cv(chosen, ax=axes[1, 2])
    rows.append(_best("Lasso", np.asarray(lams), np.asarray(chosen.fold_mse)))

    for row, (top, bottom) in zip(rows, axes.T, strict=True):
        top.axvline(row["best_setting"], color="0.3", linestyle="--")
        top.set(title=row["method"], ylabel="Coefficient of the standardised variable")
        bottom.set_xlabel("Number of components" if row["method"] == "PCR" else "Penalty λ")
    for ax in axes.flat:
        ax.label_outer()
    figures.save(figure, folder / "paths.png")
    return pd.DataFrame(rows)


@partial(jax.jit, static_argnums=0)
def _sweep(
    estimator: Estimator, grid: jax.Array, key: jax.Array, X: jax.Array, y: jax.Array
) -> tuple[jaxreg.LinearFit, jax.Array]:
    """The fits to all rows along the grid, and each fold's test error along it."""

    def path(X: jax.Array, y: jax.Array) -> jaxreg.LinearFit:
        return jax.vmap(lambda setting: estimator(X, y, setting, standardize=True))(grid)

    def error(train: tuple[jax.Array, jax.Array], test: tuple[jax.Array, jax.Array]) -> jax.Array:
        return ((path(*train).predict(test[0]) - test[1][None]) ** 2).mean(axis=1)

    return path(X, y), jaxreg.cross_validate(key, error, (X, y), N_FOLDS)


def _mean_and_stderr(fold_mse: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return fold_mse.mean(axis=0), fold_mse.std(axis=0, ddof=1) / np.sqrt(len(fold_mse))


def _best(method: str, grid: np.ndarray, fold_mse: np.ndarray) -> dict[str, object]:
    mean, stderr = _mean_and_stderr(fold_mse)
    j = mean.argmin()
    return {"method": method, "best_setting": grid[j], "cv_mse": mean[j], "stderr": stderr[j]}


def _draw_error(ax: Axes, grid: np.ndarray, fold_mse: np.ndarray) -> None:
    mean, stderr = _mean_and_stderr(fold_mse)
    ax.plot(grid, mean)
    ax.fill_between(grid, mean - stderr, mean + stderr, alpha=0.2)
    ax.axvline(grid[mean.argmin()], color="0.3", linestyle="--")
    ax.set_ylabel("Mean squared test error")
