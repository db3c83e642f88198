import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxreg
from experiments.inference import __main__ as study
from experiments.inference import models, simulation


def test_the_scores_of_known_tests():
    truth, estimate = np.array([[4.0, 0, 0], [1, 0, 0]]), np.array([[9.0, 5, 0], [1, np.nan, 1]])
    tests = jaxreg.TTest(
        estimate=estimate,
        stderr=np.ones((2, 3)),
        statistic=estimate,
        p_value=np.array([[1e-18, 1e-6, 1], [0.3, np.nan, 0.3]]),
        df_resid=np.full(2, np.inf),
        info=jaxreg.Info(status=np.array([0, 3]), n_iter=np.zeros(2), error=np.zeros(2)),
    )
    rates = {"cover_active": 0.5, "cover_null": 0.5, "fwer": 0.5, "fdr": 0.25, "power": 0.5}
    assert simulation.scores(tests, truth) == pytest.approx(
        rates | {"width": 3.92, "not_ok": 1}, 1e-4
    )


@pytest.mark.parametrize("kind", [kind for kind in models.CONFOUNDING if kind != "colon"])
def test_least_squares_on_many_rows_finds_the_stated_effect(kind):
    rng = np.random.default_rng(0)
    X, y = map(
        np.concatenate, zip(*(models.treated(rng, kind, None) for _ in range(50)), strict=True)
    )
    assert_allclose(np.linalg.lstsq(np.c_[X, np.ones(len(y))], y)[0][0], models.EFFECT, atol=0.12)


def test_a_quick_run_needs_no_data_and_judges_every_aim(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "select_device", lambda name: None)
    study.main(["--quick", "--out", str(tmp_path)])
    slopes, treatment, edges, verdicts = (
        pd.read_csv(tmp_path / f"{name}.csv")
        for name in ("slopes", "treatment", "edges", "verdicts")
    )
    assert (len(slopes), len(treatment), len(edges)) == (12, 7, 5)
    assert 0.93 < slopes.cover_null.mean() < 0.97
    assert verdicts.least.notna().all()
    assert verdicts.set_index("aim").met["edges: size"]
