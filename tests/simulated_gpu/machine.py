"""The machine that the FAKEGPU variables describe."""

import os
from pathlib import Path
from typing import NamedTuple


class Model(NamedTuple):
    name: str
    processors: int
    shared_memory: int  # the most that a block may ask for
    l2_cache: int


MODELS = {
    61: Model("GTX 1080 Ti", 28, 49152, 2883584),
    80: Model("A100", 108, 166912, 41943040),
    90: Model("H100", 132, 232448, 52428800),
}

COMPUTES = os.environ.get("FAKEGPU") != "null"
CAPABILITY = int(os.environ.get("FAKEGPU_CC", 90))
MODEL = MODELS[max((known for known in MODELS if known <= CAPABILITY), default=61)]
PROCESSORS = int(os.environ.get("FAKEGPU_SMS", MODEL.processors))
MEMORY = int(float(os.environ.get("FAKEGPU_GB", 80)) * 2**30)
CONTEXT_MEMORY = min(2**29, MEMORY // 4)  # what the driver and the libraries' code take, roughly
CUDA = int(os.environ.get("FAKEGPU_CUDA", 13050 if CAPABILITY >= 75 else 12090))
CACHE = Path(os.environ["FAKEGPU_CACHE"])


def visible_gpus():
    """The machine's own number for each GPU that this process sees."""
    count, chosen = int(os.environ.get("FAKEGPU_COUNT", 1)), os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return list(range(count))
    return [int(index) for index in chosen.split(",") if index.isdecimal() and int(index) < count]
