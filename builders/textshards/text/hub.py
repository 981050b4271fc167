"""A model's files from the Hugging Face cache or, only if the cache does not know them, from the Hub."""

from pathlib import Path

from textshards.errors import InputError
from textshards.text.huggingface_files import CONFIG_FILE, JSON_FILE, VOCAB_FILE


def fetch(model: str, file: str) -> bytes | None:
    """The content of one file, or None if the model does not have it."""
    from huggingface_hub import constants

    # The cache's layout is documented, and the client that reads it is slow to import.
    folder = Path(constants.HF_HUB_CACHE, "--".join(["models", *model.split("/")]))
    cached: set[str] = set()
    if (folder / "refs" / "main").is_file():
        commit = (folder / "refs" / "main").read_text().strip()
        snapshot = folder / "snapshots" / commit
        cached = {path.name for path in snapshot.glob("*") if path.is_file()}
        if file in cached:
            return (snapshot / file).read_bytes()
        if (folder / ".no_exist" / commit / file).exists():
            return None
    return _download(model, file, usable=CONFIG_FILE in cached and bool({JSON_FILE, VOCAB_FILE} & cached))


def _download(model: str, file: str, *, usable: bool) -> bytes | None:
    """If the cached files are `usable` alone, another that the Hub cannot be asked for counts as absent."""
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(model, file)).read_bytes()
    except errors.GatedRepoError:
        cause = "this Hugging Face model is gated: accept its terms on its page, then run `hf auth login`"
    except errors.RepositoryNotFoundError:
        cause = "no such file or folder, and no Hugging Face model of this name that you may read"
    except errors.LocalEntryNotFoundError as error:
        # Mirrors of the Hub answer a plain 404, which the client takes for a failed connection.
        reply = getattr(error.__cause__, "response", None)
        if usable or (reply is not None and reply.status_code == 404):
            return None
        cause = (
            f"no such file or folder, the Hugging Face cache has no {file} for a model of this name, and the "
            "Hub did not give it. Check the name and the connection, or pass the path of a tokenizer file"
        )
    except errors.EntryNotFoundError:
        return None
    except (OSError, errors.HfHubHTTPError) as error:
        cause = f"could not fetch {file} from the Hugging Face Hub: {error}"
    raise InputError(cause, model)
