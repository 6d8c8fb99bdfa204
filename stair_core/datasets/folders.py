"""Datasets without lists: one folder for each class, directly or under train/ and val/."""

from collections import Counter
from pathlib import Path

from stair_core.datasets.dataset import Dataset, Video, fold, spellings
from stair_core.datasets.groups import Grouper
from stair_core.datasets.sides import best_named, side_of
from stair_core.errors import StairError
from stair_core.listing import IMAGE_SUFFIXES, subfolders, walk

LAYOUTS = (
    "Expected one folder for each class, directly or under train/ and val/; lists given as --train-list and "
    "--val-list; or the lists of STAIR Actions, UCF101 or HMDB51, in this folder or in --lists."
)


def read_folders(root: Path, suffixes: tuple[str, ...], group: Grouper, exact_names: bool = False) -> Dataset:
    """Without a folder for validation, all videos are on the training side."""
    train_folder, val_folder = _parts(root, suffixes)
    names = subfolders(root / train_folder)
    key = str if exact_names else fold
    classes = tuple(names if exact_names else dict.fromkeys(spellings(names).values()))
    labels = {key(name): label for label, name in enumerate(classes)}
    passed_over: Counter[str] = Counter()

    def read(part: str) -> tuple[Video, ...]:
        videos, stems = [], []
        for name in walk(root / part, suffixes, passed_over):
            folder, _, below = name.partition("/")
            if not below:
                raise StairError(f"{root / part / name} is in no class's folder. {LAYOUTS}")
            if key(folder) not in labels:
                raise StairError(
                    f"{root / part / folder} is none of the classes in {train_folder}: {', '.join(classes)}"
                )
            stems.append(below.rpartition(".")[0] if below.lower().endswith(suffixes) else below)
            # With no group, only copies in another format belong together.
            videos.append(Video(part + name, labels[key(folder)], group(stems[-1]) or f"{part}{folder}/{stems[-1]}"))
        if not videos:
            wanted = "images" if suffixes == IMAGE_SUFFIXES else "videos"
            raise StairError(
                " ".join(filter(None, [f"{root / part} holds no {wanted}.", _count(passed_over), LAYOUTS]))
            )
        if part == train_folder:
            group.require_match(stems, root)
        return tuple(videos)

    train, val = read(train_folder), read(val_folder) if val_folder else ()
    notes = [_count(passed_over)]
    frames = [video.id for video in train + val if not video.id.lower().endswith(suffixes)]
    if 0 < len(frames) < len(train + val):  # among files, they may be mere thumbnails
        notes.append(f"{len(frames):,} of the videos are folders of frames, such as {frames[0]}.")
    return Dataset("folders", "custom", 1, root, None, classes, train, val, " ".join(filter(None, notes)))


def _count(passed_over: Counter[str]) -> str:
    counts = ", ".join(f"{count:,} {suffix or 'without extension'}" for suffix, count in passed_over.most_common())
    return counts and f"Other files were passed over: {counts}."


def _parts(root: Path, suffixes: tuple[str, ...]) -> tuple[str, str | None]:
    """The prefixes of the training and the validation ids: "" where the classes lie in the root itself."""
    folders = subfolders(root)
    rests = {name: named.rest for name in folders if (named := side_of(name))}
    trains = [train for rest in set(rests.values()) for train in best_named(_with(rests, rest), "train")]
    pairs = sorted((train, val) for train in trains for val in best_named(_with(rests, rests[train]), "val"))
    pairs = [pair for pair in pairs if rests[pair[0]] == " "] or pairs
    if len(pairs) > 1:
        options = "; or ".join(f"{train}/ and {val}/" for train, val in pairs)
        raise StairError(f"{root} can be split in several ways: {options}. Call the two that you mean train/ and val/.")
    if pairs:
        return f"{pairs[0][0]}/", f"{pairs[0][1]}/"
    for train in sorted(trains):
        others = [name for name in folders if name != train and next(walk(root / name, suffixes), None)]
        if not others and subfolders(root / train):
            return f"{train}/", None
        # Beside other folders of videos, `train` is a class, unless they look like its counterparts.
        if 0 < len(others) <= 2 and _classes(root / train, suffixes) & _classes(root / others[0], suffixes):
            raise StairError(
                f"{root / train} and {root / others[0]} may be two classes, or the two sides of a split. For a split, "
                f"call them train/ and val/. For classes, give {train}/ another name."
            )
    return "", None


def _with(rests: dict[str, str], rest: str) -> list[str]:
    return [name for name in rests if rests[name] == rest]


def _classes(folder: Path, suffixes: tuple[str, ...]) -> set[str]:
    return {fold(name.partition("/")[0]) for name in walk(folder, suffixes) if "/" in name}
