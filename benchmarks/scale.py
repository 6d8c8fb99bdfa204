"""Large and long runs: the time and memory to the first step at STAIR's size, and memory over 200 epochs.

The dataset has the entries of STAIR's official lists, as tiny videos that differ in a few bytes, with a warm cache.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.machine import processor
from stair.catalogue import RECIPES
from stair_core.cache.store import Cache
from stair_core.parallel.devices import Resources
from stair_core.runs.folder import Run
from stair_core.streams import adapted
from stair_core.video import training_rate
from tests.support.commands import make_dataset, training

RECIPE = "resnet3d-small"
LINKS = 60_000  # to one file; ext4 allows 65,000
STOP_AFTER_ONE_STEP = """
import os, resource, stair.cli, stair_core.training.updater as module
step = module.Updater.update
def update(self):
    step(self)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, flush=True)
    os._exit(0)
module.Updater.update = update
stair.cli.main()
"""


def make_large_dataset(lists: Path, times: int, video: Path, root: Path, cache: Cache) -> int:
    plain, data, count = RECIPES[RECIPE].input.stream, video.read_bytes(), 0
    stream = plain if times == 1 else adapted(plain, training_rate([video]))  # longer lists are not the official ones
    cache.fill([video], [stream], Resources())
    root.mkdir()
    for part in ("train", "val"):
        listed = (lists / f"videolist_{part}.txt").read_text().splitlines()
        lines = listed + [line.replace(".mp4", f"-{copy}.mp4") for copy in range(1, times) for line in listed]
        (root / f"videolist_{part}.txt").write_text("\n".join(lines))
        for line in lines:
            if count % LINKS == 0:
                pack = shutil.copy(cache.entry(video, stream), f"{video}.{times}.{count}.pack")
            target = root / line.split()[0]
            target.parent.mkdir(exist_ok=True)
            target.write_bytes(data + b"\0\0\0\x18free" + f"{times:4}{count:12}".encode())  # a box that players skip
            (entry := cache.entry(target, stream)).parent.mkdir(exist_ok=True)
            entry.hardlink_to(pack)
            count += 1
    cache.index.save()
    return count


def first_step(data: Path, cache: Cache, out: Path) -> tuple[float, float, float]:
    command = [sys.executable, "-c", STOP_AFTER_ONE_STEP, "train", RECIPE, data, "--out", out, "--cache", cache.root]
    start = time.perf_counter()
    cpu, kilobytes = subprocess.run([*command, "--gpus=none"], capture_output=True, check=True).stdout.split()
    return time.perf_counter() - start, float(cpu), int(kilobytes) / 1e3


def memory_by_epoch(data: Path, out: Path, epochs: tuple[int, ...]) -> list[float]:
    """Megabytes of the trainer and its workers."""
    arguments = training(RECIPE, data, out, "--gpus=none", "--cache", out.with_name("cache"), epochs=10**6)
    job = psutil.Popen([sys.executable, "-m", "stair", *map(str, arguments)], stderr=subprocess.DEVNULL)
    sizes = []
    for epoch in epochs:
        while len(Run(out).log()) < epoch and job.poll() is None:
            time.sleep(0.05)
        sizes.append(sum(process.memory_info().rss for process in (job, *job.children())) / 1e6)
    job.terminate()
    job.wait()
    return sizes


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=Path, default=Path(os.environ.get("STAIR_TEST_DATA", "."), "lists/stair-v1.0"))
    parser.add_argument("--times", type=int, nargs="*", default=[1], help="multiples of STAIR's size")
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tiny, cache = make_dataset(folder / "tiny"), Cache(folder / "cache")
        first_step(tiny, cache, folder / "compiling")
        print(f"{processor()}\n")
        print("| Videos | Seconds to the end of the first step | CPU seconds | Peak MB |\n|--:|--:|--:|--:|")
        for times in args.times:
            data = folder / f"data-{times}"
            count = make_large_dataset(
                args.lists, times, Path(shutil.copy(next(tiny.glob("*/*/*")), folder)), data, cache
            )
            print(
                "| {:,} | {:.1f} | {:.1f} | {:.0f} |".format(count, *first_step(data, cache, folder / "run")),
                flush=True,
            )
        epochs = (10, 50, 100, 200)
        sizes = memory_by_epoch(tiny, folder / "long", epochs)
        print(
            "\nMB in use:", ", ".join(f"{size:.0f} at epoch {epoch}" for size, epoch in zip(sizes, epochs, strict=True))
        )


if __name__ == "__main__":
    main()
