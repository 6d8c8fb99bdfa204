import numpy as np
import pytest
from safetensors.numpy import save_file

from stair_core.video import write_video
from tests.support.commands import moving_square, stair

# Only motion tells the first two apart, and only colour the last two. All are dim, and they are unequal in number.
CLASSES = {"=up": ((-2, 0), 0, 9), "red $down$": ((2, 0), 0, 5), "青\x1b": ((2, 0), 2, 3)}
TINY = {
    "short_side": 32,
    "epochs": 8,
    "motion.epochs": 30,
    "motion.lr_drops": 20,
    "min_steps": 0,
    "batch_size": 8,
    "appearance.size": 16,
    "appearance.lr": 0.003,
    "motion.size": 16,
    "motion.frames": 6,
    "motion.width": 8,
}


def finetuning(data, out, weights, *options, **settings):
    changes = (f"--set={key}={value}" for key, value in (TINY | settings).items())
    return ["finetune", data, "--out", out, "--init", weights, "--gpus=none", "--workers=0", *changes, *options]


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Read only."""
    root = tmp_path_factory.mktemp("data")
    for label, (name, (motion, colour, count)) in enumerate(CLASSES.items()):
        for part, i in [("train", i) for i in range(count)] + [("val", 10 + i) for i in range(3)]:
            tint = 0.04 + 0.12 * np.eye(3)[colour]
            frames = ((frame * tint).astype(np.uint8) for frame in moving_square(motion, [label, i]))
            write_video(root / part / name / f"{label}-{i}.mp4", frames, 10)
    return root


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    """A random ResNet-10 under timm's names."""
    rng, tensors = np.random.default_rng(0), {}

    def unit(conv, norm, inputs, outputs, side):
        kernel = rng.standard_normal((outputs, inputs, side, side), np.float32)
        tensors[f"{conv}.weight"] = kernel / np.float32(side * inputs**0.5)
        for name, value in {"weight": 1.4, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            tensors[f"{norm}.{name}"] = np.full(outputs, value, np.float32)

    unit("conv1", "bn1", 3, 64, 7)
    for stage, (inputs, outputs) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        unit(f"layer{stage}.0.conv1", f"layer{stage}.0.bn1", inputs, outputs, 3)
        unit(f"layer{stage}.0.conv2", f"layer{stage}.0.bn2", outputs, outputs, 3)
        if stage > 1:
            unit(f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", inputs, outputs, 1)
    path = tmp_path_factory.mktemp("weights") / "resnet10.safetensors"
    save_file(tensors, path)
    return path


@pytest.fixture(scope="session")
def finished(data, weights, tmp_path_factory):
    """A run, and what the command printed. Read only."""
    folder = tmp_path_factory.mktemp("finetune") / "run"
    return folder, stair(*finetuning(data, folder, weights)).out
