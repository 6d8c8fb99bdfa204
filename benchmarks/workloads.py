"""One training step or inference of each network: ours, PyTorch's and ONNX Runtime's."""

import math
import multiprocessing
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CLASSES = 100
RATE, MOMENTUM, DECAY = 1e-3, 0.9, 5e-4
MEAN, STD = 128.0, 64.0
LAYOUTS = ("channels-first", "channels-last")
COMPILED = ("channels-first-compiled", "channels-last-compiled")
RUNTIME = "ONNX Runtime"


@dataclass(frozen=True)
class Case:
    network: str
    shape: tuple[int, ...]  # of one sample
    cpu_batch: int
    gpu_batch: int  # the paper's
    dropout: float = 0.5  # CNN-M only
    frozen: bool = False  # only the last layer learns
    clip: float | None = None
    train: bool = True


CASES = {
    "resnet3d-16": Case("ResNet", (16, 112, 112, 3), 8, 64),
    "resnet3d-30": Case("ResNet", (30, 112, 112, 3), 4, 64),
    "resnext3d": Case("ResNeXt", (16, 112, 112, 3), 8, 64),
    "wide-resnet3d": Case("WideResNet", (16, 112, 112, 3), 4, 64),
    "temporal": Case("CNNM", (224, 224, 20), 32, 32, dropout=0.9),
    "spatial": Case("CNNM", (224, 224, 3), 32, 32, frozen=True),
    "spatial-whole": Case("CNNM", (224, 224, 3), 32, 32),
    "lrcn": Case("LRCN", (30, 224, 224, 3), 2, 32, clip=5.0),
    "resnet3d-infer": Case("ResNet", (30, 112, 112, 3), 1, 1, train=False),
    "lrcn-infer": Case("LRCN", (30, 224, 224, 3), 1, 1, train=False),
}


@dataclass(frozen=True)
class Job:
    case: Case
    batch: int
    precision: str
    gpu: bool
    threads: int
    side: str = "fast"  # our layers ("fast" or "stock"), or a peer: one of PyTorch's LAYOUTS or COMPILED, or RUNTIME

    @property
    def is_torch(self) -> bool:
        return self.side in LAYOUTS + COMPILED

    def build(self) -> Callable[[], Any]:
        return (torch_step if self.is_torch else runtime_step if self.side == RUNTIME else our_step)(self)

    def batch_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(0)
        sample = rng.integers(256, size=self.case.shape, dtype=np.uint8)
        pixels = np.stack([sample + np.uint8(37 * i % 256) for i in range(self.batch)])
        return pixels, rng.integers(CLASSES, size=self.batch, dtype=np.int32)


def our_model(case: Case) -> Any:
    from lrcn.model import LRCN
    from resnet3d.model import ResNet3D, ResNeXt3D, WideResNet3D
    from stair_core import nn
    from two_stream.model import CNNM

    with nn.skip_init():
        if case.network == "CNNM":
            model = CNNM(CLASSES, case.shape[-1], dropout=case.dropout)
        else:
            kinds = {"ResNet": ResNet3D, "ResNeXt": ResNeXt3D, "WideResNet": WideResNet3D, "LRCN": LRCN}
            model = kinds[case.network](CLASSES)
    # Drawing 90 million normal numbers takes seconds, so one block of prime length is repeated, in place.
    noise = np.random.default_rng(0).standard_normal(1_000_003, dtype=np.float32)
    for param in model.params():
        if param.ndim > 1:
            for block in np.split(param.array.reshape(-1), range(len(noise), param.size, len(noise))):
                block[:] = noise[: len(block)] / math.sqrt(param.array[0].size)
        else:
            param.array[...] = param.name == "gamma"
    return model


