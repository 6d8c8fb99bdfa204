"""Our flow against OpenCV's: error, speed on one core, and speed from video to disk. `--gpu` measures a GPU.

Both sides have one thread and an allocator that keeps freed memory, and OpenCV's objects are made once.
"""

import argparse
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import av
import cv2
import numpy as np

import flow
from benchmarks.flow_scenes import Scene, endpoint_error, render
from benchmarks.machine import processor
from stair_core.allocator import keep_freed_memory
from stair_core.parallel.devices import cpu_count
from stair_core.streams import FrameSpec
from stair_core.video import find_videos, read_frames, write_video

SIZE = (340, 256)
AS_IS = FrameSpec(None, None)
LARGE_VIDEO = "footage/animation/bigbuckbunny.mp4"
CLIP_FRAMES = 150  # STAIR Actions' usual five seconds
OPENCV = {
    "DeepFlow": cv2.optflow.createOptFlow_DeepFlow,
    "DualTVL1": cv2.optflow.DualTVL1OpticalFlow_create,
    "DIS medium": functools.partial(cv2.DISOpticalFlow_create, cv2.DISOPTICAL_FLOW_PRESET_MEDIUM),
    "DIS fast": functools.partial(cv2.DISOpticalFlow_create, cv2.DISOPTICAL_FLOW_PRESET_FAST),
    "DIS ultrafast": functools.partial(cv2.DISOpticalFlow_create, cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST),
}
NAMES = (*flow.METHODS, *OPENCV)
RIVALS = (
    ("accurate", "brox"),
    ("accurate", "DeepFlow"),
    ("fast", "DIS medium"),
    ("brox", "DeepFlow"),
    ("tvl1", "DualTVL1"),
    ("tvl1-opencv", "DualTVL1"),
)
TURNS = 3
SLOW = ("DeepFlow", "DualTVL1")  # seconds a pair, so they have one turn
KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_MMAP_MAX_": "0"}
SCENES = {
    "Three layers": Scene(layers=3, shift=6, turn=2, zoom=0.02),
    "Rotation by 5 degrees": Scene(turn=5),
    "10% brighter, 3 px shift": Scene(shift=3, brighter=0.1),
    "30 px shift": Scene(shift=30),
}


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


@functools.cache
def opencv(name: str, size: tuple[int, ...]) -> cv2.DenseOpticalFlow:
    """One for each size, because an object fits its pyramid to the first frames that it sees."""
    return OPENCV[name]()


def compute(name: str, frames: np.ndarray) -> Sequence[np.ndarray]:
    """By one of our methods or one of OpenCV's, from grey or RGB frames."""
    if name in flow.METHODS:
        return flow.compute(frames, name)
    grey = to_grey(frames) if frames.ndim == 4 else frames
    return [opencv(name, first.shape).calc(first, second, None) for first, second in itertools.pairwise(grey)]


def race(names: Sequence[str], frames: np.ndarray) -> tuple[dict[str, float], dict[str, Sequence[np.ndarray]]]:
    """Each method's milliseconds of CPU time a pair, in the best of its turns, and its fields."""
    seconds, fields = {}, {}
    for turn, name in itertools.product(range(TURNS), names):
        if not turn or name not in SLOW:
            start = time.process_time()
            fields[name] = compute(name, frames)
            seconds[name] = min(time.process_time() - start, seconds.get(name, np.inf))
    return {name: 1e3 * spent / (len(frames) - 1) for name, spent in seconds.items()}, fields


def read_clip(video: Path, frames: int, size: tuple[int, int]) -> np.ndarray:
    with closing(read_frames(video, AS_IS)) as decoded:
        return np.stack([cv2.resize(frame, size) for frame in itertools.islice(decoded, frames)])


def real_clips(data: Path, frames: int) -> list[np.ndarray]:
    """The start of each UCF101 and HMDB51 video, as RGB at 340x256."""
    videos = find_videos(data / "videos/ucf101") + find_videos(data / "videos/hmdb51")
    return [read_clip(video, frames, SIZE) for video in videos]


def to_grey(clip: np.ndarray) -> np.ndarray:
    return np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in clip])


def methods(data: Path) -> None:
    errors, still, moving, apart = {}, [], [], []
    for folder in sorted((data / "middlebury").iterdir()):
        grey = to_grey(np.stack([cv2.imread(str(folder / f"frame1{index}.png"))[..., ::-1] for index in (0, 1)]))
        (times, fields), truth = race(NAMES, grey), next(flow.read(folder / "flow10.flo"))
        errors[folder.name] = [endpoint_error(fields[name][0], truth) for name in NAMES]
        still.append([times[name] for name in NAMES])
    for clip in real_clips(data, 30):
        times, fields = race(NAMES, to_grey(clip[-3:]))
        moving.append([times[name] for name in NAMES])
        apart.append(endpoint_error(fields["tvl1-opencv"], np.array(fields["DualTVL1"])))
    rows = ([case, *(f"{error:.3f}" for error in row)] for case, row in errors.items())
    table("Middlebury: mean endpoint error in pixels", ["", *NAMES], rows)

    means = np.array([np.mean(values, axis=0) for values in (list(errors.values()), moving, still)])
    results = dict(zip(NAMES, means.T, strict=True))
    rows = ([name, f"{error:.3f}", *(f"{ms:,.1f}" for ms in times)] for name, (error, *times) in results.items())
    header = ["Method", "Error on Middlebury", "ms a pair, UCF101 and HMDB51 at 340x256", "ms a pair, Middlebury"]
    table("One core", header, rows)
    rows = (
        [ours, rival, *(f"{ratio:.2f}" for ratio in (results[rival] / results[ours])[1:])] for ours, rival in RIVALS
    )
    table("Times as fast", ["Method", "Against", "At 340x256", "On Middlebury"], rows)
    print(f"\nOn the video frames, tvl1-opencv is {np.mean(apart):.4f} pixels from DualTVL1, whose settings it has.")


