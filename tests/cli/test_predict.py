import csv
import datetime
import decimal
import io
import weakref
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from sepset.cli import main, predict
from sepset.formats.tables import records

ADDED = ["predicted Intelligence", "P(Intelligence=low)", "P(Intelligence=high)"]
CASES = 'id;grade;note\n007;C;=1+1\n008;;"a;b"\n\n;;\n009;NA;x\n'


def test_columns_are_kept_and_the_posterior_added(sepset):
    Path("in.csv").write_text(CASES)
    result = sepset.result("predict student in.csv intelligence")
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert header == ["id", "grade", "note", *ADDED]
    assert [row[:4] for row in rows] == [
        ["007", "C", "'=1+1", "low"],
        ["008", "", "a;b", "low"],
        ["", "", "", "low"],
        ["009", "NA", "x", "low"],
    ]
    assert [float(row[5]) for row in rows] == pytest.approx([0.0789, 0.3, 0.3, 0.3], abs=1e-4)
    assert result.stderr == "Kept, but not variables of the model: id, note.\n"


def test_a_pipe_gives_what_a_file_does_in_any_batches(sepset, monkeypatch):
    Path("in.csv").write_text(CASES)
    whole = sepset.result("predict student in.csv Intelligence").stdout
    monkeypatch.setattr(records, "_ROWS_A_BATCH", 3)
    monkeypatch.setattr(predict, "_ANSWERS_A_BATCH", 2)
    piped = CliRunner().invoke(main, ["predict", "student", "-", "Intelligence"], input=CASES)
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(t)) for t in (piped.stdout, whole)))


def test_batches_are_let_go_as_they_are_written(sepset, monkeypatch):
    Path("in.csv").write_text("Grade\n" + "A\n" * 40)
    monkeypatch.setattr(records, "_ROWS_A_BATCH", 2)
    answers, alive, with_prediction = [], [], predict._with_prediction

    def watched(table, found):
        answers.append(weakref.ref(found.values))
        alive.append(sum(answer() is not None for answer in answers))
        return with_prediction(table, found)

    monkeypatch.setattr(predict, "_with_prediction", watched)
    sepset.text("predict student in.csv SAT -o out.csv")
    assert len(alive) == 20
    assert max(alive) <= 3


def test_an_invalid_row_stops_the_output_or_is_listed(sepset, monkeypatch):
    monkeypatch.setattr(records, "_ROWS_A_BATCH", 2)
    Path("in.csv").write_text("Grade\nA\nB\n\nD\nC\nE\n")
    line = "predict student in.csv Intelligence -o out.tsv"
    assert sepset.error(line).startswith("in.csv, row 3 (line 5): Grade has no state 'D'.")
    assert not Path("out.tsv").exists()
    assert sepset.result(f"{line} --on-invalid blank").stderr == "Left blank: rows 3, 5.\n"
    assert Path("out.tsv").read_text().splitlines()[3] == "D\t\t\t"
    assert sepset.text(f"{line} --missing D --missing E") == ""


def test_parquet_keeps_its_types(sepset):
    table = pa.table(
        {
            "id": [2**60 + 1, None],
            "Grade": ["C", None],
            "note": ["", '=a,"b"\n'],
            "size": [0.1, 2.0],
            "flag": [True, None],
            "day": [datetime.datetime(2024, 1, 2, 3, 4, 5, 6), None],
            "money": [decimal.Decimal("1.50"), None],
            "tags": [["a, b", "'"], []],
            "bytes": [b"\0\xff", None],
        }
    )
    pq.write_table(table, "in.parquet")
    assert sepset.result("predict student in.parquet Intelligence -o out.parquet").exit_code == 0
    written = pq.read_table("out.parquet")
    assert written.drop_columns(ADDED).to_pydict() == table.to_pydict()
    assert written[ADDED[2]].to_pylist() == pytest.approx([0.0789, 0.3], abs=1e-4)


def test_mistakes_are_named(sepset):
    Path("in.csv").write_text("Grade\n")
    assert sepset.text("predict student in.csv Intelligence") == f"Grade,{','.join(ADDED)}\n"
    assert "no variable 'IQ'" in sepset.error("predict student in.csv IQ")
    assert sepset.error("predict student no.csv SAT") == "no.csv: No such file or directory."
    assert "not .xlsx" in sepset.error("predict student in.csv SAT -o out.xlsx")


def test_the_score_counts_the_rows_that_hold_a_truth(sepset):
    Path("t.csv").write_text("Grade,Intelligence\nC,low\nC,LOW\nC,high\nA,high\nA,\nF,low\nA,mid\n")
    result = sepset.result("predict student t.csv Intelligence --score --on-invalid blank")
    assert result.stderr.endswith("3 of 5 rows: 60.0%. Always answering low would give 40.0%.\n")
    assert "no column 'SAT'" in sepset.error("predict student t.csv SAT --score --on-invalid blank")


def test_a_workbook_is_not_replaced_by_one_of_its_sheets(sepset):
    Path("t.xlsx").write_bytes(b"PK")
    assert "would be lost" in sepset.error("predict student t.xlsx SAT -o t.xlsx --to csv")
