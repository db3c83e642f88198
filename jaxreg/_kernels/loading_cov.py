"""The bootstrap covariance of each principal direction, found in the space of the scores."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg._core.arguments import require_affordable
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed, not_differentiable
from jaxreg._core.factorisations import eigh
from jaxreg._core.linalg import mirror, nonzero_or_one
from jaxreg._core.platforms import precise
from jaxreg._core.results import Info, make_info, result, static
from jaxreg._data.moments import Data, Moments, data_shape
from jaxreg._kernels.forms import NO_DENSE_KERNEL
from jaxreg._pca.components import Decomposition, decompose
from jaxreg._resampling.replicates import over_keys
from jaxreg._resampling.running import Plan


@result
class LoadingCov:
    """The covariance Ĉⱼ of each principal direction over bootstrap replicates.

    Attributes:
        n: The number of rows in the data (static).
        info: Status and diagnostics, which pass on to the kernels.
    """

    _basis: Array
    _score_cov: Array
    _rank: Array
    n: int = static()
    info: Info

    @precise
    def dense(self) -> Array:
        """The matrices Ĉⱼ, shape (..., k, p, p)."""
        require_dense_fits(self)
        return from_scores(self._basis, self._score_cov)


def from_scores(basis: Array, matrices: Array) -> Array:
    """Carry (k, r, r) matrices into the space of the variables, given an (r, p) basis."""
    return mirror(jnp.einsum("...ap,...kab,...bq->...kpq", basis, matrices, basis))


def require_dense_fits(boot: LoadingCov) -> None:
    """Refuse k matrices of p × p where they would be too large."""
    p = boot._basis.shape[-1]
    require_affordable("a dense kernel", (*boot._score_cov.shape[:-2], p, p), NO_DENSE_KERNEL)


def score_width(data: Data) -> int:
    """How many principal directions can carry variance."""
    n, p = data_shape(data)
    return p if isinstance(data, Moments) else min(n - 1, p)


def bootstrap_loadings(
    key: Array,
    data: Data,
    *,
    k: int,
    n_replicates: int,
    resample: str,
    standardize: bool,
    plan: Plan,
) -> LoadingCov:
    """A replicate lies in the span of the data, so its cost does not grow with p."""
    n, parts = data_shape(data)[0], _all_directions(data, standardize=standardize)

    @precise
    def directions(key: Array, parts: Decomposition) -> Array:
        unit = nonzero_or_one(parts.values[0])
        if resample == "rows":
            scores = parts.cov.matrix @ parts.vectors.T / jnp.sqrt(unit)
            drawn = scores[jax.random.randint(key, (n,), 0, n)]
            root = drawn - drawn.mean(axis=0, keepdims=True)
        else:
            root = _bartlett_factor(key, n - 1, len(parts.values), unit.dtype)
            root *= jnp.sqrt(parts.values / unit)[None]
        vectors = eigh(root.T @ root)[1][:, ::-1][:, :k].T
        # In score space the sample's own direction j is the j-th axis: point the same way.
        return jnp.where(jnp.diagonal(vectors)[:, None] < 0, -vectors, vectors)

    draws = over_keys(key, directions, lambda *both: both, parts, n_replicates, plan)
    return _covariance_of_draws(draws, parts, n=n)


# One program is quicker to call, but cannot stop to move a progress bar.
bootstrap_loadings_at_once = core(bootstrap_loadings)


@core
def _all_directions(data: Data, *, standardize: bool) -> Decomposition:
    data = not_differentiable("kernels.bootstrap has no derivative; use lax.stop_gradient", data)
    return decompose(data, score_width(data), standardize)


@core
def _covariance_of_draws(draws: Array, parts: Decomposition, *, n: int) -> LoadingCov:
    n_replicates, k, _ = draws.shape
    draws -= draws.mean(axis=0, keepdims=True)
    score_cov = jnp.einsum("bki,bkj->kij", draws, draws) / (n_replicates - 1)
    info = make_info(error=jnp.zeros((), draws.dtype), valid=parts.valid, solvable=parts.rank >= k)
    return LoadingCov(
        _basis=parts.vectors,
        _score_cov=blank_if_failed(info, score_cov, ()),
        _rank=jnp.minimum(parts.rank, n_replicates - 1),
        n=n,
        info=info,
    )


def _bartlett_factor(key: Array, df: int, width: int, dtype: jnp.dtype) -> Array:
    """R such that RᵀR is Wishart(df, I), at a cost that does not grow with df."""
    if df <= 2 * width:
        return jax.random.normal(key, (df, width), dtype)
    normal_key, chi_key = jax.random.split(key)
    squares = jax.random.chisquare(chi_key, df - jnp.arange(width, dtype=dtype), dtype=dtype)
    upper = jnp.triu(jax.random.normal(normal_key, (width, width), dtype), 1)
    return upper + jnp.diag(jnp.sqrt(squares))
