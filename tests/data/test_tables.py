"""A file as people really save it gives the clean file's frame, or a message."""

import numpy as np
import pandas as pd
import pytest

import tfp_augbeta as ab

CLEAN = "id,arm,dose,y\n1,Zürich,1250.5,0.25\n2,None,-3,\n3,b,48000,1\n"
FRAME = {
    "id": [1, 2, 3],
    "arm": ["Zürich", "None", "b"],
    "dose": [1250.5, -3, 48000],
    "y": [0.25, np.nan, 1],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SPACED = CLEAN.replace("-3,", "-3,NA").replace(",", " ")
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars with padding": CLEAN.replace(",", " | "),
    "spaces": SPACED,
    "aligned by spaces": " " + SPACED.replace(" ", "   ").replace("\n", "  \n "),
    "spaces and decimal commas": EUROPEAN.replace("-3;", "-3,0;NA").replace(";", " "),
    "decimal comma": EUROPEAN,
    "grouped by points": EUROPEAN.replace("1250", "1.250").replace("48000", "48.000"),
    "grouped by spaces": EUROPEAN.replace("1250", "1\u202f250").replace("48000", "48 000"),
    "grouped by commas": CLEAN.replace("1250.5", '"1,250.5"').replace("48000", '"48,000"'),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308"),
    "title and empty rows": "Trial 7,,,\n,,,\n" + CLEAN + ",,,\n\n",
    "excel's hint": "sep=;\n" + EUROPEAN,
    "missing from SAS": CLEAN.replace("-3,", "-3,."),
    "missing from R": CLEAN.replace("-3,", "-3,NA"),
    "padded with NUL": CLEAN.replace("None", "None\0\0"),
    "short row": CLEAN.replace("-3,", "-3"),
    "trailing delimiter": CLEAN.replace("0.25", "0.25,").rstrip(),
}


@pytest.fixture
def read(tmp_path):
    def saved_and_read(content, **options):
        path = tmp_path / "trial.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return ab.read_table(path, **options)

    return saved_and_read


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_ways_of_saving(read, text):
    found = read(text).reset_index(drop=True)
    pd.testing.assert_frame_equal(found.astype({"arm": str}), pd.DataFrame(FRAME))


def test_the_index_is_the_line_in_the_file(read):
    frame = read('Title\n\nnote,y\n"two\nlines",0.5\n\nb,7\n')
    assert frame.index.tolist() == [4, 7]
    with pytest.raises(ab.InputError, match=r"1 row \(line 7: 7\)"):
        ab.Model("y ~ 1", frame, "beta")


def test_one_column_is_not_split(read):
    assert read("scores\n0.5\n0.25\n").to_dict("list") == {"scores": [0.5, 0.25]}


def test_long_ids_stay_distinct(read):
    ids = ["9007199254740993", "9007199254740992", "-123456789012345678901"]
    assert read("id,y\n" + "".join(f"{i},1\n" for i in ids))["id"].tolist() == ids


def test_a_point_is_no_level(read):
    assert read("arm,y\n.,1\n#N/A,2\nb,3\n")["arm"].isna().tolist() == [True, True, False]


def test_only_an_unquoted_na_is_missing_text(read):
    assert read('region,y\n"NA",1\n"EU",2\n')["region"].tolist() == ["NA", "EU"]
    assert read("region,y\nNA,1\nn/a,2\nEU,3\n")["region"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1.250;0,5\n990;0,25\n", [1250, 990]),
        ("x;y\n1,250;0,5\n990;0,25\n", [1.25, 990]),
        ("x;y\n1,250;0.5\n990;0.25\n", [1250, 990]),
        ('x,y\n1.250,"1,2"\n990,"3"\n', [1.25, 990]),
        ("x;y\n1,250;1\n990;2\n", ["1,250", "990"]),
    ],
)
def test_other_columns_settle_the_decimal_mark(read, text, expected):
    assert read(text)["x"].tolist() == expected


@pytest.mark.parametrize("cell", ['"1,250"', "#DIV/0!", "(0.5)", "0.5-", "about 3", "<5"])
def test_a_doubtful_number_never_makes_a_factor(read, cell):
    frame = read(f"x,y\n1,0\n2,3\n{cell},1\n4,2\n")
    with pytest.raises(ab.InputError, match=r"'x' looks numeric .* \(line 4: "):
        ab.Model("y ~ x", frame, "poisson")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "Add a row of column names"),
        ("y\n0,5\n0,25\n", "Line 2 .* only numbers"),
        ("a,b,a\n1,2,3\n", "several columns named a"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 .* has 3 cells"),
        ('a,b\n1,2\n3,"4\n5,6\n', "never closed .line 3"),
        ("a,b\nZürich,1\n".encode("cp1252"), "not UTF-8 text. Name its encoding"),
        ("a b c\n1 2 3\n4   6\n7 8 9\n", "Line 3 .* 2 cells between spaces"),
        ("a b\n1 2\nlow dose 6\n7 8\n", "Line 3 .* quote any value that holds a ' '"),
    ],
)
def test_bad_files(read, content, message):
    with pytest.raises(ab.InputError, match=message):
        read(content)


