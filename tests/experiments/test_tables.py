import csv
import gzip

import numpy as np
import pandas as pd
import pytest

from experiments.tables import Layout, TableError, read_table, write_csv

CLEAN = "größe,b\n1.5,-2\n1234,0.25\n3,1e-3\n"
VALUES = [[1.5, -2], [1234, 0.25], [3, 0.001]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
NAMED_ROWS = ",größe,b\nu,1.5,-2\nv,1234,0.25\nw,3,1e-3\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, drop=(), **layout):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Layout(**layout), drop=drop)

    return write_and_read


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        ('\ufeff"Height, cm","a ""b"""\r\n1,2\r\n3,4\r\n', {}),
        ('"Height, cm"; "a ""b"""\n1; 2\n3; 4\n', {"sep": ";"}),
        ('"Height, cm" \t"a ""b"""\n 1  2\n3 4 \n', {"sep": "space"}),
        ('"Height, cm" "a ""b"""\n"u v" 1 2\n"w" 3 4\n', {"sep": "space", "row_names": True}),
        ('"","Height, cm","a ""b"""\n"1",1,2\n"2",3,4\n', {"row_names": True}),
    ],
    ids=["Excel", "padded", "write.table", "write.table with row names", "write.csv"],
)
def test_quoted_names_stay_whole(read, content, layout):
    assert read(content, **layout).to_dict("list") == {"Height, cm": [1, 3], 'a "b"': [2, 4]}


@pytest.mark.parametrize(
    ("content", "layout", "names"),
    [
        ("a, cm;b, kg\n1,0;2,0\n3,0;4,0\n", {"decimal": ","}, ["a, cm", "b, kg"]),
        ("1,0;2,0\n3,0;4,0\n", {"decimal": ",", "header": "no"}, ["x1", "x2"]),
        ("a;x,b;y\n1,2\n3,4\n", {}, ["a;x", "b;y"]),
        ("5' a\t3' b\nu, v\t1\t2\nw, x\t3\t4\n", {"row_names": True}, ["5' a", "3' b"]),
        ("a,b\nu;v,1,2\nw;x,3,4\n", {"row_names": True}, ["a", "b"]),
        ("a, cm\tb\n1\t2\n3\t4\n", {}, ["a, cm", "b"]),
        ("a, cm;b\n1;2\n3;4\n", {"sep": ";"}, ["a, cm", "b"]),
    ],
    ids=["decimal commas", "no header", "names", "write.table", "row names", "tabs", "--sep"],
)
def test_the_separator_is_told_from_other_punctuation(read, content, layout, names):
    assert read(content, **layout).to_dict("list") == {names[0]: [1, 3], names[1]: [2, 4]}


def assert_is_the_clean_table(table):
    assert list(table) == ["größe", "b"]
    np.testing.assert_array_equal(table, VALUES)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN, id="byte-order mark"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(" " + CLEAN.replace(",", " ,  "), id="padding"),
        pytest.param("\n" + CLEAN.replace("\n", "\n\n,\n"), id="blank rows"),
        pytest.param(CLEAN.replace("\n", ",\n"), id="blank column"),
        pytest.param(CLEAN.replace("1.5", '"1.5"').replace("b", '"b"'), id="quotes"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
    ],
)
def test_harmless_differences_need_no_flag(read, content):
    assert_is_the_clean_table(read(content))


@pytest.mark.parametrize(
    ("content", "layout", "advice"),
    [
        (GERMAN, {"decimal": ","}, "--decimal"),
        (CLEAN.replace(",", "|"), {"sep": "|"}, "--sep"),
        (CLEAN.replace(",", "   "), {"sep": "space"}, "--sep"),
        (CLEAN.replace("1.5", '"1,5"').replace("0.25", '"0,25"'), {"decimal": ","}, "--decimal"),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}, "--encoding"),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}, "--encoding"),
        ("Survey\n" + CLEAN, {"skip_rows": 1}, "--skip-rows"),
        ("Survey,\n,\n" + CLEAN, {"skip_rows": 2}, "--skip-rows"),
        ("Survey,2024\n" + CLEAN, {"skip_rows": 1}, "--skip-rows"),
        (NAMED_ROWS, {"row_names": True}, "--row-names"),
        (NAMED_ROWS.translate(str.maketrans("uvw", "123")), {"row_names": True}, "--row-names"),
        ("id" + NAMED_ROWS, {"drop": ["id"]}, "--drop"),
    ],
)
def test_other_layouts_are_refused_until_the_flag_in_the_message_is_given(
    read, content, layout, advice
):
    with pytest.raises(TableError, match=advice):
        read(content)
    assert_is_the_clean_table(read(content, **layout))


def test_a_first_row_of_numbers_is_never_guessed_to_be_names_or_data(read):
    content = "900,902\n1,2\n3,5\n"
    with pytest.raises(TableError, match="--header"):
        read(content)
    assert read(content, header="yes").to_dict("list") == {"900": [1, 3], "902": [2, 5]}
    assert read(content, header="no").to_dict("list") == {"x1": [900, 1, 3], "x2": [902, 2, 5]}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n3,\n", {}, "column 'b' has a missing value in data row 2"),
        ("a,b\n1,2\n3\n", {}, "column 'b' has a missing value in data row 2"),
        ("a,b\nNA,2\n", {}, "column 'a' has a missing value in data row 1"),
        ("a,b\n1,red\n", {}, "column 'b' holds 'red' in data row 1"),
        ("a,b\n1,1e999\n", {}, "holds '1e999'"),
        ("a,b\n1,1_000\n", {}, "holds '1_000'"),
        ("a,b\n1,2\x003\n", {}, "holds '2"),
        ("a;b\n1.234;2\n", {"sep": ";", "decimal": ","}, "holds '1.234'"),
        ("a,b\n1,2,5\n3,4,5\n", {}, "Expected 2 fields in line 2, saw 3"),
        ("a,a\n1,2\n", {}, "two columns are named 'a'"),
        (CLEAN + "1238.5,-1.749\n", {}, "the last row is the total of the others"),
        (CLEAN, {"drop": ["c"]}, "there is no column 'c'"),
        (CLEAN, {"drop": ["größe", "b"]}, "no columns are left"),
        (CLEAN, {"encoding": "klingon"}, "unknown encoding"),
        (CLEAN, {"sep": ";;"}, "--sep must be one character"),
        ("a,b\n", {}, "no rows follow the header"),
        ("", {}, "nothing to read"),
    ],
)
def test_a_fault_is_named_in_one_line(read, content, options, message):
    with pytest.raises(TableError, match=message) as caught:
        read(content, **options)
    assert "\n" not in str(caught.value)


def test_a_compressed_file_is_read_and_a_damaged_or_absent_one_is_named(tmp_path):
    path, packed = tmp_path / "table.csv.gz", gzip.compress(CLEAN.encode())
    with pytest.raises(TableError, match="No such file"):
        read_table(path, Layout())
    path.write_bytes(packed)
    assert_is_the_clean_table(read_table(path, Layout()))
    path.write_bytes(packed[:-12])
    with pytest.raises(TableError, match="ended before"):
        read_table(path, Layout())


def test_text_that_looks_like_a_formula_stays_text_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"=name": ["=1+1", "@a", "-b", "+c", "d=1"], "value": -1.5})
    write_csv(frame, tmp_path / "out.csv")
    names, values = zip(*csv.reader((tmp_path / "out.csv").read_text().splitlines()), strict=True)
    assert names == ("'=name", "'=1+1", "'@a", "'-b", "'+c", "d=1")
    assert values == ("value", *["-1.5"] * 5)