def our_step(job: Job) -> Callable[[], Any]:
    import chainer
    import chainer.functions as F

    from stair_core import nn

    nn.set_threads(job.threads)
    model = our_model(job.case)
    nn.configure(model, layers=job.side)
    if job.gpu:
        nn.use_gpu(0)
        model.to_device("@cupy:0")
    if job.case.frozen:
        for child in model.children():
            if child is not model.fc:
                nn.freeze(child)
    pixels, labels = (model.xp.asarray(array) for array in job.batch_arrays())
    scale = model.xp.full((job.batch, pixels.shape[-1]), 1 / STD, np.float32)
    shift = -MEAN * scale
    dtype = np.float16 if job.precision == "fp16" else np.float32

    def forward() -> Any:
        return model(model.xp.moveaxis(nn.normalize(pixels, scale, shift, dtype), -1, 1))

    def infer() -> Any:
        with chainer.using_config("train", False), chainer.no_backprop_mode():
            return forward().array

    if not job.case.train:
        return infer
    optimizer = nn.MomentumSGD(RATE, MOMENTUM, DECAY, clip=job.case.clip, precision=job.precision)
    optimizer.setup(model)

    def train() -> Any:
        model.cleargrads()
        logits = forward()
        loss = F.softmax_cross_entropy(F.cast(logits, np.float32), labels)
        optimizer.backward(loss)
        optimizer.update()
        return loss.array

    return train


def torch_step(job: Job) -> Callable[..., Any]:
    """A training step may be given another batch: uint8 pixels with the channels last, and labels."""
    import torch

    from tests.support import twins

    torch.set_num_threads(job.threads)
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = job.gpu
    case, device = job.case, "cuda" if job.gpu else "cpu"
    dtype = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[job.precision]
    with torch.device(device):
        arguments = (case.shape[-1], case.dropout) if case.network == "CNNM" else ()
        model = getattr(twins, case.network)(CLASSES, *arguments).train(case.train)
    if case.frozen:
        model.requires_grad_(False).fc.requires_grad_(True)
    pixels, labels = (torch.from_numpy(array).to(device) for array in job.batch_arrays())
    labels, is_last = labels.long(), job.side.startswith("channels-last")
    if is_last:
        model.to(memory_format=torch.channels_last_3d if isinstance(model, twins.ResNet) else torch.channels_last)
    pixels = twins.channels_first(model, pixels)
    pixels = pixels if is_last else pixels.contiguous()

    def forward(pixels: Any = pixels) -> Any:
        with torch.autocast(device, dtype, enabled=dtype != torch.float32):
            return model(pixels.to(dtype).sub_(MEAN).div_(STD))

    if job.side in COMPILED:
        forward = torch.compile(forward, dynamic=False, options={"freezing": not case.train})
    if not case.train:
        model.to(dtype)  # autocast would convert every weight again for each clip
        return torch.inference_mode()(forward)
    params = [param for param in model.parameters() if param.requires_grad]
    optimizer = torch.optim.SGD(params, RATE, MOMENTUM, weight_decay=DECAY, fused=True)
    # The scale is low, so that no update is skipped.
    scaler = torch.amp.GradScaler(device, init_scale=1024, enabled=dtype == torch.float16)

    def train(given: Any = None, labels: Any = labels) -> Any:
        optimizer.zero_grad()
        logits = forward(pixels if given is None else twins.channels_first(model, given))
        loss = torch.nn.functional.cross_entropy(logits.float(), labels)
        scaler.scale(loss).backward()
        if case.clip:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(params, case.clip)
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    return train


def write_onnx(job: Job, path: Path) -> None:
    """The graph that `stair export` writes."""
    from stair.prediction.export.converting import convert
    from stair_core import nn

    model, (*space, channels) = our_model(job.case), job.case.shape
    nn.configure(model, layers="stock")
    graph = convert(lambda x: {"logits": model(x)}, {"x": (channels, *space)}, job.case.network)
    path.write_bytes(graph.SerializeToString())


def runtime_step(job: Job) -> Callable[[], Any]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.add_free_dimension_override_by_name("N", job.batch)
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the side that comes next
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        in_new_process(write_onnx, job, path)  # whose memory is not the peer's
        session = onnxruntime.InferenceSession(path, options)
    pixels = np.moveaxis(job.batch_arrays()[0], -1, 1).copy()
    return lambda: session.run(None, {"x": (pixels - np.float32(MEAN)) / np.float32(STD)})[0]


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