def test_a_row_of_totals_is_not_a_subject(tmp_path):
    (file := tmp_path / "a.csv").write_text("id,y\nA,1\nB,2\nTotal,3\n")
    with pytest.raises(ab.InputError, match=r"Line 4 .* row of totals"):
        ab.read_table(file)
    file.write_text("scale,y\nTotal,1\npain,2\nTotal,3\n")
    assert len(ab.read_table(file)) == 3


@pytest.mark.parametrize("name", ["id", "Patient no", "siteID", "knee"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_ids_that_are_equal_as_numbers_stay_apart(read, name, quote):
    ids = ["1.1", "1.10", "1.2", "2.1"]
    text = f"{name},y\n" + "".join(f"{quote}{i}{quote},{y}\n" for i in ids for y in (1, 3))
    with pytest.warns(UserWarning, match="both 1.1 and 1.10"):
        frame = read(text + "NaN,2\n")
    model = ab.Model(f"y ~ (1 | `{name}`)", frame, "poisson")
    assert model.dataset.groupings[0].levels.tolist() == ids


@pytest.mark.parametrize("ids", [("007", "7"), ("1.10", "1.100"), ("10E2", "1E3")])
def test_a_column_named_as_ids_keeps_every_spelling(read, ids):
    with pytest.warns(UserWarning, match="read as text"):
        assert read(f"USUBJID,y\n{ids[0]},1\n{ids[1]},2\n")["USUBJID"].tolist() == list(ids)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("id", ["7", "7.0", "8"]),
        ("lipid", ["1.1", "1.10", "2"]),
        ("dose", ["0.5", "0.50", "0.25"]),
        ("weight", ["70.5", "70.50", "81.05"]),
        ("month", ["01", "1", "2"]),
    ],
)
def test_a_measurement_may_be_spelled_in_two_ways(read, name, cells):
    frame = read(f"{name},y\n" + "".join(f"{cell},1\n" for cell in cells))
    assert frame[name].tolist() == [float(cell) for cell in cells]


@pytest.mark.parametrize("delimiter", [";", "\t", "|", " "])
def test_a_point_that_may_group_thousands_is_refused_until_the_mark_is_named(read, delimiter):
    text = "x;y\n850;1\n1.250;2\n".replace(";", delimiter)
    with pytest.raises(ab.InputError, match=r"'x' on line 3 is ambiguous.* 1250 or 1\.25\."):
        read(text)
    assert read(text, decimal=",")["x"].tolist() == [850, 1250]
    assert read(text, decimal=".")["x"].tolist() == [850, 1.25]


def test_three_decimals_are_ambiguous_only_between_semicolons(read):
    text = "x;y\n2.375;1\n1.250;2\n"
    with pytest.raises(ab.InputError, match="ambiguous"):
        read(text)
    assert read(text.replace(";", "\t"))["x"].tolist() == [2.375, 1.25]
    assert read(text + "0.125;3\n")["x"].tolist() == [2.375, 1.25, 0.125]


@pytest.mark.parametrize("spell", [str, str.upper, str.lower])
def test_true_and_false_are_bools(read, spell):
    yes, no = spell("True"), spell("False")
    frame = read(f"a,b,c,y\n{yes},{no},{yes},1\n{no},NA,unsure,2\n{no},{yes},{no},4\n")
    assert frame["a"].dtype == bool and frame["a"].tolist() == [True, False, False]
    assert frame["b"].tolist() == [False, pd.NA, True]
    assert frame["c"].tolist() == [yes, "unsure", no]
    assert ab.Model("ifelse(b, y, 0) ~ 1", frame, "poisson").dataset.y.tolist() == [0, 4]


def test_spaces_in_titles_names_and_cells_split_nothing(read):
    frame = read("Trial 7\nfirst name,y\nAnn Lee,1\nBo Li,2\n")
    assert frame["first name"].tolist() == ["Ann Lee", "Bo Li"]
    assert read("pain score\n1\n2\n3\n").columns.tolist() == ["pain score"]
    assert read("arm\nlow dose\nhigh dose\n")["arm"].tolist() == ["low dose", "high dose"]


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
def test_the_row_names_of_r_get_a_column(read, delimiter):
    frame = read('"arm";"y"\n"1";"low dose";3\n"2";"none";NA\n'.replace(";", delimiter))
    assert frame["arm"].tolist() == ["low dose", "none"] and frame["y"].sum() == 3


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16", "utf-8-sig"])
def test_the_encoding_can_be_named(read, encoding):
    found = read(CLEAN.encode(encoding), encoding=encoding.removesuffix("-sig"))
    pd.testing.assert_frame_equal(found, read(CLEAN))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "ascii"}, "not ascii text"),
        ({"encoding": "western"}, "unknown encoding: western"),
        ({"decimal": "comma"}, "decimal must be"),
    ],
)
def test_bad_options(read, options, message):
    with pytest.raises(ab.InputError, match=message):
        read(CLEAN, **options)


def test_a_no_break_space_makes_no_second_level(read):
    frame = read("study\u00a0arm,y\nlow\u00a0dose,1\nlow dose,2\n")
    assert frame["study arm"].tolist() == ["low dose", "low dose"]


def test_the_lines_of_a_wide_table_may_be_of_any_length(read):
    names = [f"{'taxon' * 300}{number}" for number in range(100)]
    assert read(",".join(names) + "\n" + ",".join(["1"] * 100)).columns.tolist() == names
