"""The same trial gives the same numbers from every format."""

from compression import zstd
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlwt
from saved_fits import assert_same_numbers, trial
from support import count_data, count_fit, count_model

import tfp_augbeta as ab
from tfp_augbeta.data import sizes
from tfp_augbeta.data.export import csv_text

TRIAL = trial()
TRIAL.loc[5, "score"] = TRIAL.loc[6, "arm"] = TRIAL.loc[7, "days"] = np.nan


def model(data):
    formula = "score ~ arm + age + time + C(days > 9) + (1 | id)"
    return ab.Model(formula, data, "beta", bounds=(0, 100))


def titled(frame, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["Locked"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Visits", index=False, startrow=3, startcol=1, na_rep=".")
        book.sheets["Visits"]["B2"] = "Trial 7"


def merged(frame, path):
    frame.set_index(["id", "time"]).to_excel(path, merge_cells=True)


def old_excel(frame, path):
    sheet = (book := xlwt.Workbook()).add_sheet("Visits")
    for row, cells in enumerate([frame.columns, *frame.astype(object).to_numpy()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, None if pd.isna(cell) else cell)
    book.save(path)


WRITERS = {
    "plain.csv": lambda frame, path: frame.to_csv(path, index=False),
    "european.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", index=False),
    "plain.tsv": lambda frame, path: frame.to_csv(path, sep="\t", na_rep="NA", index=False),
    "spaced.txt": lambda frame, path: frame.to_csv(path, sep=" ", na_rep="NA", index=False),
    **dict.fromkeys(
        ["plain.csv.gz", "plain.csv.bz2", "plain.csv.xz", "plain.csv.zip"],
        lambda frame, path: frame.to_csv(path, index=False),
    ),
    "plain.csv.zst": lambda frame, path: Path(path).write_bytes(
        zstd.compress(frame.to_csv(index=False).encode())
    ),
    "plain.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "as text.xlsx": lambda frame, path: frame.astype("string").to_excel(path, index=False),
    "titled.xlsx": titled,
    "merged.xlsx": merged,
    "plain.xls": old_excel,
    "plain.ods": lambda frame, path: frame.to_excel(path, index=False),
    "plain.parquet": lambda frame, path: frame.to_parquet(path),
    "indexed.parquet": lambda frame, path: frame.set_index(["id", "time"]).to_parquet(path),
    "polars.parquet": lambda frame, path: as_polars(frame).write_parquet(path),
    "version 5.XPT": lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=5),
    "version 8.xpt": pyreadstat.write_xport,
    "plain.sav": pyreadstat.write_sav,
    "declared.zsav": lambda frame, path: pyreadstat.write_sav(
        frame.fillna({"score": -99}),
        path,
        compress=True,
        missing_ranges={"score": [-99]},
        variable_value_labels={"score": {0: "worst", 100: "best"}},
    ),
    "plain.dta": pyreadstat.write_dta,
    "narrow.dta": lambda frame, path: frame.astype({"time": "float32"}).to_stata(path),
}


def as_polars(frame):
    return pl.from_pandas(frame).cast({"arm": pl.Categorical, "days": pl.Int32})


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_numbers(tmp_path, name):
    WRITERS[name](TRIAL, str(tmp_path / name))
    found, clean = model(ab.read_table(tmp_path / name)), model(TRIAL)
    assert_same_numbers(found.dataset, clean.dataset)
    assert repr(found) == repr(clean) and found.labels == clean.labels


def test_a_sas_dataset_gives_the_same_numbers():
    """pyreadstat cannot write this format, so ReadStat's command made it from a simulated trial."""
    folder = Path(__file__).parent
    found, clean = (ab.read_table(folder / f"trial.{ending}") for ending in ("sas7bdat", "csv"))
    assert_same_numbers(model(found).dataset, model(clean).dataset)


@pytest.mark.slow
def test_a_fit_from_a_file_has_the_same_summary(tmp_path):
    pyreadstat.write_xport(count_data(), str(tmp_path / "counts.xpt"))
    fit = count_model(ab.read_table(tmp_path / "counts.xpt")).fit("advi", seed=1)
    pd.testing.assert_frame_equal(fit.summary(), count_fit("advi").summary())


@pytest.mark.parametrize(
    "frame", [as_polars(TRIAL), as_polars(TRIAL).lazy()], ids=["eager", "lazy"]
)
def test_models_take_polars_frames(frame):
    assert_same_numbers(model(frame).dataset, model(TRIAL).dataset)
    assert_same_numbers(model(TRIAL).with_data(frame).dataset, model(TRIAL).dataset)


def test_polars_keeps_long_ids_apart_and_an_enum_in_order():
    frame = pl.DataFrame(
        {"id": [2**60, 2**60 + 1, None, 2**60], "arm": ["z", "a", "a", "a"], "y": [1, 2, 3, 4]},
        schema_overrides={"arm": pl.Enum(["z", "a"])},
    )
    found = ab.Model("y ~ arm + (1 | id)", frame, "poisson")
    assert found.dataset.groupings[0].levels.tolist() == [2**60, 2**60 + 1]
    assert "b_mean[arm[T.a]]" in found.labels


def test_sheets_are_chosen_and_never_guessed(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        TRIAL.head().to_excel(book, sheet_name="Pilot", index=False)
        TRIAL.to_excel(book, sheet_name="Visits", index=False, startrow=2)
    assert ab.read_table(path, sheet="Visits").equals(ab.read_table(path, sheet=1))
    assert ab.read_table(path, sheet="Visits").index[0] == 4
    with pytest.raises(ab.InputError, match="several sheets: 'Pilot', 'Visits'"):
        ab.read_table(path)
    with pytest.raises(ab.InputError, match="Did you mean 'Visits'"):
        ab.read_table(path, sheet="visit")
    with pytest.raises(ab.InputError, match="not a workbook"):
        ab.read_table("trial.csv", sheet="Visits")


def test_text_in_a_sheet_does_not_change_how_its_numbers_are_read(tmp_path):
    pd.DataFrame({"x": [1.125, 2.375], "z": ["0,5", "1,5"]}).to_excel(tmp_path / "a.xlsx")
    found = ab.read_table(tmp_path / "a.xlsx")
    assert (found["x"].tolist(), found["z"].tolist()) == ([1.125, 2.375], [0.5, 1.5])


@pytest.mark.parametrize("word", ["unknown", "#DIV/0!"])
def test_a_stray_word_in_a_sheet_is_an_error(tmp_path, word):
    data = TRIAL.astype({"age": object})
    data.loc[10, "age"] = word
    data.to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(ab.InputError, match=f"'age' looks numeric .*row 12: '{word}'"):
        model(ab.read_table(tmp_path / "a.xlsx"))


@pytest.mark.parametrize(
    "name", ["plain.xlsx", "plain.parquet", "version 8.xpt", "plain.sav", "plain.dta"]
)
def test_a_damaged_file_gets_a_message(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](TRIAL, str(path))
    for content in path.read_bytes()[:-1001], b"a,b\n1,2\n" * 10, b"":
        path.write_bytes(content)
        with pytest.raises(ab.InputError, match=r"Cannot read .* as a \.\w+ file"):
            ab.read_table(path)


def test_vast_files_are_refused_unread(tmp_path, monkeypatch):
    with ZipFile(tmp_path / "vast.xlsx", "w") as book:
        book.writestr("sheet.xml", "")
        book.getinfo("sheet.xml").file_size = 2 * 10**9
    with pytest.raises(ab.InputError, match="holds 2,000 MB, and the limit is 1,000 MB"):
        ab.read_table(tmp_path / "vast.xlsx")
    monkeypatch.setattr(sizes, "MOST_CELLS", 100)
    for name in "plain.parquet", "plain.sav":
        WRITERS[name](TRIAL, str(tmp_path / name))
        with pytest.raises(ab.InputError, match="has 336 cells, and the limit is 100"):
            ab.read_table(tmp_path / name)


def test_exported_text_is_never_a_formula():
    cells = ["=1+1", "+ve", "-2+3", "@a", " =1", "a\r=1", "-3", "b"]
    frame = pd.DataFrame({"=a": cells, "level": pd.Categorical(["=x"] * 8), "n": -1.5})
    lines = csv_text(frame).replace(",'=x,-1.5", "").split("\n")
    assert lines[0] == "'=a,level,n"
    assert lines[1:] == ["'=1+1", "'+ve", "'-2+3", "'@a", "' =1", '"a', '=1"', "-3", "b", ""]


def test_a_transport_file_is_read_in_the_encoding_that_is_named(tmp_path):
    path = tmp_path / "sites.xpt"
    pyreadstat.write_xport(pd.DataFrame({"site": ["Z?rich", "Bern"], "y": [1, 2]}), str(path))
    path.write_bytes(path.read_bytes().replace(b"Z?rich", "Zürich".encode("cp1252")))
    with pytest.raises(ab.InputError, match="encoding="):
        ab.read_table(path)
    assert ab.read_table(path, encoding="windows-1252")["site"].tolist() == ["Zürich", "Bern"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.rds", {}, r"an R object .* write\.csv"),
        ("a.RData", {}, "an R workspace"),
        ("a.tar.gz", {}, "an archive"),
        ("a.sas7bdat.gz", {}, r"a compressed \.sas7bdat file"),
        ("a.csv.gz", {}, r"as a \.gz file"),
        ("a.xlsx", {"encoding": "latin1"}, "Leave encoding out"),
        ("a.sav", {"decimal": ","}, "Leave decimal out"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, name, options, message):
    (tmp_path / name).write_bytes(b"\x1f\x8b\x08\xff")
    with pytest.raises(ab.InputError, match=message):
        ab.read_table(tmp_path / name, **options)


def test_an_archive_must_hold_one_table(tmp_path):
    with ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "x,y\n1,2\n")
        archive.writestr("__MACOSX/._a.csv", "")
    assert ab.read_table(path)["y"].tolist() == [2]
    with ZipFile(path, "a") as archive:
        archive.writestr("b.csv", "x,y\n3,4\n")
    with pytest.raises(ab.InputError, match="ZIP archive of 2 files"):
        ab.read_table(path)


def test_text_is_unpacked_only_up_to_the_limit(tmp_path, monkeypatch):
    pd.DataFrame({"y": [0] * 10**6}).to_csv(tmp_path / "a.csv.gz", index=False)
    monkeypatch.setattr(sizes, "MOST_BYTES", 10**6)
    with pytest.raises(ab.InputError, match="holds over 1 MB"):
        ab.read_table(tmp_path / "a.csv.gz")


def test_a_sheet_has_bools_and_its_text_may_need_the_decimal_mark(tmp_path):
    frame = pd.DataFrame({"x": [1.125, 2.375], "z": ["850", "1.250"], "b": [True, False]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(ab.InputError, match="'z' on row 3 is ambiguous"):
        ab.read_table(tmp_path / "a.xlsx")
    found = ab.read_table(tmp_path / "a.xlsx", decimal=",")
    pd.testing.assert_frame_equal(found.reset_index(drop=True), frame.assign(z=[850, 1250]))
