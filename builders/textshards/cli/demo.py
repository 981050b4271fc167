"""`textshards demo`"""

import tempfile

from textshards.cli import terminal

BATCH_SIZE = 4


def demo() -> None:
    """Build, load and show a small sample of every task, offline."""
    import textshards
    from textshards import catalogue

    with tempfile.TemporaryDirectory() as data_dir:
        for task, declaration in catalogue.samples().items():
            builder = textshards.build(declaration, name=f"demo_{task}", data_dir=data_dir)
            loader = textshards.load(builder, "train", batch_size=BATCH_SIZE, training=True)
            batch = next(iter(loader))
            terminal.show(f"== {task} ==\n{textshards.report(builder)}\nThe first of {len(loader)} batches:")
            for field in loader.spec:
                values = batch[field]
                shown = " ".join(map(str, values.ravel()[:10])) + " ..." * (values.size > 10)
                terminal.show(f"  {field:<26}{values.dtype!s:<8}{list(values.shape)!s:<14}{shown}")
            field = next(iter(loader.spec))  # every task lists its tokens first
            assert loader.tokenizer
            text = loader.tokenizer.decode(batch[field].reshape(-1, batch[field].shape[-1])[0])
            terminal.show(f"  {field}, decoded: {text}\n")
