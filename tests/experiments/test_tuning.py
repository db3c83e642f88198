import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso
from sklearn.preprocessing import StandardScaler

from experiments import tuning
from tests.pictures import has_coloured_marks


@pytest.fixture(scope="module")
def quick_run(tmp_path_factory):
    """The output folder, and the inputs and value of each repeated function."""
    folder, calls, repeat = tmp_path_factory.mktemp("tuning"), {}, tuning.repeat

    def recorded(function, *inputs, **static):
        timed = repeat(function, *inputs, **static)
        calls[function.__name__] = inputs, timed.value
        return timed

    # optax's Adam raises a float to an integer power, which strict promotion forbids.
    with pytest.MonkeyPatch.context() as patch, jax.numpy_dtype_promotion("standard"):
        patch.setattr(tuning, "select_device", lambda name: None)
        patch.setattr(tuning, "repeat", recorded)
        tuning.main(["--quick", "--out", str(folder)])
    return folder, calls


def test_tuning_starts_at_lasso_cvs_least_error_and_lowers_it(quick_run):
    folder, calls = quick_run
    steps = pd.read_csv(folder / "steps.csv")
    errors = steps.pivot(index="split", columns="step", values="validation_mse").to_numpy()
    least = calls["choose_one_penalty"][1].fold_mse.mean(axis=1).min(axis=1)
    np.testing.assert_allclose(errors[:, 0], least)
    assert (errors[:, -1] < errors[:, 0]).all()
    assert not steps.fits_not_ok.any()
    assert has_coloured_marks(folder / "tuning.png")


def test_the_test_error_is_scikit_learns_on_rows_that_tuning_never_saw(quick_run):
    folder, calls = quick_run
    (train, test, lam, log_weights), _ = calls["assess"]
    (X, y), (X_test, y_test) = ([array[0] for array in rows] for rows in (train, test))
    np.testing.assert_array_equal(calls["tune"][0][1][0][0], X)
    assert len(np.unique(np.vstack([X, X_test]), axis=0)) == len(X) + len(X_test) == 442
    scaler, weights = StandardScaler().fit(X), np.exp(log_weights[0, -1])
    peer = Lasso(lam[0], tol=1e-13, max_iter=10**6).fit(scaler.transform(X) / weights, y)
    expected = np.mean((peer.predict(scaler.transform(X_test) / weights) - y_test) ** 2)
    steps = pd.read_csv(folder / "steps.csv")
    assert steps[steps.split == 0].test_mse.iloc[-1] == pytest.approx(expected)


def test_the_summary_pairs_the_methods_by_split():
    steps = pd.DataFrame({"split": [0, 0, 0, 1, 1, 1], "step": [0, 1, 2] * 2, "features": 10})
    steps = steps.assign(test_mse=[10, 0, 13, 50, 0, 49], fits_not_ok=[0, 2, 0, 0, 0, 1])
    summary = tuning.summarise(steps.assign(validation_mse=1, nonzeros=1, seconds=1, cpu_seconds=1))
    shown = ["method", "test_mse", "change", "change_stderr", "splits_better", "fits_not_ok"]
    expected = [["lasso_cv", 30, 0, 0, 0, 0], ["per feature", 31, 1, 2, 1, 3]]
    assert summary[shown].to_numpy().tolist() == expected


def test_the_quadratic_table_has_64_independent_features():
    X, _ = tuning.diabetes(2)
    assert X.shape == (442, 64)
    assert np.linalg.matrix_rank(X - X.mean(axis=0)) == 64
