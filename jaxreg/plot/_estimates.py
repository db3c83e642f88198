"""A picture of estimates with their intervals."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, StrMethodFormatter

from jaxreg._inference.estimates import Estimates
from jaxreg._inference.wald import TTest
from jaxreg.plot._common import MOST_TICKS, axes_or_new, labels_for, name_ticks


def estimates(
    result: Estimates | TTest,
    *,
    names: Sequence[str] | None = None,
    level: float = 0.95,
    exponentiate: bool = False,
    top: int = 25,
    ax: Axes | None = None,
) -> Axes:
    """Draw each estimate with its interval. A dot is hollow if its interval covers zero.

    Intervals hold one at a time. Where `top` picks some from many, those shown look surer than they
    are, and `discoveries` says which to believe.

    Args:
        result: One result of `ols` or `glm_inference`, whose slopes are drawn; or one `TTest`, as
            from `t_test`, `lasso_test`, `edge_test` or `loading_test`.
        names: As for the result's `to_frame`.
        level: The probability that an interval covers.
        exponentiate: Whether to draw ratios, such as odds ratios, on a logarithmic axis.
        top: The most estimates to draw, up to 40. If there are more, the largest statistics win.
        ax: Where to draw.
    """
    if not 1 <= top <= MOST_TICKS:
        raise ValueError(f"top must be between 1 and {MOST_TICKS}, not {top}")
    labels, table = _rows_of(result, names, level)
    size = np.nan_to_num(np.abs(table["t"]), nan=-1)
    shown = np.sort(np.argsort(-size, kind="stable")[:top])
    estimate, lower, upper = (table[column][shown] for column in ("estimate", "lower", "upper"))
    has_interval, excludes_zero = ~np.isnan(lower), (lower > 0) | (upper < 0)
    if np.isnan(estimate).all():
        raise ValueError("there is no estimate to draw; jaxreg.check says why")
    # Without an interval, an estimate may be one of many that fit equally well.
    estimate = np.where(has_interval, estimate, np.nan)
    ax, places = axes_or_new(ax), np.arange(len(shown))
    if exponentiate:
        estimate, lower, upper = np.exp([estimate, lower, upper])
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.xaxis.set_minor_formatter(_PlainMinorLabels(minor_thresholds=(2, 0.5)))

    ax.axvline(float(exponentiate), color="0.3", linewidth=0.8)
    ax.hlines(places, lower, upper, color="C0")
    ax.scatter(estimate, places, c=np.where(excludes_zero, "C0", "w"), edgecolors="C0", zorder=3)
    ticks = [labels[i] + " (no test)" * (not ok) for i, ok in zip(shown, has_interval, strict=True)]
    name_ticks(ax.yaxis, labels_for(None, ticks, len(ticks)))
    title = f"{'Ratio' if exponentiate else 'Estimate'}, with its {100 * level:g}% interval"
    picked = f"The {top} largest statistics of {len(labels)}" if len(labels) > top else ""
    ax.set(xlabel=title, ylabel=picked, ylim=(len(shown) - 0.5, -0.5))
    return ax


class _PlainMinorLabels(LogFormatter):
    """Label the ticks that matplotlib would, but as 0.6 and not as 6e−01."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:g}" if super().__call__(x, pos) else ""


def _rows_of(
    result: Estimates | TTest, names: Sequence[str] | None, level: float
) -> tuple[list[str], dict[str, np.ndarray]]:
    """A label for each test, and the columns of `to_frame`."""
    if isinstance(result, Estimates):
        labels, table = _rows_of(result.t_test(), result._labels(names), level)
        slopes = slice(int(result._sampling.intercept), None)
        return labels[slopes], {title: column[slopes] for title, column in table.items()}
    if not isinstance(result, TTest):
        raise TypeError(
            f"result must have standard errors, and a {type(result).__name__} has none; see "
            "glm_inference and lasso_test"
        )
    rows, table = result._table(names, level)
    return [row if isinstance(row, str) else " – ".join(row) for row in rows], table
