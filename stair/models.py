"""Opening a model file of any kind."""

from pathlib import Path

from stair.finetuning.vote import Vote
from stair.recipes import KINDS
from stair_core.archive import open_archive
from stair_core.classifier import Classifier, Network
from stair_core.errors import StairError, UsageError
from stair_core.runs import Run
from two_stream.fusion import TwoStream


def load_classifier(path: Path) -> Classifier:
    """`path` is a run folder or its model.npz."""
    file = Run(path).model_path if path.is_dir() else path
    if not file.exists():
        raise StairError(f"{file} does not exist. Name a finished run's folder, or its model.npz.")
    with open_archive(file, "model") as (header, arrays):
        try:
            for fusion in (TwoStream, Vote):
                if header["kind"] == fusion.kind:
                    return fusion.restore(header, arrays)
            if header["kind"] not in KINDS:
                raise ValueError(f"its kind, {header['kind']!r}, is unknown to this version")
            return Network.restore(KINDS[header["kind"]], header, arrays)
        except MemoryError:
            raise ValueError("it describes a network that is larger than memory") from None
        except UsageError as error:  # here the file is at fault, not the command line
            raise ValueError(str(error).removesuffix(".")) from error
