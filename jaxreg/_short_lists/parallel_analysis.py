"""Test whether a table holds any component, and how many, against copies with no correlation.

Flipping signs at random keeps the variance of every row and column, and so allows for heavy-tailed
rows. Permuting each column keeps its distribution, and so allows for skewed columns, which the
capping of rows would otherwise make look correlated. A first component must beat both.

Source: Hong, Sheng and Dobriban (2020) for the flips, here with capped rows and with deflation;
Buja and Eyuboglu (1992) for the permutations.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_static_count, require_key
from jaxreg._core.compiling import core
from jaxreg._core.derivatives import blank_if_failed, finite_or_zero, not_differentiable
from jaxreg._core.factorisations import cholesky, svd
from jaxreg._core.linalg import epsilon, nonzero_or_one, root_mean_square
from jaxreg._core.reporting import checked
from jaxreg._core.results import Batchable, Info, bookkeeping, is_concrete, make_info, result
from jaxreg._core.validity import all_valid
from jaxreg._data.moments import PaddedRows, centred_rows, padded
from jaxreg._inference.wald import as_level
from jaxreg._pca.api import as_standardize
from jaxreg._resampling.replicates import over_keys
from jaxreg._resampling.running import as_plan
from jaxreg._short_lists.capping import as_table, cap_about_centre, column_medians, rows_and_mask

_NO_DERIVATIVE = "the p-values of component_test are counts, and have no derivative"
_BITS = 32


@result
class ComponentTest(Batchable):
    """Sequential tests of "there is no j-th component".

    Attributes:
        p_value: For j = 1, 2, …, shape (max_components,). They never fall, the least possible is
            1/(n_flips + 1), and beyond the rank they are 1.
        info: The status. `n_iter` is the number of flips.
    """

    p_value: Array
    info: Info

    def n_components(self, level: ArrayLike = 0.05) -> Array:
        """How many components are detected: 0 says "nothing here", and more is a ceiling on k.

        Args:
            level: The largest p-value that counts. None can be below 1/(n_flips + 1), so a plain
                call refuses a lower level.
        """
        limit = as_level(level, self.p_value.dtype)
        if is_concrete((limit, self.info)):
            _require_reachable(np.asarray(limit), np.asarray(self.info.n_iter))
        return bookkeeping(lambda _, p, at: (p <= at).sum(-1, dtype=np.int32), self.p_value, limit)


def _require_reachable(level: np.ndarray, n_flips: np.ndarray) -> None:
    """With too few flips, any table at all would seem to hold nothing."""
    if (1 / (n_flips + 1).astype(level.dtype) > level).any():
        raise ValueError(
            f"{n_flips.min()} sign flips give no p-value below 1/{n_flips.min() + 1}, so nothing "
            f"can be detected at level {level:g}; raise n_flips or the level"
        )


class _Observed(NamedTuple):
    """The table X, its capped form Z, and the leading singular vectors of Z.

    Attributes:
        X: The rows less the column medians.
        is_real: Which rows are not padding.
        left: As rows: the constant vector, then the left singular vectors; shape (k + 1, n).
        right: The right singular vectors as rows, shape (k, p).
        statistic: Each squared singular value over the sum of itself and all the smaller ones.
        within_rank: Which singular values are more than rounding error.
    """

    X: Array
    is_real: Array
    Z: Array
    left: Array
    right: Array
    statistic: Array
    within_rank: Array
    valid: Array


def component_test(
    key: Array,
    X: ArrayLike,
    max_components: int,
    *,
    n_flips: int = 99,
    standardize: bool = False,
    batch_size: int | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
) -> ComponentTest:
    """Test whether X holds a first component, a second, and so on, beyond independent noise.

    Step j removes j − 1 components, and compares the fraction of the remaining variance that the
    next one explains with that fraction after random sign flips. Step 1 also compares it with
    tables whose columns are permuted, and keeps the larger p-value. Rows are capped first, as by
    `cap_rows(X, cap=1)`, and must be independent. All detectable correlation counts, so on a real
    table the count is a ceiling on the number of components worth reading.

    Args:
        key: A random key. Flip i uses `jax.random.fold_in(key, i)`.
        X: Observations in rows, shape (n, p).
        max_components: How many to test, at most min(n, p) (static).
        n_flips: The number of sign flips, and of permutations (static). A level of 0.05 needs at
            least 19.
        standardize: Whether to give each variable variance 1 first (static). It costs power when
            the variables already share a unit.
        batch_size: As in `replicate` (static).
        devices: As in `replicate` (static).
        progress: Whether to show a progress bar, as in `replicate` (static).

    Returns:
        A `ComponentTest`.

    Examples:
        >>> import jax, jaxreg, numpy as np
        >>> rng = np.random.default_rng(0)
        >>> X = rng.normal(size=(50, 8)) + 2 * rng.normal(size=(50, 1))
        >>> print(jaxreg.component_test(jax.random.key(0), X, 3).n_components())
        1
    """
    require_key(key)
    rows = as_table("component_test", X)
    k = as_static_count("max_components", max_components, most=min(rows.shape))
    n_flips, standardize = as_static_count("n_flips", n_flips), as_standardize(standardize)
    plan = as_plan(batch_size, devices, progress)

    def compute() -> ComponentTest:
        observed = _observe(padded(rows), k=k, standardize=standardize)
        draws = over_keys(key, _draw, lambda *both: both, observed, n_flips, plan)
        return _conclude(*draws, observed.within_rank, observed.statistic, observed.valid)

    return checked("component_test", compute, X=rows)


@core
def _observe(table: Array | PaddedRows, *, k: int, standardize: bool) -> _Observed:
    table = not_differentiable(_NO_DERIVATIVE, table)
    given, is_real = rows_and_mask(table)
    X = finite_or_zero(given)
    if standardize:
        centred, _, row_weights = centred_rows(table)
        centred = finite_or_zero(centred)
        X = centred / nonzero_or_one(root_mean_square(centred, row_weights))[None]
    X = X - column_medians(X, is_real)[None]
    Z = _capped(X, is_real)
    left, singular, right = svd(Z)
    n = is_real.sum(dtype=Z.dtype)
    noise = 4 * epsilon(Z) * jnp.sqrt(jnp.maximum(n, Z.shape[1])) * singular[0]
    remaining = lax.cumsum(singular**2, reverse=True)
    return _Observed(
        X=X,
        is_real=is_real,
        Z=Z,
        left=jnp.vstack([jnp.where(is_real, lax.rsqrt(n), 0)[None], left[:, :k].T]),
        right=right[:k],
        statistic=(singular**2 / nonzero_or_one(remaining))[:k],
        within_rank=(singular > noise)[:k],
        valid=all_valid(X=given),
    )


def _capped(X: Array, is_real: Array) -> Array:
    """The capped rows, centred and in a unit of their own, given columns of median 0."""
    _, offsets, weights = cap_about_centre(X, is_real, 1.0)
    Z = finite_or_zero(weights[:, None] * offsets)
    return Z / nonzero_or_one(jnp.abs(Z).max())


@core
def _draw(key: Array, observed: _Observed) -> tuple[Array, Array]:
    """Whether one draw of signs reaches each step's statistic, and one permutation the first."""
    Z, k = observed.Z, len(observed.right)
    # The two tests are counted apart, so they may share their random numbers.
    words = _random_words(key, *Z.shape)
    is_flipped = _coin_tosses(words)

    def flip_reaches(j: Array) -> Array:
        index = jnp.arange(k + 1, dtype=jnp.int32)[:, None]
        left = jnp.where(index <= j, observed.left, 0)
        right = jnp.where(index[:k] < j, observed.right, 0)
        rest = Z - left.T @ (left @ Z)
        # The flipped table must lie in the same subspaces as the one that it stands in for.
        F = jnp.where(is_flipped, -rest, rest)
        F = F - left.T @ (left @ F)
        return _reaches(F - (F @ right.T) @ right, observed.statistic[j])

    permuted = _permute_columns(words, observed.X, observed.is_real.sum(dtype=jnp.int32))
    return (
        lax.map(flip_reaches, jnp.arange(k, dtype=jnp.int32)),
        _reaches(_capped(permuted, observed.is_real), observed.statistic[0]),
    )


