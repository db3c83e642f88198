"""Small seeded problems and independent checks that many tests share."""

import contextlib

import jax
import numpy as np

BETA = np.array([3.0, -2.0, 0.0, 0.0, 1.0])

_rng = np.random.default_rng(0)
BASE_X = _rng.standard_normal((50, 5))
BASE_Y = 1 + BASE_X @ BETA + _rng.standard_normal(50) / 2
WIDE_X = _rng.standard_normal((20, 50))
WIDE_Y = WIDE_X[:, :5] @ BETA + _rng.standard_normal(20) / 2


@contextlib.contextmanager
def compilations():
    """The names of the programs that are compiled inside."""
    names = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


@contextlib.contextmanager
def no_compilation():
    """Fail if anything inside is compiled."""
    with compilations() as names:
        yield
    assert not names, f"compiled {names}"


def assert_derivative_matches_differences(function, *args, step=1e-6, rtol=1e-5, symmetric=()):
    """Compare jitted forward and reverse derivatives with central differences, per argument.

    `function` returns one array. `symmetric` lists the arguments that must stay symmetric.
    """
    rng = np.random.default_rng(1)
    args = tuple(np.asarray(arg, float) for arg in args)

    @jax.jit
    def both_modes(args, directions, cotangent):
        value, forward = jax.linearize(function, *args)
        return value, forward(*directions), jax.linear_transpose(forward, *args)(cotangent)

    cotangent = rng.standard_normal(jax.eval_shape(function, *args).shape)
    for i, arg in enumerate(args):
        direction = np.asarray(rng.standard_normal(arg.shape))
        direction = (direction + direction.T) / 2 if i in symmetric else direction
        directions = tuple(direction if j == i else np.zeros_like(a) for j, a in enumerate(args))
        up, down = (
            both_modes(
                tuple(np.asarray(a + h * d) for a, d in zip(args, directions, strict=True)),
                directions,
                cotangent,
            )[0]
            for h in (step, -step)
        )
        expected = np.asarray(up - down) / (2 * step)
        size = np.abs(expected).max()
        assert size > 0, f"the result does not depend on argument {i}"
        _, forward, reverse = both_modes(args, directions, cotangent)
        np.testing.assert_allclose(forward, expected, atol=rtol * size, equal_nan=False)
        np.testing.assert_allclose(
            np.vdot(reverse[i], direction),
            np.vdot(cotangent, expected),
            atol=rtol * size * np.linalg.norm(cotangent),
            equal_nan=False,
        )
