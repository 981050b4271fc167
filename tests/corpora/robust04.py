import gzip

from corpora.trec_folds import expected_of, qrels, run, topics

QUERIES = ["304", "320", "306", "301", "302"]  # one of each fold, in order
DOCUMENTS = {"FBIS3-1": "harbour", "FR940104-0-00001": "known", "LA010189-0001": "lantern"}

FBIS = "<DOC>\n<DOCNO> FBIS3-1 </DOCNO>\n<TEXT>\nThe <F P=102>harbour</F> is shut.\n</TEXT>\n</DOC>\n"
REGISTER = (
    "<DOC>\n<DOCNO> FR940104-0-00001 </DOCNO>\n<TEXT>\n<!-- PJG FTAG 4700 -->\nA well&hyph;known rule.\n"
    "</TEXT>\n</DOC>\n<DOC>\n<DOCNO> FR940104-0-00002 </DOCNO>\n<TEXT>\nNot retrieved.\n</TEXT>\n</DOC>\n"
)
TIMES = "<DOC>\n<DOCNO> LA010189-0001 </DOCNO>\n<TEXT>\n<P>\nA lantern.\n</P>\n</TEXT>\n</DOC>\n"


def files():
    return {
        "qrels": qrels(QUERIES, DOCUMENTS),
        "topics": gzip.compress(topics([*QUERIES, "672"])),
        "run": run([*QUERIES, "672"], DOCUMENTS),
        "documents": {
            "disk5/FBIS/FB396001": FBIS.encode(),
            "disk5/FBIS/READMEFB.TXT": b"About these files.\n",
            "disk4/DTDS/FR94DTD.DTD": b"<!ELEMENT DOC - - (DOCNO, TEXT)>\n",
            "disk4/FR94/01/FR940104.0": REGISTER.encode(),
            "disk5/LATIMES/LA010189.gz": gzip.compress(TIMES.encode()),
        },
    }


def expected(task, config):
    return expected_of(config, QUERIES, DOCUMENTS)
