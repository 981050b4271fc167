import pytest
import sentencepiece
from hypothesis import given, settings
from text.cases import awkward, ids_of, opened, prose, spans_of, texts

from textshards.errors import InputError

# The trainer's options, and whether text may be cut.
MODELS = {
    "unigram": ({"model_type": "unigram"}, False),
    "bpe": ({"model_type": "bpe", "pad_id": 3, "control_symbols": ["[SEP]"]}, True),
    "bpe, bytes": ({"model_type": "bpe", "byte_fallback": True, "normalization_rule_name": "identity"}, True),
    "bpe, spaces kept": ({"model_type": "bpe", "remove_extra_whitespaces": False, "eos_id": -1}, False),
    "bpe, phrases": ({"model_type": "bpe", "split_by_whitespace": False}, False),
}


@pytest.mark.parametrize("name", MODELS)
def test_ids_and_offsets_equal_the_librarys(name, tmp_path):
    options, cut = MODELS[name]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(prose(200)),
        model_prefix=str(tmp_path / "m"),
        vocab_size=500,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **options,
    )
    library, ours = (
        sentencepiece.SentencePieceProcessor(str(tmp_path / "m.model")),
        opened(tmp_path / "m.model"),
    )
    assert (ours._cuts(False) is not None) == cut

    def check(batch):
        assert ids_of(ours, batch) == [library.encode(text) for text in batch]
        found = [library.encode(text, return_type="offset_mapping") for text in batch]
        expected = [[(i, *span) for i, span in zip(f["ids"], f["offsets"], strict=True)] for f in found]
        assert spans_of(ours, batch) == expected

    check(awkward(1000))
    settings(max_examples=15)(given(texts)(check))()
    assert ours.token(ours.pad_id) == {"bpe": "<pad>", "bpe, spaces kept": "[PAD]"}.get(name, "</s>")
    assert not any(map(library.is_control, ours.encode("<s> a</s> [SEP] <pad>")))
    assert ours.decode([*ours.encode("the river"), ours.pad_id]) == "the river"


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_another_file_is_refused(tmp_path, content):
    (tmp_path / "m.model").write_bytes(content)
    with pytest.raises(InputError, match="not a SentencePiece model"):
        opened(tmp_path / "m.model")
