"""A model's files from the Hugging Face cache or, only if the cache does not know them, from the Hub."""

from pathlib import Path

from textshards.errors import InputError


def fetch(model: str, file: str) -> bytes | None:
    """The content of one file, or None if the model does not have it."""
    from huggingface_hub import constants

    # The cache's layout is documented, and importing the client that reads it takes longer than a small build.
    folder = Path(constants.HF_HUB_CACHE, "--".join(["models", *model.split("/")]))
    if (folder / "refs" / "main").is_file():
        commit = (folder / "refs" / "main").read_text().strip()
        if (folder / "snapshots" / commit / file).is_file():
            return (folder / "snapshots" / commit / file).read_bytes()
        if (folder / ".no_exist" / commit / file).exists():
            return None
    return _download(model, file)


def _download(model: str, file: str) -> bytes | None:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(model, file)).read_bytes()
    except errors.GatedRepoError:
        cause = "this Hugging Face model is gated: accept its terms on its page, then run `hf auth login`"
    except errors.RepositoryNotFoundError:
        cause = "no such file or folder, and no Hugging Face model of this name that you may read"
    except errors.LocalEntryNotFoundError:
        cause = (
            f"no such file or folder, the Hugging Face cache has no {file} for a model of this name, and the "
            "Hub did not give it. Check the name and the connection, or pass the path of a tokenizer file"
        )
    except errors.EntryNotFoundError:
        return None
    except (OSError, errors.HfHubHTTPError) as error:
        cause = f"could not fetch {file} from the Hugging Face Hub: {error}"
    raise InputError(cause, model)
