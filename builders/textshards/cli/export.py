"""`textshards export`"""

from typing import Annotated, Any

import typer

from textshards.cli import options, terminal


def export(
    dataset: Annotated[str, typer.Argument(help="A prepared dataset's name or folder.")],
    folder: Annotated[str, typer.Argument(help="Where to write the files.")],
    split: Annotated[
        list[str] | None, typer.Option(help="A split to write. Repeat it. [default: all]")
    ] = None,
    shards: Annotated[int, typer.Option(help="Files per split.")] = 1,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A shape of the layout, labels or training_splits."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export.")] = False,
    data_dir: options.DataDir = None,
) -> None:
    """Write records that the original research code reads."""
    import textshards

    given: dict[str, Any] = {"splits": split, "shards": shards, "overwrite": overwrite, "data_dir": data_dir}
    terminal.show(textshards.export(dataset, folder, **given | options.settings(settings)))
