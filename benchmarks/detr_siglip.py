"""DETR and SigLIP on the CPU, beside `transformers` on PyTorch, on the same number of threads.

Both sides run in float32. Where our layers use bf16 for `stair dataset cut`, both are timed in that too.
The inputs are prepared beforehand. The sides take turns, and each figure is the median of seven.
PyTorch gets the better of its two layouts.
"""

import argparse
import copy
import time

import chainer
import numpy as np
import torch

from stair.models import detr, siglip
from stair_core import nn
from stair_core.jit import FAST_BF16
from stair_core.parallel.devices import cpu_count
from tests.support import references

ROUNDS, LAYOUTS = 7, (torch.channels_last, torch.contiguous_format)


def milliseconds(model, x, clock) -> float:
    time.sleep(0.05)  # for the other side's threads to stop spinning
    start = clock()
    model(x)
    return 1000 * (clock() - start) / len(x)


def compare(name: str, ours, theirs, inputs, clock) -> None:
    compare_in(torch.float32, f"{name}, fp32", ours, theirs, inputs, clock)
    if FAST_BF16 and inputs[0].ndim == 4:
        nn.freeze(ours, coarse=True)
        compare_in(torch.bfloat16, f"{name}, bf16", ours, theirs.bfloat16(), inputs, clock)


def compare_in(dtype: torch.dtype, name: str, ours, theirs, inputs, clock) -> None:
    for x in inputs:
        sides = [(ours, x)]
        if x.ndim == 4:
            tensor = references.channels_first(x).to(dtype)
            sides += [(copy.deepcopy(theirs).to(memory_format=f), tensor.contiguous(memory_format=f)) for f in LAYOUTS]
        else:
            sides.append((theirs, torch.from_numpy(x)))
        own, *peers = np.median([[milliseconds(*side, clock) for side in sides] for _ in range(1 + ROUNDS)][1:], axis=0)
        peer = min(peers)
        print(f"| {name}, {len(x)} at once | {own:.0f} | {peer:.0f} | {peer / own:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=cpu_count())
    threads = parser.parse_args().threads
    nn.set_threads(threads)
    torch.set_num_threads(threads)
    clock, rng = time.process_time if threads == 1 else time.perf_counter, np.random.default_rng(0)

    def pictures(height, width):
        return [rng.standard_normal((count, height, width, 3), np.float32) for count in (1, 4)]

    print("| Milliseconds for each | Ours | PyTorch | Ratio |\n|---|--:|--:|--:|")
    with torch.inference_mode(), chainer.no_backprop_mode():
        compare("DETR, 455x256", detr.DETR.pretrained(), references.detr_model(), pictures(256, 455), clock)
        tower = siglip.ImageTower.pretrained
        compare("SigLIP, 224x224", tower(), references.siglip_tower("Vision"), pictures(224, 224), clock)
        tokens = rng.integers(siglip.VOCABULARY, size=(8, siglip.TOKENS), dtype=np.int32)
        compare("SigLIP, a text", siglip.TextTower.pretrained(), references.siglip_tower("Text"), [tokens], clock)


if __name__ == "__main__":
    main()
