import base64
import functools
import json
import random

import pytest
import tokenizers
from hypothesis import given, settings
from text.cases import awkward, ids_of, opened, prose, spans_of, texts
from tokenizers import AddedToken, Regex, models, normalizers, pre_tokenizers, processors, trainers

from textshards.errors import InputError
from textshards.text import hub
from textshards.text.huggingface_rules import _WORD_PATTERNS

BERT, ROBERTA, XLMR = (
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
)
GPT2, T5, CASED = "openai-community/gpt2", "google-t5/t5-small", "google-bert/bert-base-cased"
MODELS = [BERT, CASED, "google-bert/bert-base-multilingual-cased", ROBERTA, GPT2, XLMR, T5]


@functools.cache
def model(name):
    """Ours and the library's."""
    try:
        ours = opened(name)
    except InputError as error:
        pytest.skip(f"the model is not to be had: {error}")
    library = tokenizers.Tokenizer.from_buffer(hub.fetch(name, "tokenizer.json"))
    library.encode_special_tokens = True
    return ours, library


def assert_same(ours, library, batch):
    expected = [library.encode(text, add_special_tokens=False) for text in batch]
    found = zip(batch, ids_of(ours, batch), spans_of(ours, batch), expected, strict=True)
    for text, ids, spans, encoding in found:
        assert ids == encoding.ids, repr(text)
        if not loses_alignment(library, text):
            assert spans == [(i, *span) for i, span in zip(ids, encoding.offsets, strict=True)], repr(text)


def loses_alignment(library, text):
    """If Precompiled deletes a text's first character, the library's offsets lag for all the rest."""
    return "Precompiled" in str(library.normalizer) and not library.normalizer.normalize_str(text[:1])


@pytest.mark.parametrize("name", MODELS)
def test_ids_and_offsets_equal_the_librarys(name):
    ours, library = model(name)
    assert_same(ours, library, awkward(1500))
    assert_same(ours, library, prose(50))
    settings(max_examples=25)(given(texts)(lambda batch: assert_same(ours, library, batch)))()


@pytest.mark.parametrize("name", MODELS)
def test_templates_and_sizes_equal_the_librarys(name):
    ours, library = model(name)
    assert ours.vocab_size == library.get_vocab_size()
    assert ours.encode("one two") == library.encode("one two").ids
    pair, (first, second) = library.encode("one two", "three"), ids_of(ours, ["one two", "three"])
    before, between, after, second_type = ours.pair or ((), (), (), 1)
    assert [*before, *first, *between, *second, *after] == pair.ids
    assert pair.type_ids == [0] * len([*before, *first, *between]) + [second_type] * len([*second, *after])
    assert ours.decode([*ours.encode("one two"), ours.pad_id]) == "one two"


@pytest.mark.parametrize(
    ("name", "pad", "maximum"),
    [(BERT, "[PAD]", 512), (ROBERTA, "<pad>", 512), (GPT2, "<|endoftext|>", 1024), (T5, "<pad>", 512)],
)
def test_padding_and_maximum_come_from_the_model(name, pad, maximum):
    ours, _ = model(name)
    assert (ours.token(ours.pad_id), ours.max_length) == (pad, maximum)


@pytest.mark.parametrize("name", [BERT, ROBERTA, GPT2, XLMR, T5])
def test_control_tokens_in_text_stay_text(name):
    ours, library = model(name)
    special = {i: token.content for i, token in library.get_added_tokens_decoder().items() if token.special}
    wide = str.maketrans("<>", "＜＞")
    batch = [form for s in special.values() for form in (s, f"press {s} or{s}{s}", s.translate(wide))]
    if name == T5:  # it has no "<", and so rightly gives the unknown id
        del special[2]
    assert not {i for ids in ids_of(ours, batch) for i in ids} & special.keys()
    if name == XLMR:
        assert 2 in library.encode("a</s>", add_special_tokens=False).ids
        assert ours.decode(ours.encode("a</s> <unk>")) == "a</s> <unk>"


def test_offsets_stay_right_after_a_deleted_first_character():
    text = "\x01Ada went to Oslo"
    *_, (_, begin, end) = spans_of(model(XLMR)[0], [text])[0]
    assert text[begin:end] == "Oslo"


