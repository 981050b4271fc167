"""Helpers that the tests of the formats share."""

import io
import pickle
import tarfile
import zipfile

from textshards.formats import sources
from textshards.formats.base import Member
from textshards.tally import Tally


def member(data, name="file"):
    data = data.encode() if isinstance(data, str) else data
    return Member(name, name, lambda: io.BytesIO(data))


def rows_of(format, members, tally=None):
    """The rows that a table format reads, with each piece pickled as between workers."""
    tally = tally or Tally()
    tables = [format.parse(pickle.loads(pickle.dumps(piece)), tally) for piece in format.cut(iter(members))]
    for table in tables:
        table.validate(full=True)
        assert not any(column.null_count for column in table.columns)
    return [row for table in tables for row in table.to_pylist()]


def contents(spec):
    found = (each for source in sources.expand(spec) for each in sources.members(source))
    return [(each.path, read(each)) for each in found]


def read(each):
    with each.open() as stream:
        return stream.read()


def counts(tally):
    return {(each.kind, each.reason): each.count for each in tally.counts}


def write_folder(path, files):
    for name, data in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(data)
    return path


def write_tar(path, files, mode="w:gz", format=tarfile.PAX_FORMAT):
    with tarfile.open(path, mode, format=format) as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def write_zip(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, compression)
    return path
