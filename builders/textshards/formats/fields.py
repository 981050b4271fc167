"""The fields that a task wants from a table, and how they are found among a file's headers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from string import ascii_lowercase
from typing import Any, NamedTuple

from textshards.errors import InputError, OptionError

Header = str | int
Columns = Mapping[str, Header | Sequence[Header] | None]  # None leaves an optional field out


class Field(NamedTuple):
    name: str
    headers: tuple[str | tuple[str, ...], ...]  # the usual names, best first; a tuple is several columns
    required: bool
    nested: bool = False  # may hold a list or an object, which comes as JSON text
    numeric: bool = False  # may hold a number, so that "3,8" needs care
    series: tuple[str, ...] = ()  # stems of numbered columns: "option" for option1, option2 or option_a, ...


class Choice(NamedTuple):
    """Where a field is in one file."""

    field: Field
    positions: tuple[int, ...]
    several: bool  # the columns are joined by a space or, for a nested field, are the items of a list


_ID = ("id", "index", "idx", "uid", "guid", "example_id")
_LABEL = ("gold_label", "label", "labels", "class", "target")

PAIR_FIELDS = (
    Field("id", (*_ID, "pairID", ("#1 ID", "#2 ID")), required=False),
    Field(
        "sentence1",
        (
            "sentence1",
            "premise",
            "question1",
            "#1 String",
            "text1",
            "text_a",
            "sentence_a",
            "sent1",
            "question",
        ),
        required=True,
    ),
    Field(
        "sentence2",
        (
            "sentence2",
            "hypothesis",
            "question2",
            "#2 String",
            "text2",
            "text_b",
            "sentence_b",
            "sent2",
            "sentence",
        ),
        required=True,
    ),
    Field("label", (*_LABEL, "is_duplicate", "quality", "score", "similarity_score"), False, numeric=True),
)

TEXT_FIELDS = (
    Field("id", (*_ID, "doc_id"), required=False),
    Field("text", ("text", "sentence", "review", "content", "document", "body", "tweet"), required=True),
    Field("label", (*_LABEL, "sentiment", "polarity", "category", "score", "rating"), False, numeric=True),
)

_IGNORED = re.compile(r"[\s_\-\ufeff]+")


def normal(header: str) -> str:
    return _IGNORED.sub("", header).casefold()


class Wanted:
    """Fields, and the user's own choice of columns for some of them."""

    def __init__(self, fields: Sequence[Field], columns: Columns | None) -> None:
        self.columns: dict[str, Header | tuple[Header, ...]] = {}
        names = [field.name for field in fields]
        if not isinstance(columns, Mapping | None):
            raise OptionError(
                f"columns must map fields to headers, like {{{names[-1]!r}: 'x'}}; got {columns!r}"
            )
        for name, given in (columns or {}).items():
            if name not in names:
                raise OptionError(f"columns maps fields to headers, and the fields are {names}; got {name!r}")
            if given is None and not fields[names.index(name)].required:
                continue
            parts: Any = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not parts or not all(
                isinstance(part, str) or (type(part) is int and part >= 0) for part in parts
            ):
                raise OptionError(
                    f"columns[{name!r}] must be a header, a column number from 0, or a list of those; "
                    f"got {given!r}"
                )
            self.columns[name] = parts if isinstance(given, list | tuple) else parts[0]
        self.fields = [
            field for field in fields if field.name in self.columns or field.name not in (columns or {})
        ]
        self._names = [
            {
                normal(part)
                for candidate in (*self._candidates(field), *field.headers)
                for part in _parts(candidate)
                if isinstance(part, str)
            }
            for field in self.fields
        ]

    @property
    def numbers(self) -> list[int]:
        """The columns given, if all are given by number: then the file need not have a header row."""
        parts = [part for given in self.columns.values() for part in _parts(given)]
        return [part for part in parts if isinstance(part, int)] * all(isinstance(p, int) for p in parts)

    def score(self, headers: Sequence[str]) -> int:
        """How many fields a row names, if it is taken as the header row."""
        present = {normal(header) for header in headers if len(header) < 200}
        return sum(not present.isdisjoint(names) for names in self._names)

    def choose(self, headers: Sequence[str], file: str, line: int | None = None) -> list[Choice]:
        """Finds the fields among `headers`, in the order of the fields. Absent optional ones are left out."""
        chosen: dict[str, Choice] = {}
        # A column that the user gave to one field is not also another field's by its usual name.
        for field in sorted(self.fields, key=lambda field: field.name not in self.columns):
            given = field.name in self.columns
            taken = {at for choice in chosen.values() for at in choice.positions if not given}
            for candidate in (*self._candidates(field), *(() if given else _series(field, headers))):
                found = [set(_find(part, headers, given)) - taken for part in _parts(candidate)]
                if all(found):
                    if rivals := next((sorted(each) for each in found if len(each) > 1), None):
                        both = " and ".join(f"{headers[at]!r} (column {at})" for at in rivals[:2])
                        raise _unclear(f"{both} could both be {field.name!r}", field, headers, file, line)
                    chosen[field.name] = Choice(field, tuple(map(min, found)), isinstance(candidate, tuple))
                    break
            else:
                if given or field.required:
                    tried = ", ".join(map(repr, self._candidates(field)))
                    raise _unclear(
                        f"no column for {field.name!r} (tried {tried})", field, headers, file, line
                    )
        for field in self.fields:
            # Labels under an unusual name would otherwise give an unlabelled split without a word.
            if field.name in ("label", "answer") and field.name not in chosen:
                taken = {at for choice in chosen.values() for at in choice.positions}
                for at, header in enumerate(headers):
                    if re.search(f"label|{field.name}", normal(header)) and at not in taken:
                        cause = f"{header!r} may hold labels (if not, pass columns={{{field.name!r}: None}})"
                        raise _unclear(cause, field, headers, file, line)
        if not chosen:
            raise _unclear("no column has a usual name", self.fields[0], headers, file, line)
        return [chosen[field.name] for field in self.fields if field.name in chosen]

    def _candidates(self, field: Field) -> Sequence[Header | tuple[Header, ...]]:
        return [self.columns[field.name]] if field.name in self.columns else field.headers


