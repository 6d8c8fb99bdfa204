"""From a name or a path to a file on this machine."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from stair_core.errors import StairError, UsageError
from stair_core.files import user_cache_dir


@dataclass(frozen=True)
class Published:
    """A file of weights at an address."""

    url: str
    checksum: str | None  # as in "sha256:1f0e..."; None if none is known

    def fetch(self) -> Path:
        import pooch

        path = user_cache_dir() / "weights" / self.url.rpartition("/")[2]
        pooch.get_logger().setLevel("WARNING")  # it would tell the user to edit our source
        new = not path.exists()
        try:
            pooch.retrieve(self.url, self.checksum, path.name, path.parent, progressbar=True)
        except Exception as error:  # the HTTP client and the checksum share no base class
            raise _failure(self.url, path, error) from error
        if new:
            path.chmod(path.parent.stat().st_mode & 0o666)  # pooch leaves it private, and a cache may be shared
        return path


@dataclass(frozen=True)
class OnHub:
    """A repository on the Hugging Face hub, whose client knows the user's mirror and keeps its own cache."""

    repository: str
    revision: str  # a whole commit hash: what is cached under it is opened without a request

    def fetch(self, name: str = "model.safetensors", folder: str | os.PathLike[str] | None = None) -> Path:
        """One of its files: from `folder`, which is the user's copy of the repository, or else downloaded once."""
        url = f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{name}"
        path = (Path(folder).expanduser() if folder else user_cache_dir() / "weights" / self.repository) / name
        if path.is_file():
            return path
        if folder:
            raise UsageError(f"{path} does not exist. Fetch {url} and save it there.")
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self.repository, name, revision=self.revision))
        except Exception as error:  # of the hub's client, or of its HTTP client
            raise _failure(url, path, error) from error


def locate(name_or_path: str, names: Mapping[str, Published | OnHub]) -> Path:
    """The user's own file, or the named one, downloaded unless it is there already."""
    if name_or_path in names:
        try:
            return names[name_or_path].fetch()
        except StairError as error:
            others = "".join(f"--init {other}, " for other in names if other != name_or_path)
            raise StairError(f"{error}\nOr pass {others}--init FILE, or --init random.") from error
    path = Path(name_or_path).expanduser()
    if not path.is_file():
        known = f"The names are {', '.join(names)}; or pass" if names else "Pass a file,"
        raise UsageError(
            f"{name_or_path} is neither a file nor a name of weights for this network. "
            f"{known} --init random, or the folder of an earlier run."
        )
    return path


def _failure(url: str, path: Path, error: BaseException) -> StairError:
    while cause := error.__cause__ or error.__context__:  # 'Connection refused', without the layers of wrapping
        error = cause
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    damaged = f"{path} has the wrong checksum, and " if path.exists() else ""
    return StairError(
        f"{damaged}{path.name} could not be downloaded: {reason}\nFetch {url} on another machine and save it as {path}"
    )
