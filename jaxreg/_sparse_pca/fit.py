"""The compiled cores of sparse PCA: from data to loadings, variances and a status."""

import functools
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxreg._core.compiling import iterative_core
from jaxreg._core.derivatives import blank_if_failed, not_differentiable
from jaxreg._core.results import Info, combine_infos, has_failed, make_info, result, static
from jaxreg._core.validity import all_valid
from jaxreg._data.gram import Quadratic, Rows, cheapest_form
from jaxreg._data.grid import usable_penalties
from jaxreg._data.moments import CoreData
from jaxreg._kernels.factor import factor_kernel
from jaxreg._kernels.forms import Factored, Kernel
from jaxreg._pca.api import PCAFit
from jaxreg._pca.components import (
    Decomposition,
    adjusted_variances,
    decompose,
    fit_fields,
    orientation,
)
from jaxreg._sparse_pca.b_step import Tuning, factored_step, quadratic_step
from jaxreg._sparse_pca.doubts import Doubts
from jaxreg._sparse_pca.rounds import Alternation, alternate
from jaxreg._sparse_pca.stationary import stationary_point

_NO_DERIVATIVE = (
    "sparse PCA with a selected penalty or adaptive weights has no derivative; "
    "spca at a given lam has one"
)
# With a ridge, more variables than rows can be active; a selected path has room for this many.
_RIDGE_ROOM = 256


@result
class SparsePCAFit(PCAFit):
    """Sparse components: a `PCAFit` whose loadings have exact zeros and need not be orthogonal.

    `variance` is adjusted: each component gets only what the earlier ones left unexplained. An
    empty component has zero loadings and zero variance. `info.n_iter` counts rounds.

    Attributes:
        A: The orthonormal targets of the last B-step, shape (p, k).
        B: The loadings before scaling to unit length, shape (p, k).
        lam: Each component's penalty, given or selected; shape (k,).
        n_nonzero: Each component's number of non-zeros.
        score: The criterion's value for each component.
    """

    A: Array
    B: Array
    lam: Array
    n_nonzero: Array
    score: Array


@result
class Request:
    """The settings of a public call, coerced but not yet validated.

    Attributes:
        criterion: The charge c for each non-zero.
        is_named: Whether c came from a name, and so should follow the data's units.
    """

    lam: Array | None
    criterion: Array
    is_named: Array
    max_nonzero: Array | None
    ridge: Array | None
    n_rounds: Array
    tol: Array
    max_iter: Array
    k: int = static()
    standardize: bool = static()

    @property
    def arrays(self) -> dict[str, Array | None]:
        """The arrays by argument name, for validation and error messages."""
        names = ("lam", "criterion", "max_nonzero", "ridge", "n_rounds", "tol", "max_iter")
        return {name: getattr(self, name) for name in names}


class Judged(NamedTuple):
    """A fit, and for `spca` at a given λ in float32 the doubts that its status covers."""

    fit: SparsePCAFit
    doubts: Doubts | None


@iterative_core(lambda _, request, adaptive: 8 if request.lam is None or adaptive else 64)
def fit_with_covariance(data: CoreData, request: Request, *, adaptive: bool) -> Judged:
    """SPCA, or with adaptive weights SAS-PCA: the kernel is S itself."""
    is_stationary = request.lam is not None and not adaptive
    if not is_stationary:
        data, request = not_differentiable(_NO_DERIVATIVE, (data, request))
    parts = decompose(data, request.k, request.standardize)
    cov = cheapest_form(parts.cov) if isinstance(parts.cov, Rows) else parts.cov
    tuning = _tuning(parts, request, jnp.where(request.is_named, parts.total / len(parts.mean), 1))
    if is_stationary:
        rounds, doubts = stationary_point(cov, parts, tuning)
        return _package(data, request, parts, cov, tuning, rounds, doubts=doubts)
    if isinstance(cov, Rows) and request.ridge is not None:
        room = min(max(2 * cov.max_active, _RIDGE_ROOM), cov.matrix.shape[1])
        cov = replace(cov, max_active=room)
    b_step = functools.partial(quadratic_step, cov, tuning=tuning, adaptive=adaptive)
    rounds = alternate(cov, parts.vectors, b_step, request.n_rounds, keep_empty=True)
    return _package(data, request, parts, cov, tuning, rounds)


@iterative_core(8)
def fit_with_kernel(
    data: CoreData, request: Request, kernel: Kernel | None, *, keep_empty: bool
) -> Judged:
    """GAS-PCA; with no kernel, the factor kernel of the same decomposition."""
    data, request, kernel = not_differentiable(_NO_DERIVATIVE, (data, request, kernel))
    parts = decompose(data, request.k, request.standardize)
    kernel = factor_kernel(parts) if kernel is None else kernel
    form, tuning = kernel._form, _tuning(parts, request, 1.0)
    if isinstance(form, Factored):
        b_step = functools.partial(factored_step, form, tuning=tuning)
    else:
        b_step = functools.partial(quadratic_step, form, tuning=tuning, adaptive=True)
    n_rounds = jnp.where(has_failed(kernel.info.status), 0, request.n_rounds)
    rounds = alternate(parts.cov, parts.vectors, b_step, n_rounds, keep_empty)
    return _package(data, request, parts, parts.cov, tuning, rounds, kernel.info)


def _tuning(parts: Decomposition, request: Request, unit: Array | float) -> Tuning:
    p, shape = len(parts.mean), (request.k,)
    lam, ridge = request.lam, request.ridge
    max_nonzero = p if request.max_nonzero is None else request.max_nonzero
    return Tuning(
        lam=None if lam is None else jnp.broadcast_to(usable_penalties(lam), shape),
        charge=request.criterion * unit / parts.n,
        max_nonzero=jnp.broadcast_to(jnp.asarray(max_nonzero, jnp.int32), shape),
        ridge=None if ridge is None else jnp.where(all_valid(ridge=ridge), ridge, 0),
        tol=jnp.where(request.tol >= 0, request.tol, jnp.inf),
        max_iter=request.max_iter,
    )


def _package(
    data: CoreData,
    request: Request,
    parts: Decomposition,
    cov: Quadratic,
    tuning: Tuning,
    rounds: Alternation,
    *inherited: Info,
    doubts: Doubts | None = None,
) -> Judged:
    step = rounds.step
    sign = orientation(step.B)
    # Flipping would print zeros as -0.
    B, loadings = (jnp.where(rows == 0, 0, rows * sign) for rows in (step.B, rounds.loadings))
    df = (step.B != 0).astype(B.dtype).sum(axis=1)
    in_doubt = jnp.asarray(False) if doubts is None else doubts.any()
    own = make_info(
        error=step.error,
        valid=parts.valid & all_valid(**request.arrays),
        converged=(step.error <= tuning.tol) & step.complete & ~in_doubt,
        nonempty=df > 0,
    )
    info = replace(combine_infos(own, *inherited), n_iter=rounds.count)
    values = {
        **fit_fields(parts, loadings, adjusted_variances(cov.times(loadings) @ loadings.T)),
        "n_nonzero": df.astype(jnp.int32),
        "A": (rounds.A * sign).T,
        "B": B.T,
        "lam": step.lam,
        "score": step.loss + tuning.charge * df,
    }
    return Judged(SparsePCAFit(**blank_if_failed(info, values, (data, request)), info=info), doubts)
