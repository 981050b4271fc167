import gzip

from corpora.trec_folds import expected_of, qrels, run, topics

QUERIES = ["711", "701", "702", "704", "712"]  # one of each fold, in order
DOCUMENTS = {"GX000-00-0000001": "harbour", "GX001-01-0000002": "lantern"}


def page(name):
    head = f"<DOC>\n<DOCNO>{name}</DOCNO>\n<DOCHDR>\nhttp://example.gov/\nHTTP/1.1 200 OK\n</DOCHDR>\n"
    body = f"<html><script>var a = 1 < 2;</script><body>The {DOCUMENTS[name]} \xa9</body></html>\n</DOC>\n"
    return gzip.compress((head + body).encode("latin-1"))


def files():
    first, second = DOCUMENTS
    return {
        "documents": {"GX000/00.gz": page(first), "GX001/01.gz": page(second)},
        "topics": {"04topics.701-750.txt": topics(QUERIES[:2]), "05.topics.751-800.txt": topics(QUERIES[2:])},
        "qrels": {
            "04.qrels.12-Nov-04": qrels(QUERIES[:2], DOCUMENTS),
            "05.adhoc_qrels": qrels(QUERIES[2:], DOCUMENTS),
        },
        "run": run(QUERIES, DOCUMENTS),
    }


def expected(task, config):
    return expected_of(config, QUERIES, DOCUMENTS)