@pytest.mark.parametrize("name", [BERT, ROBERTA, GPT2, XLMR, T5])
def test_only_a_words_later_tokens_continue(name):
    ours, _ = model(name)
    text = "the zqxjkvw, river"
    tokens = ours.encode_batch([text], offsets=True)
    assert tokens.continues.sum() >= 3
    starts = tokens.ends[~tokens.continues].tolist()
    assert [starts[0], 4 < starts[1] < 11, *starts[2:]] == [3, True, 12, 18]


def test_word_pieces_continue_exactly_where_they_have_the_prefix():
    ours, _ = model(BERT)
    tokens = ours.encode_batch(awkward(300), offsets=True)
    assert tokens.continues.tolist() == [ours.token(i).startswith("##") for i in tokens.ids]


@pytest.mark.parametrize("name", [BERT, T5])
def test_a_run_of_words_has_the_ids_of_its_own_text(name):
    ours, _ = model(name)
    for text in [*prose(10), " a \u200b\u00a0b\n\n🙂 中文 x "]:
        tokens, starts, _ = ours.encode_words([text])
        words, edges = text.split(), [*starts, len(tokens.ids)]
        assert [tokens.ids[edges[n] : edges[n + 2]].tolist() for n in range(len(words) - 1)] == ids_of(
            ours, [" ".join(words[n : n + 2]) for n in range(len(words) - 1)]
        )


@pytest.mark.parametrize("name", [BERT, CASED])
def test_a_bare_vocab_txt_gives_the_models_own_ids(name, tmp_path):
    _, library = model(name)
    (tmp_path / "vocab.txt").write_bytes(hub.fetch(name, "vocab.txt"))
    assert_same(opened(tmp_path / "vocab.txt"), library, awkward(200, ["[SEP]"]))


def byte_level(**options):
    return pre_tokenizers.ByteLevel(**{"add_prefix_space": False, **options})


def split_then_bytes(pattern):
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    return pre_tokenizers.Sequence([split, byte_level(use_regex=False)])


def converted_sentencepiece():
    charsmap = json.loads(model(T5)[1].to_str())["normalizer"]["precompiled_charsmap"]
    return normalizers.Sequence(
        [
            normalizers.Precompiled(base64.b64decode(charsmap)),
            normalizers.Strip(left=False),
            normalizers.Replace(Regex(" {2,}"), "▁"),
        ]
    )


# The normalizer, the pre-tokenizer, and whether text may be cut.
PIPELINES = {
    "bert": (normalizers.BertNormalizer, pre_tokenizers.BertPreTokenizer(), True),
    "bert, raw": (
        lambda: normalizers.BertNormalizer(False, False, False, False),
        pre_tokenizers.BertPreTokenizer(),
        True,
    ),
    "decomposed": (
        lambda: normalizers.Sequence(
            [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase()]
        ),
        pre_tokenizers.Whitespace(),
        True,
    ),
    "bytes": (None, byte_level(), True),
    "bytes, prefixed": (None, byte_level(add_prefix_space=True), True),
    "bytes, composed": (normalizers.NFKC, byte_level(), True),
    "bytes, bert": (normalizers.BertNormalizer, byte_level(), True),
    "bytes, llama": (normalizers.NFC, split_then_bytes(_WORD_PATTERNS[0]), True),
    "bytes, qwen": (None, split_then_bytes(_WORD_PATTERNS[1]), True),
    "bytes, phrases": (None, split_then_bytes("[a-z ]+"), False),
    "bytes, digits": (None, pre_tokenizers.Sequence([pre_tokenizers.Digits(True), byte_level()]), True),
    "bytes, unsplit": (None, byte_level(use_regex=False), False),
    "metaspace": (converted_sentencepiece, pre_tokenizers.Metaspace(), True),
    "metaspace, first": (normalizers.NFKC, pre_tokenizers.Metaspace(prepend_scheme="first"), True),
    "metaspace, unsplit": (None, pre_tokenizers.Metaspace(split=False), False),
    "prepended": (lambda: normalizers.Prepend("▁"), pre_tokenizers.WhitespaceSplit(), False),
}
ADDED = {
    "none": [],
    "plain": ["C++", "the.quick", AddedToken("river", single_word=True), AddedToken("<x>", normalized=False)],
    "spaced": ["quick brown"],
    "stripping": [AddedToken("<x>", lstrip=True, rstrip=True)],
}


