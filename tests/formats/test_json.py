import json

import msgspec
import pytest
from formats.reading import counts, member
from hypothesis import given
from hypothesis import strategies as st

from textshards.errors import InputError
from textshards.formats import json_array, jsonl, limits, lines
from textshards.tally import Tally

TEXTS = st.text('[]{}"\\|,: \né', max_size=8)
VALUES = st.recursive(
    TEXTS | st.integers(0, 9), lambda v: st.lists(v) | st.dictionaries(TEXTS, v), max_leaves=6
)


class Row(msgspec.Struct):
    n: int


def read_array(data, record_type=dict, tally=None, size=16):
    pieces = json_array.cut(member(data), keys=["data", "Data"], size=size)
    parsed = (json_array.parse(piece, record_type, tally or Tally()) for piece in pieces)
    return [each for records, numbers in parsed for each in zip(numbers, records, strict=True)]


def read_lines(data, tally):
    parsed = (jsonl.parse(piece, Row, tally) for piece in lines.cut(member(data), size=20))
    return [(line, row.n) for rows, numbers in parsed for line, row in zip(numbers, rows, strict=True)]


def test_json_lines_keep_their_numbers_around_bad_ones():
    deep = b'{"n": 1, "x": ' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    data = b'{"n": 1}\n\n{"n": "x"}\n{"n": \n{"n": 5, "s": "\xff"}\n' + deep + b'\n{"n": 7}'
    with pytest.raises(InputError, match=r"line 3: .*Expected `int`, got `str` - at `\$\.n`"):
        read_lines(data, Tally())
    tally = Tally("skip")
    assert read_lines(data, tally) == [(1, 1), (7, 7)]
    assert list(counts(tally).values()) == [1, 1, 1, 1]


@given(
    st.lists(st.dictionaries(TEXTS, VALUES, max_size=3), max_size=8),
    st.sampled_from([None, 0, 2]),
    st.booleans(),
    st.integers(1, 100),
)
def test_an_array_equals_what_json_loads(elements, indent, wrapped, size):
    # The padding pushes elements past the first read, so that they meet the edges of blocks.
    elements = [{"pad": "x" * 4050}, *elements]
    value = {"meta": {"data": [0]}, "s": '"data": [', "Data": elements, "z": [1]} if wrapped else elements
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    found = read_array("\ufeff" + text, size=size)
    assert [record for _, record in found] == elements
    if indent == 2:
        start = " " * (4 if wrapped else 2) + "{"
        assert [n for n, _ in found] == [
            n for n, line in enumerate(text.split("\n"), 1) if line.startswith(start)
        ]


def test_a_bad_element_has_a_number_and_a_line():
    data = '[\n{"n": 1},\n{"n":\n"x"},\n7,\n{"n": 4}\n]'
    with pytest.raises(InputError, match="line 3: record 2 does not have"):
        read_array(data, Row)
    tally = Tally("skip")
    assert read_array(data, Row, tally) == [(2, Row(1)), (6, Row(4))]
    assert tally.total("skipped") == 2


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "it is empty"),
        ("<html>", "starts with '<html>'"),
        ('{"rows": [{}]}', "under 'data' or 'Data'"),
        ('[{"a": 1}, {"a"', "cut short"),
        ('{"data": [{}]', "surrounds the array"),
        ("[{}]\n[{}]", "surrounds the array"),
        ("[{}}", "surrounds the array"),
        ("[{},]", "comma"),
        ("[{}" + " " * 5000 + ",]", "comma"),
        ("[{}" + " " * 5000 + "{}]", "comma|expected ','"),
        ('[{},\n{"a": tru}]', "line 2: record 2 is not valid JSON"),
        ("[" * 300, "deeper than the limit"),
        (b'[{},\n{"a": "\xff"}]', "line 2: the byte 0xFF"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_broken_arrays(data, cause):
    with pytest.raises(InputError, match=cause):
        read_array(data)


def test_an_endless_element_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "RECORD_BYTES", 10_000)
    with pytest.raises(InputError, match="record 2 is longer"):
        read_array('[{}, {"a": "' + "x" * 100_000)


def test_real_arrays(real_data):
    data = (real_data / "xquad/xquad.zh.json").read_bytes()
    assert [record for _, record in read_array(data, size=50_000)] == json.loads(data)["data"]
