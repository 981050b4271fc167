"""`textshards publish`"""

from typing import Annotated

import typer

from textshards.cli import options, terminal


def publish(
    dataset: Annotated[str, typer.Argument(help="A prepared dataset's name, or its folder.")],
    to: Annotated[str, typer.Argument(help="The data folder or gs:// path to copy it into.")],
    data_dir: options.DataDir = None,
) -> None:
    """Copy a prepared dataset to a bucket or folder. Run it again to resume."""
    import textshards

    terminal.show(f"Published to {textshards.publish(dataset, to, data_dir=data_dir)}")
