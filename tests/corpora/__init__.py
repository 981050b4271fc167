"""Tiny stand-ins for the catalogue's corpora: our own text, in each corpus's official layout.

A module has `files()`, the content by download or manual key, and `expected(task, config)`, which is
{split: {id: {feature: value}}}. For a token feature the value is part of its decoded, lower-cased text.
"""

import io
import tarfile
import zipfile


def as_bytes(content):
    return content.encode() if isinstance(content, str) else content


def zip_of(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tar_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(as_bytes(content))
            archive.addfile(entry, io.BytesIO(as_bytes(content)))
    return buffer.getvalue()


def tsv_of(*rows):
    return "".join("\t".join(map(str, row)) + "\n" for row in rows)
