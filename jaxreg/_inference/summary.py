"""The tests of one concrete fit, as a table and in words."""

import numpy as np
from jax import Array

from jaxreg._inference.sampling import Sampling
from jaxreg._inference.wald import FTest

_TITLES_AND_STYLES = {
    "estimate": ("estimate", ".6g"),
    "stderr": ("stderr", ".4g"),
    "t": ("t", ".4g"),
    "p": ("p", ".3g"),
    "lower": ("2.5%", ".4g"),
    "upper": ("97.5%", ".4g"),
}


def coefficient_table(
    labels: list[str], columns: dict[str, np.ndarray], estimable: Array, is_normal: bool
) -> list[str]:
    """The lines of a table of the columns of `to_frame` at the level 0.95."""
    width = max(map(len, labels))
    lines = [label.ljust(width) for label in ["", *labels]]
    for name, values in columns.items():
        title, style = _TITLES_AND_STYLES[name]
        title = "z" if is_normal and title == "t" else title
        cells = [title, *(format(value, style) for value in values.tolist())]
        width = max(map(len, cells)) + 2
        lines = [line + cell.rjust(width) for line, cell in zip(lines, cells, strict=True)]
    notes = ["", *("" if known else "  not estimable" for known in np.asarray(estimable).tolist())]
    return [line + note for line, note in zip(lines, notes, strict=True)]


def describe_f_test(test: FTest) -> list[str]:
    """A line for the test of all the slopes, unless there are none."""
    if int(test.df_num) == 0:
        return []
    statistic, df_num, p = float(test.statistic), int(test.df_num), f"p {float(test.p_value):.3g}"
    if np.isinf(test.df_resid):
        return [f"Wald chi-squared {statistic * df_num:.4g} on {df_num} degrees of freedom, {p}"]
    return [f"F {statistic:.4g} on {df_num} and {int(test.df_resid)} degrees of freedom, {p}"]


def describe_covariance(sampling: Sampling, cov_type: str) -> str:
    """The kind of covariance, and what its clusters leave for the tests."""
    if sampling.cluster_df is None:
        return cov_type
    df = int(sampling.cluster_df)
    return f"{cov_type} ({df + 1} clusters, so tests have {df} degrees of freedom)"


def cautions(sampling: Sampling, cov_type: str, n_lost: int) -> list[str]:
    """What limits robust inference, given how many estimable parameters have a NaN error."""
    found = []
    count = 0 if sampling.n_leverage_one is None else int(sampling.n_leverage_one)
    is_clustered = sampling.cluster_df is not None
    if count and is_clustered:
        clusters = "1 cluster has" if count == 1 else f"{count} clusters have"
        found.append(
            f"{clusters} leverage 1: a column, or a combination of columns, varies in one cluster "
            "only, as when one cluster is treated. Its clustered error is far too small; the "
            "errors that do not depend on it stand"
        )
    if count and not is_clustered:
        rows = "1 row has" if count == 1 else f"{count} rows have"
        outcome = "too small, or NaN" if sampling.leverage_one_span is None else "NaN"
        hint = ". ols_diagnostics gives the leverages" if sampling.normal_df is None else ""
        found.append(
            f"{rows} leverage 1, and so no residual. The {cov_type} errors that depend on such "
            f"a row are {outcome}; the others stand{hint}"
        )
    elif n_lost:
        found.append(
            f"the {cov_type} covariance is singular or indefinite: {n_lost} of the variances "
            "would be only rounding, or with two-way clusters negative, so their errors are NaN"
        )
    n_slopes = sampling.count_slopes()
    if sampling.cluster_df is not None and (df := int(sampling.cluster_df)) < n_slopes:
        found.append(
            f"{df + 1} clusters are too few to test all {n_slopes} slopes together, so F tests of "
            f"more than {df} are NaN"
        )
    return found
