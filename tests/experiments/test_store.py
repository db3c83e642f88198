import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments.flags import study_parser
from experiments.store import Store


def open_store(folder, *arguments, **design):
    parser = study_parser("study", None)
    parser.add_argument("--data", type=Path)
    return Store.open(parser.parse_args(["--out", str(folder), *arguments]), **design)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def interrupt():
    raise KeyboardInterrupt


def test_an_interrupted_run_resumes_without_repeating_or_changing_anything(tmp_path):
    first = pd.DataFrame({"x": [0.1 + 0.2, np.nan], "name": ["007", "NA"], "flag": [True, False]})
    second = pd.DataFrame({"count": [3]})
    with pytest.raises(SystemExit, match="resumes"):
        open_store(tmp_path).run({"first": lambda: first, "second": interrupt})
    tables = open_store(tmp_path).run({"first": interrupt, "second": lambda: second})
    pd.testing.assert_frame_equal(tables["first"], first, check_exact=True)
    pd.testing.assert_frame_equal(tables["second"], second)


def test_the_record_holds_settings_versions_and_device(tmp_path):
    open_store(tmp_path, "--seed", "4", sizes=(1, 2))
    record = json.loads((tmp_path / "record.json").read_text())
    assert record["settings"].items() >= {"seed": 4, "sizes": [1, 2]}.items()
    expected = {"numpy": np.__version__, "device": "cpu", "dtype": "float64"}
    assert record["environment"].items() >= expected.items()


@pytest.mark.parametrize(
    ("arguments", "design", "cause"),
    [(["--seed", "1"], {}, "seed = 0, not 1"), (["--quick"], {}, "quick"), ([], {"k": 2}, "k =")],
)
def test_other_settings_are_refused_and_change_nothing(tmp_path, arguments, design, cause):
    open_store(tmp_path).run({"unit": pd.DataFrame})
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match=cause):
        open_store(tmp_path, *arguments, **design)
    assert contents(tmp_path) == before


def test_another_float_type_is_refused(tmp_path, request):
    open_store(tmp_path)
    request.getfixturevalue("float32")
    with pytest.raises(SystemExit, match="dtype = 'float64', not 'float32'"):
        open_store(tmp_path)


def test_an_edited_input_file_is_refused(tmp_path):
    data = tmp_path / "table.csv"
    data.write_text("1")
    open_store(tmp_path / "out", "--data", str(data))
    open_store(tmp_path / "out", "--data", str(data))
    data.write_text("2")
    with pytest.raises(SystemExit, match=r"data = 'table\.csv"):
        open_store(tmp_path / "out", "--data", str(data))


def test_unusable_folders_get_one_line(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(SystemExit, match="holds other files"):
        open_store(tmp_path)
    with pytest.raises(SystemExit, match=r"error: .*results\.csv"):
        open_store(tmp_path / "results.csv")
    (tmp_path / "record.json").write_text("{")
    with pytest.raises(SystemExit, match="damaged"):
        open_store(tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_quick_and_full_runs_have_separate_folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parser = study_parser("study", None)
    folders = [Store.open(parser.parse_args(arguments)).folder for arguments in ([], ["--quick"])]
    assert folders == [Path("results/study"), Path("results/study-quick")]
