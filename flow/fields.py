"""Flow for a stream of frames of any length, in batches that run side by side."""

import functools
import math
import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from flow.geometry import Field
from flow.settings import DEFAULT_METHOD, Settings, settings_for
from flow.solver import Backend, estimate
from stair_core.errors import UsageError
from stair_core.parallel.pool import MachineError, cores_for_video, ordered_map
from stair_core.streams import Pixels

Result = TypeVar("Result")

# Pixels in a batch. A CPU's is small, so that one video makes work for many cores.
CPU_BATCH = 700_000
GPU_BATCH = 6_000_000
GPU_THREADS = 4  # for one video: one to feed the GPU, and the others to encode
GPU_TOLERANCE = 0.05  # pixels on average; rounding alone gives up to 0.01

_checking = threading.Lock()


def stream(
    frames: Iterable[Pixels], method: str | Settings = DEFAULT_METHOD, gpu: int | None = None
) -> Iterator[Field]:
    """The N - 1 fields of N frames, RGB (H, W, 3) or grey (H, W), holding only a few in memory at a time."""
    _refuse_lone_picture(frames)
    return map_fields(frames, settings_for(method), gpu, lambda part: part, _interleaved)


def compute(frames: Iterable[Pixels], method: str | Settings = DEFAULT_METHOD, gpu: int | None = None) -> Field:
    """All fields as one array, (N - 1, H, W, 2). `method` is a name in METHODS or settings; `gpu` a device's index."""
    _refuse_lone_picture(frames)
    held = [_grey(frame) for frame in frames]
    if not held:
        raise UsageError("flow needs at least one frame")
    fields = np.empty((len(held) - 1, *held[0].shape, 2), np.float32)
    for index, field in enumerate(map_fields(held, settings_for(method), gpu, lambda part: part, lambda field: field)):
        _interleaved(field, fields[index])
    return fields


def map_fields(
    frames: Iterable[Pixels],
    settings: Settings,
    gpu: int | None,
    on_device: Callable[[Any], Any],
    on_host: Callable[[NDArray[Any]], Result],
) -> Iterator[Result]:
    """`on_host` of each of the N - 1 fields (2, H, W), which first pass through `on_device` several at a time."""

    def work(grey: Pixels) -> list[Result]:
        with _backend(gpu) as backend:
            parts = estimate(backend, backend.xp.asarray(grey), settings)
            arrays = [backend.download(on_device(part)) for part in parts]
        return [on_host(field) for array in arrays for field in array]

    if gpu is None:
        # Frames that are all in memory are shared out evenly, however few they are.
        most = math.ceil((len(frames) - 1) / cores_for_video()) if isinstance(frames, Sized) else math.inf
        results = ordered_map(work, _batches(frames, CPU_BATCH, most))
    else:
        with _checking:
            check_gpu(gpu, settings)
        results = ordered_map(work, _batches(frames, GPU_BATCH, math.inf), GPU_THREADS)
    for batch in results:
        yield from batch


@functools.cache
def check_gpu(gpu: int, settings: Settings) -> None:
    """Compare one pair with the CPU, since wrong flow would be kept for good."""
    picture = cv2.resize(np.random.default_rng(0).integers(0, 256, (9, 12), np.uint8), (60, 45))
    pair = np.stack([picture[1:41, 2:50], picture[:40, :48]])
    fields = []
    for device in (None, gpu):
        with _backend(device) as backend:
            fields.append(backend.download(next(estimate(backend, backend.xp.asarray(pair), settings))))
    error = np.linalg.norm(fields[0] - fields[1], axis=1).mean()
    if not error <= GPU_TOLERANCE:
        raise MachineError(
            f"flow on GPU {gpu} differs from the CPU's by {error:.2g} pixels. Use --gpus none, and please report this "
            "with the output of `stair doctor`."
        )


def _interleaved(field: NDArray[np.float32], out: Field | None = None) -> Field:
    """(2, H, W) as (H, W, 2), in `out` if that is given."""
    return np.asarray(cv2.merge(list(field), out), np.float32)


def _refuse_lone_picture(frames: Iterable[Pixels]) -> None:
    """Its rows would pass for grey frames."""
    if isinstance(frames, np.ndarray) and frames.ndim == 3 and frames.shape[2] in (3, 4):
        raise UsageError(f"flow needs frames, (T, H, W, 3) or (T, H, W), and {frames.shape} is a single picture")


def _backend(gpu: int | None) -> AbstractContextManager[Backend]:
    if gpu is None:
        from flow.kernels.cpu import Cpu

        return nullcontext(Cpu())
    from flow.kernels.gpu import use_gpu

    return use_gpu(gpu)


def _batches(frames: Iterable[Pixels], pixels: int, most_pairs: float) -> Iterator[Pixels]:
    """Grey (N, H, W), each starting with the last frame of the one before."""
    batch: list[Pixels] = []
    for frame in frames:
        batch.append(_grey(frame))
        if batch[-1].shape != batch[0].shape:
            raise UsageError(f"flow needs frames of one size, not {batch[0].shape} and then {batch[-1].shape}")
        if len(batch) > max(min(max(pixels // batch[0].size, 2), most_pairs, 256), 1):
            yield np.stack(batch)
            del batch[:-1]
    if len(batch) > 1:
        yield np.stack(batch)


def _grey(frame: Pixels) -> Pixels:
    frame = np.asarray(frame)
    if frame.dtype != np.uint8 or not frame.size or frame.ndim < 2 or frame.shape[2:] not in ((), (1,), (3,)):
        raise UsageError(f"a frame must be uint8, (H, W, 3) RGB or (H, W) grey, not {frame.dtype} {frame.shape}")
    if frame.shape[2:] == (3,):
        return np.asarray(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), np.uint8)
    return frame.reshape(frame.shape[:2]).copy()  # the caller may reuse its buffer
