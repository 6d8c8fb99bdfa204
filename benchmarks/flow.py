"""Our flow against OpenCV's: error, speed on one core, and speed from video to disk. `--gpu` measures a GPU."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import av
import cv2
import numpy as np

import flow
from benchmarks.flow_scenes import Scene, endpoint_error, render
from flow import codec
from flow.spec import FlowSpec
from stair_core.parallel.devices import cpu_count
from stair_core.streams import FrameSpec
from stair_core.video import find_videos, read_frames, write_video

SIZE = (340, 256)
AS_IS = FrameSpec(None, None)
CLIP_FRAMES = 150  # STAIR Actions' usual five seconds
PEERS = {"tvl1-opencv": "DualTVL1", "tvl1": "DualTVL1", "brox": "DeepFlow"}
SCENES = {
    "Three layers": Scene(layers=3, shift=6, turn=2, zoom=0.02),
    "Rotation by 5 degrees": Scene(turn=5),
    "10% brighter, 3 px shift": Scene(shift=3, brighter=0.1),
    "30 px shift": Scene(shift=30),
}


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def compute(name: str, grey: np.ndarray) -> np.ndarray:
    """By one of our methods or one of OpenCV's."""
    if name in flow.METHODS:
        return flow.compute(grey, name)
    create = cv2.optflow.DualTVL1OpticalFlow_create if name == "DualTVL1" else cv2.optflow.createOptFlow_DeepFlow
    return np.stack([create().calc(first, second, None) for first, second in itertools.pairwise(grey)])


def real_clips(data: Path, frames: int) -> list[np.ndarray]:
    """The start of each UCF101 and HMDB51 video, as RGB at 340x256."""
    clips = []
    for video in find_videos(data / "videos/ucf101") + find_videos(data / "videos/hmdb51"):
        with closing(read_frames(video, AS_IS)) as decoded:
            clips.append(np.stack([cv2.resize(frame, SIZE) for frame in itertools.islice(decoded, frames)]))
    return clips


def to_grey(clip: np.ndarray) -> np.ndarray:
    return np.stack([cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in clip])


def middlebury(data: Path) -> None:
    names, rows = ("DualTVL1", "tvl1-opencv", "tvl1", "DeepFlow", "brox"), {}
    for folder in sorted((data / "middlebury").iterdir()):
        grey = to_grey(np.stack([cv2.imread(str(folder / f"frame1{index}.png"))[..., ::-1] for index in (0, 1)]))
        fields, truth = [compute(name, grey)[0] for name in names], next(flow.read(folder / "flow10.flo"))
        rows[folder.name] = [*(endpoint_error(field, truth) for field in fields), endpoint_error(*fields[:2])]
    rows["Mean"] = np.mean(list(rows.values()), axis=0)
    lines = ([case, *(f"{error:.3f}" for error in row)] for case, row in rows.items())
    table("Middlebury: mean endpoint error in pixels", ["", *names, "tvl1-opencv from DualTVL1"], lines)


def generated(data: Path) -> None:
    names, rows = ("tvl1-opencv", "tvl1", "DeepFlow", "brox"), []
    for case, scene in SCENES.items():
        pairs = [render(scene, seed) for seed in range(3)]
        errors = [[endpoint_error(compute(name, grey)[0], truth) for name in names] for grey, truth in pairs]
        rows.append([case, *(f"{error:.3f}" for error in np.mean(errors, axis=0))])
    table("Generated pairs, three of each kind: mean endpoint error in pixels", ["", *names], rows)


def speed(data: Path) -> None:
    clips = [to_grey(clip[-3:]) for clip in real_clips(data, 30)]
    seconds, fields = dict.fromkeys([*PEERS, *PEERS.values()], 0.0), defaultdict(list)
    for method in flow.METHODS:
        compute(method, clips[0])
    for clip, name in itertools.product(clips, seconds):
        start = time.process_time()
        fields[name].append(compute(name, clip))
        seconds[name] += (time.process_time() - start) / (2 * len(clips))
    rows = (
        [
            method,
            f"{1e3 * seconds[method]:.1f}",
            peer,
            f"{1e3 * seconds[peer]:.0f}",
            f"{seconds[peer] / seconds[method]:.1f}",
            "the same" if method == "tvl1-opencv" else "different",
            f"{endpoint_error(np.array(fields[method]), np.array(fields[peer])):.4f}",
        ]
        for method, peer in PEERS.items()
    )
    header = ["Method", "ms", "Peer", "ms", "Ratio", "Settings", "Pixels apart"]
    table("One core, UCF101 and HMDB51 frames at 340x256: CPU time a pair", header, rows)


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


def stair_flow(videos: Path, *options: str, cores: int | None = None) -> tuple[float, float]:
    """Run the command on that many cores. Returns its seconds, start-up included, and its peak memory in MB."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile("w+") as log:
        command = [sys.executable, "-m", "stair", "flow", str(videos), "--out", out, *options]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log, preexec_fn=lambda: os.sched_setaffinity(0, allowed))
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            raise SystemExit(log.read())
    return seconds, usage.ru_maxrss / 1024


def coding_share(videos: Path, method: str) -> float:
    """The part of the CPU time that goes to decoding the video and to quantising and encoding the flow."""
    times = np.zeros(3)
    for video in find_videos(videos)[::7]:
        marks = [time.process_time()]
        frames = list(read_frames(video, AS_IS))
        marks.append(time.process_time())
        fields = np.ascontiguousarray(flow.compute(frames, method).transpose(0, 3, 1, 2))
        marks.append(time.process_time())
        for field in fields:
            codec.encode(codec.quantise(field, FlowSpec.bound), FlowSpec.quality)
        times += np.diff([*marks, time.process_time()])
    return 1 - times[1] / times.sum()


def disk(data: Path) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        pairs = write_clips(data, Path(folder), 45, copies=2)
        for method in ("tvl1", "brox"):
            share = coding_share(Path(folder), method)
            one, two = (stair_flow(Path(folder), "--method", method, "--gpus", "none", cores=n)[0] for n in (1, 2))
            rows.append([method, f"{pairs / one:.0f}", f"{pairs / two:.0f}", f"{one / two:.2f}", f"{share:.0%}"])
    header = ["Method", "One core", "Two cores", "Ratio", "Decoding and encoding"]
    table(f"From video to disk, start-up included: pairs a second over {pairs} pairs", header, rows)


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
    table("A 10-minute video, brox", ["Cores", "Pairs a second", "Peak memory, MB"], [row])


PARTS = {"middlebury": middlebury, "generated": generated, "speed": speed, "disk": disk, "long": long_video}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("STAIR_TEST_DATA"), help="[$STAIR_TEST_DATA]")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS)[:-1], help="[all but long]")
    parser.add_argument("--gpu", action="store_true")
    args = parser.parse_args(argv)
    if args.data is None:
        parser.error("name a folder with middlebury/, videos/ucf101/ and videos/hmdb51/ by --data or STAIR_TEST_DATA")
    if args.gpu:
        from benchmarks import flow_gpu

        flow_gpu.measure(args.data)
        return
    cv2.setNumThreads(1)
    os.environ["NUMBA_NUM_THREADS"] = "1"
    for part in args.only:
        PARTS[part](args.data)


if __name__ == "__main__":
    main()