def _parts(candidate: Header | tuple[Header, ...]) -> tuple[Header, ...]:
    return candidate if isinstance(candidate, tuple) else (candidate,)


def _series(field: Field, headers: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Each set of two or more headers that are a stem and a number, or a stem and a, b, c..., in order."""
    present = set(map(normal, headers)) if field.series else set()
    for stem in field.series:
        numbered = [each for each in present if re.fullmatch(rf"{stem}\d+", each)]
        lettered = list(takewhile(present.__contains__, (stem + letter for letter in ascii_lowercase)))
        for run in (numbered, lettered):
            if len(run) > 1:
                yield tuple(sorted(run, key=lambda header: (len(header), header)))


def _find(header: Header, headers: Sequence[str], prefer_exact: bool) -> list[int]:
    if isinstance(header, int):
        return [header] if header < len(headers) else []
    exact = [at for at, each in enumerate(headers) if each == header and prefer_exact]
    return exact or [at for at, each in enumerate(headers) if normal(each) == normal(header)]


def _unclear(cause: str, field: Field, headers: Sequence[str], file: str, line: int | None) -> InputError:
    shown = ", ".join(repr(header[:40]) for header in headers[:30]) + ", ..." * (len(headers) > 30)
    has = f"The headers are {shown}" if any(headers) else f"There are {len(headers)} columns"
    return InputError(
        f"{cause}. {has}. Choose with columns={{{field.name!r}: HEADER}}, or with column numbers from 0 "
        "if there is no header row",
        file,
        line,
    )
