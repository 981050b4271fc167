"""`textshards demo`"""

import tempfile

from textshards.cli import terminal

BATCH_SIZE = 4


def demo() -> None:
    """Build, load and show a small sample of every task, offline."""
    import numpy as np

    import textshards
    from textshards import catalogue

    with tempfile.TemporaryDirectory() as data_dir:
        for task, declaration in catalogue.samples().items():
            builder = textshards.build(declaration, name=f"demo_{task}", data_dir=data_dir)
            loader = textshards.load(builder, "train", batch_size=BATCH_SIZE, training=True)
            batch = next(iter(loader))
            terminal.show(f"== {task} ==\n{textshards.report(builder)}\nThe first of {len(loader)} batches:")
            for field, values in batch.items():
                shown = np.array2string(values.ravel()[:10], 200, precision=2)[1:-1] + " ..." * (
                    values.size > 10
                )
                terminal.show(f"  {field:<26}{values.dtype!s:<8}{list(values.shape)!s:<14}{shown}")
            field, ids = next(iter(batch.items()))
            assert loader.tokenizer
            terminal.show(
                f"  {field}, decoded: {loader.tokenizer.decode(ids.reshape(-1, ids.shape[-1])[0])}\n"
            )
