"""`textshards verify`"""

from typing import Annotated

import typer

from textshards.cli import options, terminal


def verify(
    dataset: Annotated[str, typer.Argument(help="A prepared dataset's name, or its folder.")],
    data_dir: options.DataDir = None,
) -> None:
    """Check every file of a prepared dataset against its manifest."""
    import textshards

    terminal.show(textshards.verify(dataset, data_dir=data_dir))
