"""`textshards list`"""

from textshards.cli import terminal


def list_datasets() -> None:
    """Show the catalogue."""
    from textshards import catalogue

    for name, entry in catalogue.entries().items():
        terminal.show(f"{name}\n    {entry.corpus.description}\n    configs: {', '.join(entry.configs)}")