def generated(data: Path) -> None:
    names, rows = (*flow.METHODS, "DeepFlow", "DIS medium"), []
    for case, scene in SCENES.items():
        pairs = [render(scene, seed) for seed in range(3)]
        errors = [[endpoint_error(compute(name, grey)[0], truth) for name in names] for grey, truth in pairs]
        rows.append([case, *(f"{error:.2f}" for error in np.mean(errors, axis=0))])
    table("Generated pairs, three of each kind: mean endpoint error in pixels", ["", *names], rows)


def sizes(data: Path) -> None:
    names, rows = ("accurate", "brox", "fast", "DIS medium"), []
    for size, frames in (((64, 64), 100), (SIZE, 30), ((1920, 1080), 5)):
        times, _ = race(names, read_clip(data / LARGE_VIDEO, frames, size))
        rows.append([f"{size[0]}x{size[1]}", *(f"{times[name]:,.2f}" for name in names)])
    table("flow.compute on an RGB clip, one core: ms a pair", ["Frames", *names], rows)


def write_clips(data: Path, folder: Path, frames: int, copies: int) -> int:
    """H.264 videos at 340x256, the copies as links. Returns the number of frame pairs."""
    clips = real_clips(data, frames)

    def write(index: int) -> None:
        there_and_back = itertools.cycle([*clips[index], *clips[index][-2:0:-1]])
        write_video(folder / f"{index}.mp4", itertools.islice(there_and_back, frames), 30)
        for copy in range(1, copies):
            (folder / f"{index}-{copy}.mp4").symlink_to(f"{index}.mp4")

    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(write, range(len(clips))))
    return len(clips) * copies * (frames - 1)


def run_python(*arguments: object, cores: int | None) -> tuple[float, float]:
    """On that many cores. Returns the seconds, start-up included, and the peak memory in MB."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryFile("w+") as log:
        command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log, preexec_fn=lambda: os.sched_setaffinity(0, allowed))
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            raise SystemExit(log.read())
    return seconds, usage.ru_maxrss / 1024


def stair_flow(videos: Path, *options: str, cores: int | None = None) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as out:
        return run_python("-m", "stair", "flow", videos, "--out", out, *options, cores=cores)


def disk(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small"), Path(folder, "large")
        small_pairs = write_clips(data, small, 60, copies=2)
        write_video(large / "0.mp4", read_clip(data / LARGE_VIDEO, 61, (1280, 720)), 30)
        cases = [(small, small_pairs, 1), (small, small_pairs, 2), (large, 60, 1)]
        rows = []
        for method in ("accurate", "fast"):
            options = "--method", method, "--gpus", "none"
            rates = [pairs / stair_flow(videos, *options, cores=cores)[0] for videos, pairs, cores in cases]
            rows.append([f"stair flow, {method}", *(f"{rate:.1f}" for rate in rates)])
        script = Path(__file__).with_name("flow_peer.py")
        rates = [pairs / run_python(script, videos, folder, cores=1)[0] for videos, pairs, _ in cases[::2]]
        rows.append(["OpenCV, DIS medium", f"{rates[0]:.1f}", "not run", f"{rates[1]:.1f}"])
    header = ["", f"{small_pairs:,} pairs at 340x256, one core", "Two cores", "60 pairs at 1280x720, one core"]
    table("From H.264 to disk, start-up included: pairs a second", header, rows)


def long_video(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        clip, video = Path(folder, "clip.mp4"), Path(folder, "long.mp4")
        write_video(clip, real_clips(data, CLIP_FRAMES)[0], 30)
        with av.open(video, "w") as joined:
            for repeat in range(120):
                with av.open(clip) as source:
                    if not repeat:
                        stream = joined.add_stream_from_template(source.streams.video[0])
                    for packet in filter(lambda packet: packet.size, source.demux()):
                        shift = round(repeat * CLIP_FRAMES / 30 / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        joined.mux(packet)
        seconds, megabytes = stair_flow(video, "--gpus", "none")
    row = [str(cpu_count()), f"{(120 * CLIP_FRAMES - 1) / seconds:.0f}", f"{megabytes:.0f}"]
    table("A 10-minute video, by the default method", ["Cores", "Pairs a second", "Peak memory, MB"], [row])


PARTS = {"methods": methods, "generated": generated, "sizes": sizes, "disk": disk, "long": long_video}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("STAIR_TEST_DATA"), help="[$STAIR_TEST_DATA]")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[:-1], help="[all but long]")
    parser.add_argument("--gpu", action="store_true")
    args = parser.parse_args(argv)
    if args.data is None:
        parser.error("name a folder with middlebury/, videos/ and footage/ by --data or STAIR_TEST_DATA")
    if args.gpu:
        from benchmarks import flow_gpu

        flow_gpu.measure(args.data)
        return
    cv2.setNumThreads(1)
    keep_freed_memory()
    os.environ.update(KEEP_MEMORY, NUMBA_NUM_THREADS="1")
    for method in flow.METHODS:  # compiles the kernels
        flow.compute(np.zeros((2, 32, 32), np.uint8), method)
    print(f"Optical flow on {processor()}, against OpenCV {cv2.__version__}")
    for part in args.only:
        PARTS[part](args.data)


if __name__ == "__main__":
    main()
