"""From a name or a path to a file on this machine."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stair_core.errors import StairError, UsageError
from stair_core.files import user_cache_dir


@dataclass(frozen=True)
class Published:
    """Weights that can be downloaded."""

    url: str
    checksum: str | None  # as in "sha256:1f0e..."; None if none is known
    repository: str | None = None  # on the Hugging Face hub, whose client knows the user's mirror and cache

    @classmethod
    def on_hub(cls, repository: str, checksum: str) -> "Published":
        return cls(f"https://huggingface.co/{repository}/resolve/main/model.safetensors", checksum, repository)

    @property
    def path(self) -> Path:
        return user_cache_dir() / "weights" / (self.repository or "") / self.url.rpartition("/")[2]


def locate(name_or_path: str, names: Mapping[str, Published]) -> Path:
    """The user's own file, or the named one, downloaded unless it is there already."""
    if name_or_path in names:
        return _fetch(name_or_path, names)
    path = Path(name_or_path).expanduser()
    if not path.is_file():
        raise UsageError(
            f"{name_or_path} is neither a file nor a name of weights for this network. "
            f"The names are {', '.join(names)}; or pass --init random, or the folder of an earlier run."
        )
    return path


def _fetch(name: str, names: Mapping[str, Published]) -> Path:
    import pooch

    weights = names[name]
    path = weights.path
    pooch.get_logger().setLevel("WARNING")  # it would tell the user to edit our source
    try:
        downloader = _from_hub(weights.repository, path.name) if weights.repository else None
        pooch.retrieve(weights.url, weights.checksum, path.name, path.parent, downloader=downloader, progressbar=True)
    except Exception as error:  # the two HTTP clients and the checksum share no base class
        damaged = f"{path} has the wrong checksum, and " if path.exists() else ""
        others = "".join(f"--init {other}, " for other in names if other != name)
        raise StairError(
            f"{damaged}the weights {name} could not be downloaded: {_root_cause(error)}\n"
            f"Fetch {weights.url} on another machine and save it as {path}\n"
            f"Or pass {others}--init FILE, or --init random (which is not comparable with the paper)."
        ) from error
    return path


def _from_hub(repository: str, filename: str) -> Any:
    """A downloader as pooch calls it."""
    from huggingface_hub import hf_hub_download

    return lambda url, destination, pooch: shutil.copyfile(hf_hub_download(repository, filename), destination)


def _root_cause(error: BaseException) -> str:
    """'Connection refused', without the clients' layers of wrapping."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return str(error).strip().partition("\n")[0] or type(error).__name__
