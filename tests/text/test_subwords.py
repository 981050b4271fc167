import tarfile

import pytest
from hypothesis import given, settings
from text.cases import awkward, ids_of, opened, prose, spans_of, texts

from textshards.errors import InputError
from textshards.tally import Tally
from textshards.text import resolve

ESCAPES = ["\\&undsc", "\\&", "undsc", "__", "<EOS>", "e.g"]


@pytest.fixture(scope="module")
def encoder_class():
    from tensorflow_datasets.core.deprecated.text import SubwordTextEncoder

    return SubwordTextEncoder


@pytest.mark.parametrize("extra", [[], ["<EOS>", "e.g", "_", "a", "the"], ["the "], [".\n", "\n---"]])
def test_ids_equal_those_of_tfds(encoder_class, tmp_path, extra):
    learnt = [
        subword for subword in opened("subwords", prose(100), vocab_size=400).subwords if "\\" not in subword
    ]
    encoder_class([*learnt, *extra]).save_to_file(str(tmp_path / "v"))
    oracle, ours = encoder_class.load_from_file(str(tmp_path / "v")), opened(tmp_path / "v.subwords")
    assert ours.vocab_size == oracle.vocab_size

    def check(batch):
        expected = list(map(oracle.encode, batch))
        assert ids_of(ours, batch) == expected
        assert [[i for i, _, _ in spans] for spans in spans_of(ours, batch)] == expected

    check(awkward(1000, ESCAPES) + prose(20))
    settings(max_examples=15)(given(texts)(check))()


@pytest.mark.parametrize(
    ("corpus", "size"), [(prose(200), 330), (awkward(150, ESCAPES), 500), (["a b"], 258)]
)
def test_learns_what_tfds_learns(encoder_class, corpus, size):
    assert (
        opened("subwords", corpus, vocab_size=size).subwords
        == encoder_class.build_from_corpus(corpus, size).subwords
    )


def test_learning_does_not_depend_on_chunks():
    corpus, learner = prose(60), resolve("subwords", vocab_size=350)
    tables = [learner.count(corpus[n : n + 7]) for n in range(0, 60, 7)]
    assert learner.learn(reversed(tables), Tally()) == learner.learn([learner.count(corpus)], Tally())


def test_a_very_long_word_is_noted():
    learner, tally = resolve("subwords"), Tally()
    learner.learn([learner.count(["ab" * 100_000 + " x"])], tally)
    assert tally.total("noted") == 1


def test_tokens_decode_to_the_characters_that_they_cover():
    ours, batch = opened("subwords", prose(100), vocab_size=400), awkward(300) + prose(20)
    for text, spans in zip(batch, spans_of(ours, batch), strict=True):
        assert ours.decode(i for i, _, _ in spans) == text
        assert all(ours.decode([i]) in (text[begin:end], "\ufffd") for i, begin, end in spans), repr(text)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "v.subwords").write_bytes(
        b"\xef\xbb\xbf### SubwordTextEncoder\r\n### Metadata: {}\r\n'the_'\r\n', '"
    )
    assert opened(tmp_path / "v.subwords").subwords == ["the_", ", "]


@pytest.mark.parametrize(
    ("content", "line"), [("'a'\n", 1), ("### SubwordTextEncoder\n### Metadata: {}\n'a'\nthe\n", 4)]
)
def test_a_malformed_file_is_refused_by_line(tmp_path, content, line):
    (tmp_path / "v.subwords").write_text(content)
    with pytest.raises(InputError, match=f"v.subwords, line {line}"):
        opened(tmp_path / "v.subwords")


def test_imdb_gives_the_published_subwords(real_data, encoder_class):
    with tarfile.open(real_data / "imdb/aclImdb_v1.repacked.tar.gz", "r|gz") as archive:
        folders = ("aclImdb/train/pos/", "aclImdb/train/neg/")
        reviews = [
            archive.extractfile(m).read().decode()
            for m in archive
            if m.name.startswith(folders) and m.isfile()
        ]
    published = real_data / "imdb/subwords8k/text.text"
    oracle, learnt = encoder_class.load_from_file(str(published)), opened("subwords", reviews).subwords
    assert len(learnt) == 7928 and set(learnt) == set(oracle.subwords)
    assert ids_of(opened(f"{published}.subwords"), reviews[:1000]) == list(map(oracle.encode, reviews[:1000]))
