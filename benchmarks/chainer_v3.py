"""Is this the paper's set-up? Trains the full temporal net for ten steps here and in Chainer 3.5.0, and compares.

Both start from the same weights, and see the same flow stacks and dropout masks. The old Python (3.6 or 3.7) gets a
temporary environment with Chainer 3.5.0 in it. The exit status is 1 if the two differ by more than rounding.

Both compute in float64. In float32, rounding flips a few ReLUs, and ten steps blow that up until it could hide a fault.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import chainer
import chainer.functions as F
import numpy as np

from benchmarks.jpeg_files import add_videos_option, videos_in
from stair.catalogue import RECIPES
from stair_core import nn
from stair_core.loading.loader import read_views
from stair_core.models.network import Network
from stair_core.models.state import state_of
from tests.support.sources import HeldSource

STEPS = 10
TOLERANCE = 1e-6


def train_ours(video: Path, batch_size: int, folder: Path) -> tuple[list[float], dict[str, np.ndarray]]:
    recipe, rng = RECIPES["temporal"], np.random.default_rng(0)
    np.random.seed(0)
    network = Network(recipe, [str(label) for label in range(100)])
    link, source = network.link, HeldSource(video, [recipe.input.stream])
    for param in link.params():
        param.array = param.array.astype(np.float64)
    np.savez(folder / "start.npz", **state_of(link))
    optimizer = nn.MomentumSGD(recipe.lr, recipe.momentum, recipe.weight_decay).setup(link)
    losses = []
    for step in range(STEPS):
        batch = read_views(recipe, source, [recipe.train_view(source, rng) for _ in range(batch_size)], recipe.size)
        labels, keys = (
            rng.integers(100, size=batch_size, dtype=np.int32),
            rng.integers(2**63, size=batch_size, dtype="u8"),
        )
        x = batch.pixels * batch.affine[:, 0, :, None, None].astype(np.float64) + batch.affine[:, 1, :, None, None]
        np.savez(
            folder / f"batch{step}.npz",
            x=x,
            labels=labels,
            mask6=link.drop6(np.ones((batch_size, 4096)), keys).array,
            mask7=link.drop7(np.ones((batch_size, 2048)), keys).array,
        )
        link.cleargrads()
        with chainer.using_config("dropout_keys", keys):
            loss = F.softmax_cross_entropy(link(x), labels)
        optimizer.backward(loss)
        optimizer.update()
        losses.append(float(loss.array))
    return losses, state_of(link)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="a Python 3.6 or 3.7")
    parser.add_argument("--batch", type=int, default=4)
    add_videos_option(parser)
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as scratch:
        folder, python = Path(scratch), Path(scratch, "venv/bin/python")
        subprocess.run([args.python, "-m", "venv", folder / "venv"], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "-q", "chainer==3.5.0", "numpy<1.17", "protobuf<3.20"], check=True
        )
        losses, ours = train_ours(videos_in(args.videos)[0], args.batch, folder)
        subprocess.run([python, Path(__file__).with_name("chainer_v3_side.py"), folder, str(STEPS)], check=True)
        start, theirs, result = (dict(np.load(folder / f"{name}.npz")) for name in ("start", "end", "result"))

    print(f"| Step | Our loss | Chainer {result['version']} |\n|--:|--:|--:|")
    for step, pair in enumerate(zip(losses, result["losses"], strict=True), 1):
        print("| {} | {:.12f} | {:.12f} |".format(step, *pair))
    loss_error = np.abs(losses / result["losses"] - 1).max()
    weight_error = max(np.abs(ours[name] - theirs[name]).max() for name in ours)
    update_error = max(np.linalg.norm(ours[n] - theirs[n]) / np.linalg.norm(theirs[n] - start[n]) for n in ours)
    print(f"\nLargest differences: loss {loss_error:.1e} (relative), any weight {weight_error:.1e}, ", end="")
    print(f"a layer's whole update {update_error:.1e} (relative).")
    if not (loss_error < TOLERANCE and update_error < TOLERANCE):
        sys.exit("That is more than rounding.")


if __name__ == "__main__":
    main()
