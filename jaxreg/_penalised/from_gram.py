"""The lasso given its Gram matrix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.accuracy import DEFAULT_TOL
from jaxreg._core.arguments import (
    as_floats,
    as_parameter,
    as_stopping,
    require_shape,
    require_square,
)
from jaxreg._core.batching import grouped
from jaxreg._core.compiling import iterative_core
from jaxreg._core.derivatives import finite_or_zero, nan_where
from jaxreg._core.reporting import checked, with_fallback_if_needed
from jaxreg._core.results import (
    Info,
    Status,
    has_failed,
    is_concrete,
    is_on_host,
    make_info,
    result,
)
from jaxreg._core.validity import all_valid, valid_entries
from jaxreg._data.gram import Gram
from jaxreg._data.grid import N_LAMS, default_grid, usable_penalties
from jaxreg._data.labels import Named, reads_labels
from jaxreg._data.linear_fit import coefficient_frame, n_nonzero
from jaxreg._l1.certificate import ByGram, known_curvature
from jaxreg._l1.problem import default_max_iter, make_problem
from jaxreg._l1.solve import largest_penalty, solve_path
from jaxreg._penalised.messages import stopping_advice
from jaxreg._penalised.model import Limits

if TYPE_CHECKING:
    import pandas as pd

_INDEFINITE = (
    "gram is not positive semidefinite, so the objective has no minimum; "
    "clip its negative eigenvalues or add to its diagonal"
)
_STALLED = (
    "either gram is singular and the objective falls without end, as it can if target is outside "
    "gram's range, or rounding hides the distance from the optimum. A larger lam helps with both"
)


@result
class GramFit(Named):
    """A lasso solved from its Gram matrix.

    Attributes:
        coef: The coefficients, shape (p,), with exact zeros.
        lam: The penalty.
        info: Status and diagnostics.
    """

    coef: Array
    lam: Array
    info: Info

    @property
    def n_nonzero(self) -> Array:
        """The number of non-zero coefficients."""
        coef = np.asarray(self.coef) if is_on_host(self) else self.coef
        return n_nonzero(coef[..., None])

    def to_frame(self, names: Sequence[str] | None = None) -> "pd.DataFrame":
        """A pandas frame with a row for each variable, and a column for each fit of a path.

        Args:
            names: One for each column of `gram`; by default those that the fit remembers.
        """
        return coefficient_frame(self, names)


@reads_labels
def gram_lasso(
    gram: ArrayLike,
    target: ArrayLike,
    lam: ArrayLike,
    *,
    penalty_weights: ArrayLike | None = None,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> GramFit:
    """Minimise ½βᵀGβ − cᵀβ + λ Σ vⱼ|βⱼ|: the lasso when G = XᵀX/n and c = Xᵀy/n.

    Args:
        gram: G, symmetric and positive semidefinite, shape (p, p). It may be singular.
        target: c, shape (p,).
        lam: λ ≥ 0. A `jax.vmap` over it alone costs one path.
        penalty_weights: v, shape (p,); 0 frees a variable and inf excludes it.
        tol: Bound on `info.error`, which covers the optimality conditions and the objective's
            relative distance from the optimum; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots passed plus any Newton steps.

    Returns:
        A `GramFit`.

    Examples:
        >>> import jaxreg
        >>> print(jaxreg.gram_lasso([[1, 0], [0, 1]], [3, 0.5], 1).coef.round(6))
        [2. 0.]
    """
    return _solve("gram_lasso", gram, target, lam, 1.0, penalty_weights, tol, max_iter)


@reads_labels
def gram_lasso_path(
    gram: ArrayLike,
    target: ArrayLike,
    lams: ArrayLike | None = None,
    *,
    l1_ratio: ArrayLike = 1.0,
    penalty_weights: ArrayLike | None = None,
    tol: ArrayLike | None = None,
    max_iter: ArrayLike | None = None,
) -> GramFit:
    """`gram_lasso` at each of `lams`, in one pass.

    Args:
        gram: G, symmetric and positive semidefinite, shape (p, p). It may be singular.
        target: c, shape (p,).
        lams: Penalties, shape (m,), in any order. By default 100, falling geometrically from the
            least that holds every penalised variable at zero to a thousandth of that.
        l1_ratio: The L1 part of the penalty, as in `elastic_net`; 1 is the lasso.
        penalty_weights: v, shape (p,); 0 frees a variable and inf excludes it.
        tol: Bound on `info.error`, which covers the optimality conditions and the objective's
            relative distance from the optimum; 1e-8, or 1e-4 in float32.
        max_iter: Bound on the knots passed plus any Newton steps.

    Returns:
        A `GramFit` whose fields have a leading axis of length m.
    """
    return _solve("gram_lasso_path", gram, target, lams, l1_ratio, penalty_weights, tol, max_iter)


def _solve(
    function: str,
    gram: ArrayLike,
    target: ArrayLike,
    lam: Any,
    l1_ratio: Any,
    penalty_weights: Any,
    tol: ArrayLike | None,
    max_iter: ArrayLike | None,
) -> GramFit:
    matrix, vector = as_floats(gram=gram, target=target)
    p, dtype = require_square("gram", matrix), matrix.dtype
    require_shape("target", vector, (p,))
    lam_name = "lam" if function == "gram_lasso" else "lams"
    if lam is not None or lam_name == "lam":
        lam = as_parameter(lam_name, lam, dtype, (None,) if lam_name == "lams" else ())
    ratio: Any = as_parameter("l1_ratio", l1_ratio, dtype)
    ratio = None if is_concrete(l1_ratio) and np.asarray(l1_ratio) == 1 else ratio
    if penalty_weights is not None:
        penalty_weights = as_parameter("penalty_weights", penalty_weights, dtype, (p,))
    limits = Limits(
        *as_stopping(
            tol, max_iter, dtype, default_tol=DEFAULT_TOL, default_max_iter=default_max_iter(p)
        )
    )
    return checked(
        function,
        lambda: with_fallback_if_needed(_fit, matrix, vector, lam, ratio, penalty_weights, limits),
        {**stopping_advice(limits.max_iter, _STALLED), Status.NO_SOLUTION: _INDEFINITE},
        gram=matrix,
        target=vector,
        l1_ratio=ratio,
        penalty_weights=penalty_weights,
        **limits._asdict(),
        **{lam_name: lam},
    )


@grouped
def _inspect(gram: Array) -> tuple[Array, Array, Array]:
    """Whether G is valid, whether it is semidefinite, and a lower bound on its curvature."""
    quadratic = Gram(matrix=finite_or_zero(gram))
    return all_valid(gram=gram), quadratic.is_semidefinite(), known_curvature(quadratic)


@iterative_core(16)
def _fit(
    gram: Array,
    target: Array,
    lam: Array | None,
    l1_ratio: Array | None,
    penalty_weights: Array | None,
    limits: Limits,
    *,
    fallback: bool,
) -> GramFit:
    valid, convex, curvature = _inspect(lax.stop_gradient(gram))
    valid &= all_valid(
        target=target, l1_ratio=l1_ratio, penalty_weights=penalty_weights, **limits._asdict()
    )
    inputs = (gram, target, lam, l1_ratio, penalty_weights)
    quadratic = Gram(matrix=finite_or_zero((gram + gram.T) / 2))
    problem = make_problem(quadratic, finite_or_zero(target), penalty_weights)
    if lam is None:
        top = largest_penalty(problem, has_free_variables=penalty_weights is not None)
        lam = nan_where(
            ~valid, default_grid(True, None, N_LAMS, gram.dtype).penalties(top, l1_ratio), inputs
        )
    lams, ratio = (
        usable_penalties(lam).ravel(),
        1.0 if l1_ratio is None else jnp.where(valid, l1_ratio, 1),
    )
    # In this unit the best single variable lowers the objective by ½, as the certificate expects.
    unit = problem.target_size
    solution = solve_path(
        replace(problem, target=problem.target / unit),
        ByGram(curvature=curvature),
        jnp.minimum(lams * ratio / unit, jnp.finfo(lam.dtype).max),
        None if l1_ratio is None else lams * (1 - ratio),
        *limits,
        is_lasso=None if l1_ratio is None else jnp.asarray(ratio == 1),
        fallback=fallback,
    )
    solution = jax.tree.map(lambda x: x.reshape(lam.shape + x.shape[1:]), solution)
    info = make_info(
        error=solution.error,
        n_iter=solution.n_iter,
        valid=valid & valid_entries("lam", lam),
        solvable=convex,
        converged=solution.error <= limits.tol,
    )
    coef = nan_where(has_failed(info.status), solution.coef * unit, inputs)
    return GramFit(coef=coef, lam=jnp.asarray(lam), info=info)
