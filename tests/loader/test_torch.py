import importlib.util
import json
import pickle

import pytest

import textshards
from batches import listed, run_python
from textshards import tasks

WORKERS = """
import json, pickle, sys, torch

loader = pickle.load(open(sys.argv[1], "rb"))
for workers in (0, 2, 3):
    batches = torch.utils.data.DataLoader(loader.as_torch(), batch_size=None, num_workers=workers)
    print(json.dumps([len(batches), [{k: v.tolist() for k, v in batch.items()} for batch in batches]]))
"""


@pytest.fixture
def loader(numbered):
    chosen = {"training": True, "epochs": 2, "start_step": 5, "buckets": "auto", "memory_budget": 9000}
    return textshards.load(numbered(131), "train", batch_size=8, **chosen)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_any_number_of_workers_gives_the_same_batches(loader, tmp_path):
    (tmp_path / "loader").write_bytes(pickle.dumps(loader))
    lines = run_python(WORKERS, tmp_path / "loader").splitlines()
    assert list(map(json.loads, lines)) == [[len(loader), listed(loader)]] * 3


def test_workers_take_turns(loader):
    for count in (2, 7, 40):
        for first in range(count):
            assert listed(loader.every(count, first)) == listed(loader)[first::count]


@pytest.mark.parametrize("task", tasks.NAMES)
def test_a_loader_can_be_sent_to_a_worker(samples, task):
    loader = textshards.load(samples(task), "train", batch_size=4, training=True)
    loader.tokenizer.encode("in use")
    assert listed(loader) == listed(pickle.loads(pickle.dumps(loader)))