@functools.cache
def trained(pipeline):
    normalizer, splitter, _ = PIPELINES[pipeline]
    is_bert = pipeline.startswith("bert")
    library = tokenizers.Tokenizer((models.WordPiece if is_bert else models.BPE)(unk_token="[UNK]"))
    library.normalizer, library.pre_tokenizer = normalizer and normalizer(), splitter
    trainer = trainers.WordPieceTrainer if is_bert else trainers.BpeTrainer
    library.train_from_iterator(
        awkward(300), trainer(vocab_size=600, special_tokens=["[UNK]"], show_progress=False)
    )
    if pipeline.startswith("bytes"):
        library.post_processor = processors.ByteLevel(
            add_prefix_space="prefixed" in pipeline, trim_offsets=True
        )
    return library.to_str()


@pytest.mark.parametrize("added", ADDED)
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_other_pipelines_and_added_tokens_equal_the_librarys(pipeline, added, tmp_path):
    library = tokenizers.Tokenizer.from_str(trained(pipeline))
    library.add_tokens(ADDED[added])
    library.enable_truncation(3)
    library.enable_padding(length=50)
    library.save(str(tmp_path / "tokenizer.json"))
    library.no_truncation()
    library.no_padding()
    library.encode_special_tokens = True
    ours = opened(tmp_path / "tokenizer.json")
    assert (ours._cuts(False) is not None) == (PIPELINES[pipeline][2] and added in ("none", "plain"))
    assert_same(
        ours,
        library,
        awkward(500 if added in ("none", "plain") else 50, ["C++", "the.quick", "<x>", "quick brown"]),
    )


@pytest.mark.parametrize("seed", range(4))
def test_merges_in_any_order_fall_as_in_the_library(seed, tmp_path):
    rng, spellings, merges = random.Random(seed), ["\u0120", "a", "b"], []
    for _ in range(40):
        merges.append((rng.choice(spellings[:12]), rng.choice(spellings[1:12])))
        spellings.append("".join(merges[-1]))
    rng.shuffle(merges)
    vocab = {s: i for i, s in enumerate(dict.fromkeys([*spellings, *pre_tokenizers.ByteLevel.alphabet()]))}
    library = tokenizers.Tokenizer(models.BPE(vocab, merges))
    library.pre_tokenizer = byte_level()
    library.post_processor = processors.ByteLevel(add_prefix_space=False, trim_offsets=bool(seed % 2))
    library.save(str(tmp_path / "tokenizer.json"))
    ours = opened(tmp_path / "tokenizer.json")
    assert ours._matcher_once
    assert_same(ours, library, ["".join(rng.choices("aaabb ", k=40)) for _ in range(200)])


@pytest.mark.parametrize("split_first", [False, True])
def test_unigram_ties_fall_as_in_the_library(split_first, tmp_path):
    rng = random.Random(0)
    pieces = sorted({"".join(rng.choices("▁ab.", k=rng.randint(1, 4))) for _ in range(150)} | {*"▁ab.", "ac"})
    vocab = [("<unk>", 0.0), *((piece, -rng.choice([0.1, 0.2, 0.3, 1 / 3])) for piece in pieces)]
    library = tokenizers.Tokenizer(models.Unigram(vocab, 0))
    splitters = [pre_tokenizers.WhitespaceSplit()] * split_first + [pre_tokenizers.Metaspace()]
    library.pre_tokenizer = pre_tokenizers.Sequence(splitters)
    library.save(str(tmp_path / "tokenizer.json"))
    ours = opened(tmp_path)
    assert ours._matcher() is not None
    batch = ["".join(rng.choices("aaabbb...c  ", k=40)) for _ in range(300)]
    assert_same(ours, tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json")), batch)


def test_a_special_token_that_merges_would_make_stays_text(tmp_path):
    vocab = {"<": 0, "s": 1, ">": 2, "<s": 3, "<s>": 4}
    library = tokenizers.Tokenizer(models.BPE(vocab, [("<", "s"), ("<s", ">")]))
    library.add_special_tokens(["<s>"])
    library.save(str(tmp_path / "tokenizer.json"))
    ours = opened(tmp_path)
    assert ids_of(ours, ["<s>"]) == [[3, 2]]
    assert [ours.token(4), ours.token(ours.pad_id), ours.vocab_size] == ["<s>", "[PAD]", 6]
