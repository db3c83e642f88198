"""What a plain call says when some tests cannot be made."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxreg._debiased.penalty_rules import SQUARE_ROOT_GRID

UNCERTIFIED = (
    "one of the lassos behind the tests could not be certified, as can happen when columns are "
    "nearly dependent"
)


def require_rows(function: str, n: int) -> None:
    """Centring takes one degree of freedom, and the noise needs more than one."""
    if n < 3:
        raise ValueError(f"{function} needs at least 3 rows, and X has {n}")


def why_untestable(X: Any, lost: np.ndarray, names: Sequence[str]) -> str:
    """Explain the first of the columns `lost`, whose tests are NaN."""
    table, j = np.asarray(X, float), lost[0]
    centred = table - table.mean(axis=0)
    lengths = np.where(np.ptp(table, axis=0) > 0, np.linalg.norm(centred, axis=0), np.inf)
    correlation = np.abs(centred[:, j] @ centred) / lengths[j] / lengths
    correlation[j] = 0
    if np.isinf(lengths[j]):
        cause = "is constant"
    elif 1 - correlation.max() ** 2 < 2 * SQUARE_ROOT_GRID[-1] ** 2:
        cause = f"is a copy of {names[correlation.argmax()]!r}, or nearly so; drop one of them"
    else:
        cause = (
            "is nearly a combination of the others, as in a full set of dummies, or needs more of "
            "them to explain it than half the number of rows"
        )
    others = f", as are those of {len(lost) - 1} more" * (len(lost) > 1)
    return f"the tests of column {names[j]!r} are NaN{others}: it {cause}"
