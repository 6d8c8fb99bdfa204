"""A small generated stand-in for STAIR Actions, which cannot be downloaded at present."""

from stair.demo.actions import TIME_REVERSED_PAIRS
from stair.demo.dataset import generate

__all__ = ["TIME_REVERSED_PAIRS", "generate"]