def _reaches(table: Array, fraction: Array) -> Array:
    """Whether a centred table's first component explains at least this fraction of its variance."""
    gram = table @ table.T if table.shape[0] < table.shape[1] else table.T @ table
    # Ties count against a component, and rounding must not break them.
    bound = fraction * (1 - epsilon(table) ** (2 / 3)) * jnp.trace(gram)
    # Every eigenvalue is below the bound just when this factorisation succeeds, and it costs a
    # small part of what the eigenvalues would.
    factor = cholesky(bound * jnp.eye(len(gram), dtype=table.dtype) - gram)
    return ~(factor[-1, -1] > 0)


def _random_words(key: Array, n: int, width: int) -> Array:
    """Random 32-bit words, shape (n, width). A row's do not depend on n, nor so on padding."""

    def of_row(i: Array) -> Array:
        return jax.random.bits(jax.random.fold_in(key, i), (width,), jnp.uint32)

    return jax.vmap(of_row)(jnp.arange(n, dtype=jnp.int32))


def _coin_tosses(words: Array) -> Array:
    """A fair boolean for each word, from the bits of the first few in its row."""
    n, p = words.shape
    bits = words[:, : -(-p // _BITS), None] >> jnp.arange(_BITS, dtype=jnp.uint32)[None, None]
    return (bits & 1).reshape(n, -1)[:, :p] == 1


def _permute_columns(words: Array, X: Array, n: Array) -> Array:
    """Fisher and Yates's shuffle of each column's first n entries. A sort takes far longer."""
    rows, columns = jnp.arange(len(X), dtype=jnp.uint32), jnp.arange(X.shape[1])
    partners = (words % (rows[:, None] + 1)).astype(jnp.int32)

    def swap(i: Array, shuffled: Array) -> Array:
        places = partners[i], columns
        return shuffled.at[i].set(shuffled[places]).at[places].set(X[i], unique_indices=True)

    return lax.fori_loop(jnp.int32(1), n, swap, X)


@core
def _conclude(
    by_flips: Array, by_permutations: Array, within_rank: Array, statistic: Array, valid: Array
) -> ComponentTest:
    n_flips, dtype = len(by_flips), statistic.dtype
    # No p-value is below that of step 1, so the permutations' count is a floor for them all.
    counts = jnp.maximum(by_flips.sum(axis=0, dtype=dtype), by_permutations.sum(dtype=dtype))
    # The barrier keeps a true division: times a rounded 1/100, 5 of 100 could exceed 0.05.
    total = lax.optimization_barrier(jnp.full_like(statistic, n_flips + 1))
    p_value = lax.cummax(jnp.where(within_rank, (1 + counts) / total, 1))
    info = make_info(error=jnp.zeros((), dtype), n_iter=n_flips, valid=valid)
    return ComponentTest(p_value=blank_if_failed(info, p_value, ()), info=info)
