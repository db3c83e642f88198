"""Ridge, PCR, PLS and the elastic net on the same folds

Which method best predicts a concentration from a spectrum? The data are simulated: 60 mixtures of
eight substances, each with one absorption band, measured at 150 wavelengths. Each method lists its
models from the simplest, and `select` takes the simplest whose error is within a standard error of
that method's least.
"""

import jax
import matplotlib.pyplot as plt
import numpy as np

import jaxreg

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
bands = np.exp(-(((np.linspace(0, 1, 150) - rng.uniform(size=(8, 1))) / 0.08) ** 2))
amounts = rng.uniform(size=(60, 8))
X = amounts @ bands + 0.02 * rng.standard_normal((60, 150))
y = amounts[:, 0] + 0.02 * rng.standard_normal(60)

ridge_lams, counts = np.geomspace(100, 1e-3, 20), np.arange(1, 16)
ratios, net_lams = np.array([0.2, 0.5, 0.9]), np.geomspace(0.1, 1e-5, 20)


def test_errors(train, test):
    fits = {
        "ridge": jax.vmap(lambda lam: jaxreg.ridge(*train, lam))(ridge_lams),
        "PCR": jax.vmap(lambda k: jaxreg.pcr(*train, k))(counts),
        "PLS": jax.vmap(lambda k: jaxreg.pls(*train, k))(counts),
        "elastic net": jax.vmap(lambda a: jaxreg.lasso_path(*train, net_lams, l1_ratio=a))(ratios),
    }
    # The elastic nets are listed with every l1_ratio at the largest λ, then at the next.
    errors = {
        name: ((fit.predict(test[0]) - test[1]) ** 2).mean(axis=-1).T.ravel()
        for name, fit in fits.items()
    }
    # Given each fit's info, cross_validate warns of any that is not OK.
    return errors, [fit.info for fit in fits.values()]


errors, _ = jaxreg.cross_validate(jax.random.key(0), test_errors, (X, y), 5)
models = {
    "ridge": [f"λ = {lam:.2g}" for lam in ridge_lams],
    "PCR": [f"{k} components" for k in counts],
    "PLS": [f"{k} components" for k in counts],
    "elastic net": [f"λ = {lam:.2g}, l1_ratio = {a}" for lam in net_lams for a in ratios],
}

_, axes = plt.subplots(1, 4, sharey=True, figsize=(10, 3), layout="constrained")
for ax, (method, labels) in zip(axes, models.items(), strict=True):
    chosen, mean = int(jaxreg.select(errors[method], rule="1se")), errors[method].mean(axis=0)
    print(f"{method:12} {labels[chosen]:30} test error {mean[chosen]:.5f}")
    ax.semilogy(mean, ".")
    ax.axvline(chosen, color="0.3", linestyle=":")
    ax.set(title=method, xlabel="Model, from the simplest")
axes[0].set_ylabel("Mean squared test error")
