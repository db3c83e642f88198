"""A least-squares fit in words and as a table."""

from typing import TYPE_CHECKING

import numpy as np

from jaxreg._core.results import Status

if TYPE_CHECKING:
    from jaxreg._least_squares.ols_fit import OLSFit

_TITLES_AND_STYLES = {
    "estimate": ("estimate", ".6g"),
    "stderr": ("stderr", ".4g"),
    "t": ("t", ".4g"),
    "p": ("p", ".3g"),
    "lower": ("2.5%", ".4g"),
    "upper": ("97.5%", ".4g"),
}
_PERFECT = "This is a perfect fit: the residuals are only rounding, so there are no tests."


def coefficient_columns(fit: "OLSFit", level: float) -> dict[str, np.ndarray]:
    """Each parameter's estimate, test and limits, for one concrete fit."""
    test = fit.t_test()
    lower, upper = np.asarray(test.interval(level)).T
    columns = (fit.params, test.stderr, test.statistic, test.p_value, lower, upper)
    return dict(zip(_TITLES_AND_STYLES, map(np.asarray, columns), strict=True))


def summary_text(fit: "OLSFit", labels: list[str]) -> str:
    """The text of `OLSFit.summary`."""
    notes = [_PERFECT] if fit.perfect_fit else [f"Note: {text}." for text in cautions(fit)]
    return "\n".join([*_coefficient_table(fit, labels), "", *_overall_figures(fit), *notes])


def cautions(fit: "OLSFit") -> list[str]:
    """What limits the robust inference of one concrete fit."""
    sampling = fit._sampling
    found: list[str] = []
    if int(fit.df_resid) == 0 or fit.perfect_fit:
        return found
    lost = int((np.isnan(np.asarray(fit.stderr)) & np.asarray(fit.estimable)).sum())
    count = 0 if sampling.n_leverage_one is None else int(sampling.n_leverage_one)
    by_cluster = sampling.cluster_df is not None
    if count and by_cluster:
        clusters = "1 cluster has" if count == 1 else f"{count} clusters have"
        found.append(
            f"{clusters} leverage 1: a column, or a combination of columns, varies in one cluster "
            "only, as when one cluster is treated. Its clustered error is far too small; the "
            "errors that do not depend on it stand"
        )
    if count and not by_cluster:
        rows = "1 row has" if count == 1 else f"{count} rows have"
        outcome = "too small, or NaN" if sampling.leverage_one_span is None else "NaN"
        found.append(
            f"{rows} leverage 1, and so no residual. The {fit.cov_type} errors that depend on such "
            f"a row are {outcome}; the others stand. ols_diagnostics gives the leverages"
        )
    elif lost:
        found.append(
            f"the {fit.cov_type} covariance is singular, and {lost} of the standard errors would "
            "be only rounding, so they are NaN"
        )
    n_slopes = int(np.asarray(sampling.kept).sum()) - sampling.intercept
    if sampling.cluster_df is not None and (df := int(sampling.cluster_df)) < n_slopes:
        found.append(
            f"{df + 1} clusters are too few to test all {n_slopes} slopes together, so F tests of "
            f"more than {df} are NaN"
        )
    return found


def _coefficient_table(fit: "OLSFit", labels: list[str]) -> list[str]:
    width = max(map(len, labels))
    lines = [label.ljust(width) for label in ["", *labels]]
    for name, values in coefficient_columns(fit, 0.95).items():
        title, style = _TITLES_AND_STYLES[name]
        cells = [title, *(format(value, style) for value in values.tolist())]
        width = max(map(len, cells)) + 2
        lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
    notes = ["", *("" if known else "  not estimable" for known in fit.estimable.tolist())]
    return [line + note for line, note in zip(lines, notes, strict=True)]


def _overall_figures(fit: "OLSFit") -> list[str]:
    sampling, test, df, r2 = fit._sampling, fit.f_test(), int(fit.df_resid), float(fit.r2)
    n_slopes, test_df = int(test.df_num), int(test.df_resid)
    adjusted = 1 - (1 - r2) * (df + n_slopes) / df if df else np.nan
    about_zero = "" if sampling.intercept else " (uncentred, as the model has no intercept)"
    lines = [
        f"Residual standard error {float(sampling.sigma):.4g} on {df} degrees of freedom",
        f"R-squared {r2:.4f}, adjusted {adjusted:.4f}{about_zero}",
    ]
    if n_slopes:
        lines.append(
            f"F {float(test.statistic):.4g} on {n_slopes} and {test_df} degrees of freedom, "
            f"p {float(test.p_value):.3g}"
        )
    covariance = fit.cov_type
    if sampling.cluster_df is not None:
        covariance += f" ({test_df + 1} clusters, so tests have {test_df} degrees of freedom)"
    return [*lines, f"Covariance {covariance}, status {Status(int(fit.info.status)).name}"]
