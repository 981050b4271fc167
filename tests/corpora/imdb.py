from corpora import tar_of

REVIEWS = {
    "aclImdb/test/neg/0_2.txt": ("test", 0, "A dull film."),
    "aclImdb/test/pos/0_9.txt": ("test", 1, "A fine film."),
    "aclImdb/train/neg/0_1.txt": ("train", 0, "A dull plot.<br /><br />Skip it."),
    "aclImdb/train/pos/0_8.txt": ("train", 1, "A fine film, and a fine cast."),
    "aclImdb/train/pos/1_7.txt": ("train", 1, "A warm tale."),
    "aclImdb/train/unsup/0_0.txt": ("unsupervised", -1, "A warm film."),
}


def files():
    others = {
        "aclImdb/README": "About",
        "aclImdb/train/urls_pos.txt": "x\n",
        "aclImdb/train/unsupBow.feat": "0",
    }
    return {"archive": tar_of(others | {path: text for path, (_, _, text) in REVIEWS.items()})}


def expected(task, config):
    splits = {}
    for path, (split, label, text) in REVIEWS.items():
        shown = text if config == "plain_text" else text[:6].lower()
        if task == "texts":
            splits.setdefault(split, {})[path] = {"label": label, "text": shown}
        elif split != "unsupervised":
            splits.setdefault(split, {})[path] = {"label": label, "input_ids": shown, "num_segments": 1}
    return splits
