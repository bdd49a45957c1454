"""`sepset predict`: a variable's posterior in each row of a table."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from sepset.cli.options import limit_options, model_argument, opened_model
from sepset.cli.scheduler import scheduler_option
from sepset.cli.table_options import TableOptions, file_options
from sepset.cli.targets import require_writable
from sepset.core.columns import Table
from sepset.core.frames import Cells, Labels, free_name
from sepset.core.variable import Variable
from sepset.formats.tables.reading import table_batches
from sepset.formats.tables.writing import (
    TABLE_FORMATS,
    Batch,
    Spelled,
    output_format,
    spelled,
    write_spelled,
)
from sepset.models.model import Model
from sepset.models.prediction import ON_INVALID, Prediction
from sepset.names import listing
from sepset.runtime.limits import require_bytes
from sepset.runtime.progress import waiting

if TYPE_CHECKING:
    from sepset.formats.tables.pieces import Piece

_MOST_LISTED = 20
_ANSWERS_A_BATCH = 1 << 19


class _Question(NamedTuple):
    model: Model
    variable: Variable
    on_invalid: str
    missing: tuple[str, ...] | None
    output_kind: str


class _Answer(NamedTuple):
    """For some rows of a file."""

    text: Spelled
    file: str | None
    rows: int
    blanks: int
    first_blanks: list[int]
    unused: str


@click.command("predict")
@model_argument
@click.argument("path", metavar="TABLE")
@click.argument("target", metavar="TARGET")
@click.option(
    "-o",
    "--output",
    default="-",
    metavar="FILE",
    help="A .csv, .tsv or .parquet file. By default, CSV on standard output.",
)
@click.option(
    "--to",
    "output_kind",
    type=click.Choice(TABLE_FORMATS, case_sensitive=False),
    help="The format of the output, where its suffix does not say.",
)
@click.option(
    "--on-invalid",
    type=click.Choice(ON_INVALID),
    default="error",
    help="Whether a row that is impossible, or has an unknown state, is an error or left blank.",
)
@file_options
@limit_options
@scheduler_option
def command(
    model_name: str,
    format_name: str | None,
    path: str,
    target: str,
    output: str,
    output_kind: str | None,
    on_invalid: str,
    table_options: TableOptions,
    on_cluster: bool,
) -> None:
    """Add the posterior of TARGET to each row of TABLE.

    TABLE is CSV, TSV, Parquet or a workbook, or - for standard input. Its columns are kept.
    """
    output_kind = output_format(output, output_kind)
    require_writable(output, model_name)
    model = opened_model(model_name, format_name)
    question = _Question(
        model, model.variables[target], on_invalid, table_options.missing, output_kind
    )
    blank_rows: list[str] = []
    blanks, unused = 0, ""

    def noted(answers: Iterable[_Answer]) -> Iterator[Spelled]:
        nonlocal blanks, unused
        done = 0
        with waiting("Predicting") as watch:
            for answer in answers:
                blanks, unused, done = blanks + answer.blanks, answer.unused, done + answer.rows
                of_file = f" of {answer.file}" * (on_cluster and not Path(path).is_file())
                listed = answer.first_blanks[: _MOST_LISTED - len(blank_rows)]
                blank_rows.extend(f"{row}{of_file}" for row in listed)
                yield answer.text
                watch.report(f"{done:,} rows")

    answers: Iterable[_Answer]
    if on_cluster:
        from sepset.formats.tables.pieces import pieces_of

        pieces, top = pieces_of(path, table_options.layout())
        answers = chain.from_iterable(pieces.map(_answers_for_piece, top.names, question))
    else:
        answers = _answers(table_batches(path, table_options.layout()), question)
    write_spelled(output, noted(answers), output_kind)
    if unused:
        click.echo(f"Kept, but not variables of the model: {unused}.", err=True)
    if blanks:
        more = f" and {blanks - len(blank_rows):,} more" * (blanks > len(blank_rows))
        click.echo(f"Left blank: row{'s' * (blanks > 1)} {', '.join(blank_rows)}{more}.", err=True)


def _answers(batches: Iterable[Table], question: _Question) -> Iterator[_Answer]:
    model, variable, on_invalid, missing, kind = question
    for whole in batches:
        for table in whole.parts(1 + _ANSWERS_A_BATCH // variable.cardinality):
            found = model.predict(table, variable, on_invalid=on_invalid, missing=missing)
            listed = [table.first_row + row + 1 for row in found.invalid[:_MOST_LISTED]]
            # Only beside variables that have no column can these be misspellings.
            has_absent = len(table.names) - len(found.unused) < len(model.variables) - 1
            unused = listing(list(filter(None, found.unused))) if has_absent else ""
            text = spelled(_with_prediction(table, found), kind)
            yield _Answer(text, table.file, table.rows, len(found.invalid), listed, unused)


def _answers_for_piece(piece: "Piece", names: Sequence[str], question: _Question) -> list[_Answer]:
    answers, size = [], 0
    for answer in _answers(piece.batches(names), question):
        answers.append(answer._replace(text=answer.text.finished()))
        size += sum(map(len, answers[-1].text.lines))
        require_bytes(size, f"{piece.file}: one worker reads all of a text file, and this one")
    return answers


def _with_prediction(table: Table, found: Prediction) -> Batch:
    name, taken = found.variable.name, {name.strip().casefold() for name in table.names}
    added = [f"predicted {name}", *(f"P({name}={state})" for state in found.states)]
    columns: list[Cells] = [
        Labels(list(column.values), column.indices)
        for column in map(table.column, range(len(table.names)))
    ]
    return Batch(
        [*table.names, *(free_name(name, taken) for name in added)],
        [*columns, Labels(found.states, found.codes), *found.values.T],
        table.types,
    )
