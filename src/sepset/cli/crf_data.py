"""The sentences that the `crf` commands read: columns with a template, or CRFsuite's format."""

from pathlib import Path
from typing import Any, NamedTuple

from sepset.crf.bags import Examples
from sepset.crf.chains.tagger import ChainCRF
from sepset.crf.templates import BUILT_IN, Template
from sepset.errors import DataError, FormatError
from sepset.formats import load
from sepset.formats.conll import Columns, read_columns
from sepset.formats.crfsuite import read_items
from sepset.formats.files import read_text
from sepset.names import listing
from sepset.runtime.parts import Parts, Whole


class Corpus(NamedTuple):
    sentences: list[list[Any]]
    labels: list[list[str | None]]
    template: Template | None = None
    separator: str = "\t"


def training_examples(
    path: str,
    format_name: str | None,
    template_name: str | None,
    unlabelled: str | None,
    on_cluster: bool,
) -> tuple[Parts[Examples], Template | None]:
    """On a cluster the first file settles the format, and there is a part for every thread."""
    if format_name == "crfsuite" and template_name is not None:
        raise FormatError("CRFsuite's format lists its attributes, so it takes no --template.")
    template = None if template_name is None else _template(template_name)
    if not on_cluster:
        corpus = _training_corpus(path, format_name, template)
        return Whole((corpus.sentences, marked_labels(corpus, unlabelled))), corpus.template
    from sepset.formats.tables.pieces import files_in
    from sepset.runtime.cluster import Spread, cluster_threads
    from sepset.runtime.tasks import Place

    files = files_in(path)
    first = Spread.of(files[:1], [Place(files[0])])
    (template,) = first.map(_template_for, format_name, template)
    count = -(-cluster_threads() // len(files))
    shares = [(file, at, count) for file in files for at in range(count)]
    places = [Place(file, f", part {at + 1} of {count}" * (count > 1)) for file, at, _ in shares]
    return Spread.of(shares, places).map(_share_of_file, template, unlabelled), template


def _template_for(path: str, format_name: str | None, template: Template | None) -> Template | None:
    if format_name == "crfsuite":
        return None
    return _training_corpus(path, format_name, template).template


def _share_of_file(
    share: tuple[str, int, int], template: Template | None, unlabelled: str | None
) -> Examples:
    path, at, count = share
    corpus = corpus_for(template, path, labelled=True)
    own = slice(len(corpus.labels) * at // count, len(corpus.labels) * (at + 1) // count)
    return corpus.sentences[own], marked_labels(corpus, unlabelled)[own]


def _training_corpus(path: str, format_name: str | None, template: Template | None) -> Corpus:
    if format_name == "crfsuite":
        return Corpus(*read_items(_source(path)))
    columns = read_columns(_source(path))
    if format_name is None and _has_labels_first(columns):
        raise FormatError(
            f"{path}: the first column looks more like labels than the last. Say --format "
            "crfsuite if it holds them, or --format conll if the last does."
        )
    template = template or Template("chunking" if columns.width > 2 else "words")
    return _corpus(path, columns, template, labelled=True)


def corpus_for(template: Template | None, path: str, *, labelled: bool) -> Corpus:
    """Sentences of the kind that a model with this template, or with none, is trained on."""
    if template is None:
        return Corpus(*read_items(_source(path)))
    return _corpus(path, read_columns(_source(path)), template, labelled=labelled)


def opened_tagger(path: str) -> ChainCRF:
    tagger = load(path, format="npz")
    if not isinstance(tagger, ChainCRF):
        raise FormatError(f"{path} holds a {type(tagger).__name__}, not a ChainCRF.")
    if tagger._weights.columns is not None:
        raise FormatError(f"{path} was trained on arrays, so it can be used only from Python.")
    return tagger


def marked_labels(corpus: Corpus, unlabelled: str | None) -> list[list[str | None]]:
    return [[None if label == unlabelled else label for label in own] for own in corpus.labels]


def _corpus(path: str, columns: Columns, template: Template, *, labelled: bool) -> Corpus:
    if columns.width < len(template.columns) + labelled:
        raise DataError(
            f"{path} has {columns.width} column{'s' * (columns.width > 1)}, but needs those of the "
            f"template ({listing(template.columns)}){' and then the label' * labelled}. Columns "
            "are parted by spaces or tabs."
        )
    labels: list[list[str | None]] = [[row[-1] or None for row in own] for own in columns.sentences]
    return Corpus(columns.sentences, labels, template, columns.separator)


def _has_labels_first(columns: Columns) -> bool:
    """CRFsuite's format can pass for columns, if every token has as many attributes."""
    firsts, lasts = ({row[at] for rows in columns.sentences for row in rows} for at in (0, -1))
    return len(firsts) < len(lasts) or (
        columns.separator == "\t" and all("=" in cell or ":" in cell for cell in lasts)
    )


def _template(name: str) -> Template:
    if Path(name).exists() and not Path(name).is_dir():
        return Template(read_text(name), name)
    if name.lower() not in BUILT_IN:
        raise FormatError(
            f"There is no file {name!r}, and no built-in template of that name. "
            f"The templates are {', '.join(BUILT_IN)}."
        )
    return Template(name.lower())


def _source(path: str) -> str:
    return "/dev/stdin" if path == "-" else path
