from html.parser import HTMLParser

import pytest

from textshards import OptionError, tasks

UNRULY = '<script>alert("x")</script> &amp; [bold]é[/bold] {{ 1 }} \x1b[2J\u202e\x9b'


def marked(example):
    return {
        part["name"]: [(mark["kind"], part["text"][mark["begin"] : mark["end"]]) for mark in part["marks"]]
        for part in example["parts"]
    }


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("tokenizer", ["words", "bytes"])
def test_answers_and_entities_are_marked_on_their_characters(tokenizer, build_table, command):
    rows = [("question", "context", "answers"), ("where", "café 🙂 saw Ada go to Oslo today", "Oslo")]
    builder = build_table("spans", train=rows, tokenizer=tokenizer)
    (example,) = command("inspect", builder, "--json")["examples"]
    assert example["facts"] == {"type": "span", "answers": "Oslo"}
    assert marked(example)["block 1"] == [("answer", "Oslo"), ("entity", "Ada"), ("entity", "Oslo")]
    assert "café 🙂 saw {Ada} go to [[{Oslo}]] today" in command("inspect", builder)


def test_passages_show_their_edges_and_what_they_repeat(build_table, command):
    rows = [("text", "label"), ("a b c d e f g", "x")]
    builder = build_table("segments", train=rows, tokenizer="words", passage_words=4, overlap=2)
    (example,) = command("inspect", builder, "--json")["examples"]
    assert [part["text"] for part in example["parts"]] == ["a b c d", "c d e f", "e f g"]
    assert list(marked(example).values()) == [[], [("overlap", "c d")], [("overlap", "e f")]]
    assert "[CLS] <<c d>> e f [SEP]" in command("inspect", builder, "--tokens")


def test_candidates_are_marked_at_each_mention(build_table, command):
    row = '{"context": "Ann met Anna. Ann left New York.", "question": "who", "answer": "New York", '
    row += '"candidates": ["Ann", "New York", "Bo"]}'
    shown = command("inspect", build_table("candidates", train=row, suffix=".jsonl", tokenizer="words"))
    assert "[Ann#0] x2, [[New York#1]] x1, [Bo#2] x0" in shown
    assert "[Ann#0] met Anna . [Ann#0] left [[New York#1]] ." in shown


def test_examples_are_chosen_by_id_or_index_and_cuts_are_marked(build_table, command):
    rows = [
        ("id", "sentence1", "sentence2", "label"),
        *((f"p{n}", f"w{n} b c d", "e", n % 2) for n in range(30)),
    ]
    builder = build_table("pairs", train=rows, tokenizer="words", shard_bytes=300)
    first, second = command("inspect", builder, "--id", "p7", "--id", "p2", "--max-length", 3, "--json")[
        "examples"
    ]
    assert (first["parts"][0]["text"], first["facts"], second["id"]) == ("w7 b c d", {"label": "1"}, "p2")
    assert marked(first) == {"sentence1": [("cut", "c d")], "sentence2": []}
    (same,) = command("inspect", builder, "--index", first["example_index"], "--json")["examples"]
    assert same["id"] == "p7"
    sliced = command("inspect", builder, "--split", "train[-3:]", "-n", 2, "--json")
    assert (sliced["total"], [example["example_index"] for example in sliced["examples"]]) == (3, [27, 28])
    for flags, message in ((["--index", 30], "from 0 to 29; got 30"), (["--id", "q"], "no example 'q'")):
        with pytest.raises(OptionError, match=message):
            command("inspect", builder, *flags)


@pytest.mark.parametrize("tokenizer", ["bytes", "none"])
@pytest.mark.parametrize("verb", ["inspect", "stats"])
def test_users_text_stays_text(verb, tokenizer, build_table, command, tmp_path):
    builder = build_table("texts", train=[("id", "text", "label"), [UNRULY] * 3], tokenizer=tokenizer)
    expected = '<script>alert("x")</script> &amp; [bold]é[/bold] {{ 1 }} \\x1b[2J\\u202e\\x9b'
    assert expected in command(verb, builder, COLUMNS="200")
    assert "\x1b[2J" not in command(verb, builder, FORCE_COLOR="1", TERM="xterm")
    command(verb, builder, "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    assert expected in page.text
    assert "script" not in page.tags and not page.attributes & {"src", "href"}


@pytest.mark.parametrize("task", tasks.NAMES)
def test_a_page_shows_all_that_the_json_has(task, samples, command, tmp_path):
    shown = command("inspect", samples(task), "--json", "--html", tmp_path / "page.html")
    page = Page(tmp_path / "page.html").text
    for part in (part for example in shown["examples"] for part in example["parts"]):
        assert all(word.strip(",") in page for word in part["text"].split()) and part["text"]
    assert len(shown["examples"]) == min(5, shown["total"])
