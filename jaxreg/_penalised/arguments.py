"""Turn the arguments of a public call into a `Model`, and check their shapes."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxreg._core.arguments import as_floats, as_parameter, require_option, require_shape
from jaxreg._core.results import is_concrete, is_on_host
from jaxreg._data.labels import column_names
from jaxreg._data.sparse import SparseMatrix, as_sparse, is_sparse, stored_values
from jaxreg._families.built_in import FAMILIES
from jaxreg._families.users_loss import as_users_loss
from jaxreg._penalised.model import Model
from jaxreg._penalised.results import ResponseLabels, warn_if_responses_differ


class Call(NamedTuple):
    """A public function's name, its model, and the labels that its result is to remember."""

    function: str
    model: Model
    responses: ResponseLabels


def as_call(
    function: str,
    X: Any,
    y: Any,
    *,
    family: Any = None,
    l1_ratio: ArrayLike = 1.0,
    offset: ArrayLike | None = None,
    groups: Any = None,
    lower: ArrayLike | None = None,
    upper: ArrayLike | None = None,
    penalty_weights: ArrayLike | None = None,
    ridge_weights: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    intercept: bool = True,
    standardize: bool = False,
) -> Call:
    """Read a call's data and options. The lasso functions give no `family`."""
    is_glm = "glm" in function
    family = family if is_glm else "gaussian"
    if not callable(family) and not (isinstance(family, str) and family in FAMILIES):
        names = ", ".join(map(repr, FAMILIES))
        raise ValueError(
            f"family must be one of {names} or a function loss(eta, y), not {family!r}"
        )
    require_option("intercept", intercept, (True, False))
    require_option("standardize", standardize, (True, False))
    # A user's loss takes a response with any number of columns, even one.
    y, classes = (y, None) if callable(family) else FAMILIES[family].read(y, weights)
    y_names = column_names(y)
    X, y = _as_data(X, y, weights)
    (n, p), dtype = X.shape, y.dtype
    if not is_glm:
        require_shape("y", y, (n,), several="use jax.vmap for several columns")
    family = as_users_loss(family, y.shape[1:], dtype) if callable(family) else FAMILIES[family]
    has_response_axis = family.has_response_axis(y, n)
    responses = ResponseLabels(classes, y_names if has_response_axis else None)
    warn_if_responses_differ("y", responses, offset)

    def optional(name: str, value: Any, *shapes: tuple[int, ...]) -> Any:
        return None if value is None else as_parameter(name, value, dtype, *shapes)

    ratio = as_parameter("l1_ratio", l1_ratio, dtype)
    # Under jit, casting a JAX array that the caller closed over would make it traced.
    is_lasso = is_concrete(l1_ratio) and bool(np.asarray(l1_ratio).astype(dtype) == 1)
    offset = optional("offset", offset, *[y.shape] * has_response_axis, (n,))
    first_of_group, group_sizes = _as_groups(groups, p)
    has_structure = has_response_axis or any(x is not None for x in (group_sizes, lower, upper))
    model = Model(
        X=X,
        y=_as_columns(y),
        weights=optional("weights", weights, (n,)),
        offset=None if offset is None else _as_columns(offset),
        family=family,
        l1_ratio=None if is_lasso else ratio,
        penalty_weights=optional("penalty_weights", penalty_weights, (p,)),
        ridge_weights=optional("ridge_weights", ridge_weights, (p,)),
        groups=first_of_group,
        group_sizes=group_sizes,
        lower=optional("lower", lower, (), (p,)),
        upper=optional("upper", upper, (), (p,)),
        largest_group=1 if group_sizes is None else int(group_sizes.max()),
        has_response_axis=has_response_axis,
        intercept=bool(intercept) or not family.has_intercept,
        standardize=bool(standardize),
        may_be_lasso=is_lasso or not is_concrete(l1_ratio),
        is_least_squares=is_least_squares(X, family.is_quadratic and not has_structure),
        is_glm=is_glm,
    )
    return Call(function, model, responses)


def is_least_squares(X: Any, is_plain_quadratic: bool) -> bool:
    """Whether the homotopy can solve the problem. Tests replace this to compare the solvers."""
    return is_plain_quadratic and not isinstance(X, SparseMatrix)


def _as_data(X: Any, y: Any, weights: Any) -> tuple[Any, Array]:
    if not is_sparse(X):
        X, y = as_floats(weights, X=X, y=y)
        require_shape("X", X, (None, None), (None, 0))
        return X, y
    by_column, entries = stored_values("X", X)
    _, y = as_floats(weights, X=entries[:0], y=y)  # X has its say in the float type.
    return as_sparse(by_column, y.dtype), y


def _as_columns(array: Any) -> Any:
    # On the device, a reshape would compile for each number of rows.
    return (np.asarray(array) if is_on_host(array) else array).reshape(len(array), -1)


def _as_groups(groups: Any, p: int) -> tuple[Any, Any]:
    """For each column, the first column of its group and the group's size; None if all are 1."""
    if groups is None:
        return None, None
    if not is_concrete(groups):
        raise TypeError("groups must be concrete, so close over them instead of tracing them")
    labels = np.asarray(groups)
    require_shape("groups", labels, (p,), several="put each column of X in a single group")
    if labels.dtype.kind not in "iu":
        raise TypeError(f"groups must hold an integer label for each column, not {labels.dtype}")
    _, first, codes, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) == p:
        return None, None
    return first[codes].astype(np.int32), sizes[codes].astype(np.int32)
