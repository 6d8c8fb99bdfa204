"""`stair predict` as a whole process: time against PyTorch with OpenCV, a timeline's memory, and copies of a clip."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

import stair
from benchmarks.machine import processor
from benchmarks.steps import ALLOCATOR
from stair.catalogue import RECIPES
from stair_core.models.network import Network
from stair_core.models.state import state_of
from stair_core.runs.folder import Run
from stair_core.streams import FrameSpec, Pixels
from stair_core.video import read_frames
from tests.support.copies import COPIES

PREDICT = (sys.executable, "-m", "stair", "predict", "--gpus=none", "--json")
PEER = (sys.executable, "-m", "benchmarks.predict_peer")
# A process starts with its parent's peak memory on its account, so this small one stands in between.
MEASURE = """import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, check=True).stdout
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([wall, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6, json.loads(output)]))"""


class Process(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    result: dict


def run(*command: object) -> Process:
    done = subprocess.run([sys.executable, "-c", MEASURE, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Process(*json.loads(done.stdout))


def panning(count: int, height: int, width: int) -> Iterator[Pixels]:
    """A camera that pans over a texture, with a sensor's noise."""
    rng = np.random.default_rng(0)
    scene = cv2.resize(rng.integers(240, size=(36, 72, 3), dtype=np.uint8), (width + 2 * count, height))
    noise = rng.integers(16, size=(height + count, width, 3), dtype=np.uint8)
    return (scene[:, 2 * t : 2 * t + width] + noise[t * 7 % count :][:height] for t in range(count))


def write_phone_clip(path: Path, height: int = 1080, width: int = 1920) -> None:
    """Five seconds of H.264 at 30 frames/s, held upright. At 1080p it has 17 Mbit/s, as a phone's has."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "superfast", "g": "30"})
        stream.height, stream.width, stream.bit_rate = height, width, round(8.2 * height * width)
        stream.set_display_rotation(-90)
        for pixels in panning(150, height, width):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def write_looped(clip: Path, path: Path, times: int) -> None:
    with av.open(path, "w") as target:
        for turn in range(times):
            with av.open(clip) as source:
                own = source.streams.video[0]
                stream = target.streams.video[0] if turn else target.add_stream_from_template(own)
                for packet in source.demux(own):
                    if packet.size:
                        packet.pts, packet.dts = packet.pts + turn * own.duration, packet.dts + turn * own.duration
                        packet.stream = stream
                        target.mux(packet)


def write_model(recipe: str, path: Path) -> Network:
    network = Network(RECIPES[recipe], [str(label) for label in range(100)])
    for name, array in state_of(network.link).items():
        if name.endswith("conv2/bn/gamma"):
            array[...] = 0.2  # untrained, the blocks would double the variance, and all scores would be 0 or 1
    network.save(path)
    return network


def write_twin(network: Network, path: Path) -> None:
    import torch

    from tests.support import twins

    twin, fields = twins.ResNet(len(network.classes)), network.recipe.fields()
    twins.copy_weights(state_of(network.link), twin)
    torch.save({"state": twin.state_dict(), **{name: fields[name] for name in ("size", "frames", "mean", "std")}}, path)


def speed(model: Path, twin: Path, clip: Path, repeats: int) -> None:
    tuned = "env", *(f"{name}={value}" for name, value in ALLOCATOR.items())
    commands = (*tuned, *PREDICT, model, clip), (*tuned, *PEER, twin, clip)
    rounds = [[run(*command) for command in commands] for _ in range(1 + repeats)][1:]  # one to warm up
    print("| 3D ResNet-34, a 5 s 1080p clip | Ours | PyTorch and OpenCV | Ratio |\n|---|--:|--:|--:|")
    for index, name in enumerate(("Seconds", "CPU seconds", "Peak memory, MB")):
        ours, peer = (statistics.median(process[index] for process in side) for side in zip(*rounds, strict=True))
        print(f"| {name} | {ours:.4g} | {peer:.4g} | {ours / peer:.2f} |")
    answers = ("{label}, at {probability:.3f}".format(**process.result["top"][0]) for process in rounds[0])
    print(f"| Top class | {' | '.join(answers)} | |\n", flush=True)


def zero_shot(clip: Path, repeats: int) -> None:
    rounds = [run(*PREDICT, "zero-shot", clip) for _ in range(1 + repeats)][1:]  # the first keeps the texts' features
    wall, cpu, megabytes = (statistics.median(process[index] for process in rounds) for index in range(3))
    print(f"zero-shot, 100 classes, a 5 s 1080p clip: {wall:.2f} s, {cpu:.2f} CPU seconds, {megabytes:.0f} MB\n")


def memory(name: str, model: Path, clip: Path, seconds: int) -> None:
    video = clip.with_name("looped.mp4")
    write_looped(clip, video, max(seconds // 5, 1))
    process = run(*PREDICT, "--timeline", model, video)
    end = process.result["timeline"][-1]["end"]
    print(f"| {name} | {end:.0f} | {process.wall:.1f} | {process.megabytes:.0f} |", flush=True)


def agreement(folder: Path, count: int, scratch: Path) -> None:
    """The clips are taken to be at 30 frames/s, whatever they were."""
    recogniser, trained = stair.load(folder), Run(folder)
    root, ids = Path(trained.record().dataset.root), trained.scores().ids
    changes: dict[str, list[tuple[bool, float]]] = {name: [] for name in COPIES}
    for video in ids[:: max(len(ids) // count, 1)][:count]:
        frames = list(read_frames(root / video, FrameSpec(short_side=None)))
        frames = [frame[: frame.shape[0] // 2 * 2, : frame.shape[1] // 2 * 2] for frame in frames]
        original = recogniser.predict(frames)
        for name, write in COPIES.items():
            copy = recogniser.predict(write(scratch / "copy", frames, 30))
            changes[name].append((copy.label == original.label, abs(copy.probabilities - original.probabilities).max()))
    print("| Copy | Same label | Largest change of a probability |\n|---|--:|--:|")
    for name, results in changes.items():
        same, change = zip(*results, strict=True)
        print(f"| {name} | {sum(same)} of {len(same)} | {max(change):.3f} |")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=("speed", "zero-shot", "memory"), default=("speed", "memory"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--full-size-seconds", type=int, default=20, help="the length of the full-size timeline")
    parser.add_argument("--run", type=Path, help="a finished run, on whose validation videos copies are compared")
    parser.add_argument("--clips", type=int, default=12, help="how many of those")
    args = parser.parse_args(argv)
    print(f"On {processor()}.\n")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model, clip = folder / "model.npz", folder / "phone.mp4"
        if args.parts:
            write_phone_clip(clip)
            network = write_model("resnet3d", model)
        if "speed" in args.parts:
            write_twin(network, folder / "twin.pt")
            speed(model, folder / "twin.pt", clip, args.repeats)
        if "zero-shot" in args.parts:
            zero_shot(clip, args.repeats)
        if "memory" in args.parts:
            print("| Timeline | Seconds of video | Seconds | Peak memory, MB |\n|---|--:|--:|--:|")
            memory("resnet3d, 1080p", model, clip, args.full_size_seconds)
            write_phone_clip(clip, 144, 256)
            write_model("resnet3d-small", model)
            for seconds in (60, 600):
                memory("resnet3d-small, 144p", model, clip, seconds)
            print()
        if args.run:
            agreement(args.run, args.clips, folder)


if __name__ == "__main__":
    main()
