"""A lasso layer, trained with optax

A fit is differentiable, so it can be a layer in a larger model. In these simulated data, y is a
sparse sum of bumps in x, whose width is unknown. The first layer turns x into 30 bumps of a
trainable width. The lasso fits them to the training rows, and Adam tunes both the width and λ by
the gradient of the validation error.
"""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import optax

import jaxreg

jax.config.update("jax_enable_x64", True)


def bumps(x, width):
    return jnp.exp(-(((x[:, None] - np.linspace(0, 1, 30)) / width) ** 2))


rng = np.random.default_rng(0)
x = rng.uniform(size=400)
y = bumps(x, 0.04)[:, np.array([5, 14, 22])] @ np.array([2, -3, 1.5]) + 0.2 * rng.normal(size=400)


def validation_error(logs):
    features = bumps(x, jnp.exp(logs["width"]))
    fit = jaxreg.lasso(features[:200], y[:200], jnp.exp(logs["lam"]))
    return ((fit.predict(features[200:]) - y[200:]) ** 2).mean()


optimiser = optax.adam(0.05)


@jax.jit
def step(logs, state):
    error, gradient = jax.value_and_grad(validation_error)(logs)
    updates, state = optimiser.update(gradient, state)
    return optax.apply_updates(logs, updates), state, error


logs = {"width": np.log(0.15), "lam": np.log(0.02)}
state, errors = optimiser.init(logs), []
for _ in range(100):
    logs, state, error = step(logs, state)
    errors.append(error)

print(f"Validation error {errors[0]:.2f} at first and {errors[-1]:.2f} at last; the noise is 0.04")
print(f"Width {np.exp(logs['width']):.2f}; the truth is 0.04")
plt.semilogy(errors)
plt.gca().set(xlabel="Step", ylabel="Validation error")
