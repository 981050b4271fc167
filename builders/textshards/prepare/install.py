"""Puts a complete dataset under its name so that a reader sees the old data or the new, whole.

Renaming a folder is not atomic in a bucket, so the commit is one file everywhere: dataset_info.json, which
names the manifest and the shards, is written last.
"""

import contextlib
import json
from collections.abc import Callable

from textshards import files
from textshards.errors import DataError
from textshards.stored import paths
from textshards.stored.prepared import Prepared


def install(
    source: Prepared, data_dir: str, default_config: str | None, transfer: Callable[[str, str], None]
) -> Prepared:
    dataset_folder = f"{data_dir}/{source.info['name']}"
    folder = f"{dataset_folder}/{source.info['configName']}/{source.info['version']}"
    own = paths.own_folder(source.manifest.identity)
    prefix = ""
    with contextlib.suppress(FileNotFoundError, DataError):
        old = Prepared(folder)
        # Other data under the same name keeps its shards until the commit, so the new ones go beside them.
        prefix = old.shard_prefix if old.manifest.identity == source.manifest.identity else f"{own}/"

    targets = {}
    for split in source.manifest.splits:
        for shard in source.shards(split):
            targets[shard.records.path] = prefix + shard.records.path.rpartition("/")[2]
            targets[shard.index.path] = shard.index.path.removeprefix(f"{source.folder}/")
    for name in [*source.manifest.attachments, paths.MANIFEST]:
        targets[f"{source.own_folder}/{name}"] = f"{own}/{name}"
    for name in files.names_in(source.folder):
        if name in ("features.json", "LICENSE") or name.endswith(".labels.txt"):
            targets[f"{source.folder}/{name}"] = name
    for path, name in targets.items():
        transfer(path, f"{folder}/{name}")

    splits = [split | {"filepathTemplate": prefix + paths.SHARD_TEMPLATE} for split in source.info["splits"]]
    files.write(f"{folder}/{paths.INFO}", json.dumps(source.info | {"splits": splits}, indent=2).encode())
    if default_config:
        paths.set_default_config(dataset_folder, default_config)
    kept = {paths.INFO, *(name.partition("/")[0] for name in targets.values())}
    for name in set(files.names_in(folder)) - kept:
        if name.startswith((paths.OWN_PREFIX, f"{source.info['name']}-")):
            files.remove(f"{folder}/{name}")
    return Prepared(folder)
