"""The entities of documents: those given, or else those that a rule or a spaCy model finds."""

import functools
import hashlib
import importlib.util
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textshards.errors import OptionError
from textshards.tasks.spans.documents import Documents, Marks
from textshards.tasks.spans.words import FUNCTION_WORDS, SPACE, UNSPACED, UPPER, WORD, occurrences
from textshards.text.strings import code_points, in_word

SPACY = "spacy:"
FIRST_NAMED_LABEL = 2  # 1 is an entity of no stated kind

_JOINERS = code_points(" \u00a0-'’&")
_OPENERS = code_points('\n"“‘«(')
_CLOSERS = code_points('.!?:"”)] \n')
_QUALIFIER = re.compile(r"\s*\([^()]*\)\Z")  # as in "Ed Wood (film)"
# spaCy needs about 1 GB for 100,000 characters.
_STRETCH = re.compile(r".{1,20000}(?:\n|\Z)|.{1,20000}\s|.{1,20000}", re.DOTALL)


def find_entities(documents: Documents, method: str, names: Sequence[str]) -> Marks:
    """Entities in characters. `names` are the labels from FIRST_NAMED_LABEL on."""
    if method == "none":
        return Marks.of([])
    numbers = {name: number for number, name in enumerate(names, FIRST_NAMED_LABEL)}
    given = Marks.of(
        [
            (
                0,
                origin + entity.start,
                origin + entity.end,
                numbers[entity.label] if isinstance(entity.label, str) else entity.label,
            )
            for document, origin in zip(documents.items, documents.starts.tolist(), strict=True)
            for entity in document.entities or ()
        ]
    )
    wanted = np.array([document.entities is None for document in documents.items])
    if not wanted.any():
        return given
    found = _by_rule(documents) if method == "rule" else _by_spacy(documents, method, numbers)
    return _joined(given, found.take(wanted[documents.starts.searchsorted(found.starts, "right") - 1]))


def pinned(method: str) -> str:
    """A spaCy model's name with "#" and a hash of its files, so that another version makes another build."""
    if not method.startswith(SPACY) or "#" in method:
        return method
    name, total = method.removeprefix(SPACY), hashlib.sha256()
    package = importlib.util.find_spec(name) if name.isidentifier() else None
    folder = Path(package.origin).parent if package and package.origin else Path(name)
    for path in sorted(folder.rglob("*")) if (folder / "meta.json").exists() else ():
        if path.is_file() and path.suffix != ".pyc":
            total.update(path.read_bytes())
    return f"{method}#{total.hexdigest()[:12]}"


def label_names(method: str) -> tuple[str, ...]:
    return _spacy(method).get_pipe("ner").labels if method.startswith(SPACY) else ()


def _by_rule(documents: Documents) -> Marks:
    """Mentions of the paragraphs' titles, and runs of capitalised words that are not part of one."""
    runs, titles = _capitalised(documents), _titles(documents)
    reach = np.maximum.accumulate(np.append(0, titles.ends))
    return _joined(titles, runs.take(reach[titles.starts.searchsorted(runs.starts, "right")] < runs.ends))


def _capitalised(documents: Documents) -> Marks:
    text, points, kinds = documents.text, documents.points, documents.kinds
    inside = kinds & (WORD | UNSPACED) == WORD
    edges = np.flatnonzero(inside[1:] != inside[:-1]) + 1
    capital = np.flatnonzero(kinds[edges[::2]] & UPPER)
    starts, ends = edges[2 * capital], edges[2 * capital + 1]
    # "The" and "In" owe their capitals to opening a sentence.
    opening = np.isin(points[starts - 1], _OPENERS)
    opening |= (kinds[starts - 1] & SPACE > 0) & np.isin(points[starts - 2], _CLOSERS)
    opening &= (kinds[starts + 1] & UPPER == 0) & (points[ends] != ord("."))
    edges_of_openers = zip(starts[opening].tolist(), ends[opening].tolist(), strict=True)
    opening[opening] = [text[start:end].lower() in FUNCTION_WORDS for start, end in edges_of_openers]
    starts, ends = starts[~opening], ends[~opening]

    gaps, after = starts[1:] - ends[:-1], points[ends[:-1]]
    initial = (after == ord(".")) & (ends[:-1] - starts[:-1] == 1)
    joined = (gaps == 1) & (np.isin(after, _JOINERS) | initial)
    joined |= (gaps == 2) & initial & (points[starts[1:] - 1] == ord(" "))
    starts, ends = np.delete(starts, np.flatnonzero(joined) + 1), np.delete(ends, np.flatnonzero(joined))
    runs = Marks(np.zeros_like(starts), starts, ends, np.ones_like(starts))
    return runs.take(ends - starts > 1)  # "I", "A"


def _titles(documents: Documents) -> Marks:
    text, rows = documents.text, []
    for document, start, end in zip(
        documents.items, documents.starts.tolist(), documents.ends.tolist(), strict=True
    ):
        for title in {_QUALIFIER.sub("", t) if t.endswith(")") else t.strip() for t in document.titles}:
            for at in occurrences(title, text, start, end):
                if not (in_word(text[at - 1]) or in_word(text[at + len(title)])):
                    rows.append((0, at, at + len(title), 1))
    return Marks.of(sorted(rows))


def _by_spacy(documents: Documents, method: str, numbers: dict[str, int]) -> Marks:
    stretches = [
        (stretch[0], origin + stretch.start())
        for paragraph, origin in zip(documents.paragraphs, documents.paragraph_starts.tolist(), strict=False)
        for stretch in _STRETCH.finditer(paragraph)
    ]
    return Marks.of(
        [
            (0, origin + entity.start_char, origin + entity.end_char, numbers[entity.label_])
            for parsed, origin in _spacy(method).pipe(stretches, as_tuples=True, batch_size=16)
            for entity in parsed.ents
        ]
    )


@functools.cache
def _spacy(pinned_method: str) -> Any:
    method = pinned_method.partition("#")[0]
    try:
        import spacy
    except ImportError:
        raise OptionError(
            f"entities={method!r} needs spaCy: install textshards with its spacy extra."
        ) from None
    try:
        model = spacy.load(
            method.removeprefix(SPACY), exclude=["tagger", "parser", "attribute_ruler", "lemmatizer"]
        )
    except OSError as error:
        raise OptionError(
            f"entities={method!r} must name an installed spaCy model or its folder: {error}"
        ) from None
    if "ner" not in model.pipe_names:
        raise OptionError(
            f"entities={method!r} finds no entities; it has only {', '.join(model.pipe_names)}."
        )
    return model


def _joined(first: Marks, second: Marks) -> Marks:
    return Marks(*map(np.concatenate, zip(first, second, strict=True)))
