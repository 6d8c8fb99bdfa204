"""Tone mapping of PQ and HLG to SDR. The signals are those of ITU-R BT.2100; white is BT.2408's."""

import functools

import numpy as np
from numpy.typing import NDArray

from stair_core.streams import Pixels

PQ, HLG = 16, 18  # AVCOL_TRC_SMPTE2084 and AVCOL_TRC_ARIB_STD_B67
BT709 = 1  # AVCOL_PRI_BT709
WHITE = 203.0  # cd/m^2 of diffuse white
HLG_PEAK, HLG_GAMMA = 1000.0, 1.2  # of the reference display
KNEE = 0.5  # of white: darker tones stay as they are, and the brighter ones are squeezed into the rest
GAMMA = 2.4  # of an SDR display, by BT.1886

_LUMA = np.array([[0.2627, 0.6780, 0.0593]], np.float32)
_FROM_BT2020 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], "f4")


@functools.cache
def _light(transfer: int) -> NDArray[np.float32]:
    """For each 16-bit value, PQ's light over white, or HLG's share of the scene's brightest light."""
    signal = np.arange(2**16) / (255 * 256)  # swscale's white
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        light = 10000 / WHITE * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (16384 / 2610)
    else:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return light.astype(np.float32)


def tone_mapped(signal: NDArray[np.uint16], transfer: int, primaries: int) -> Pixels:
    """From 16-bit RGB (H, W, 3) in PQ or HLG to 8-bit RGB of BT.709."""
    import cv2

    light = _light(transfer).take(signal)
    if transfer == HLG:
        light *= (HLG_PEAK / WHITE * cv2.transform(light, _LUMA) ** (HLG_GAMMA - 1)).reshape(*light.shape[:2], 1)
    if primaries != BT709:
        light = cv2.transform(light, _FROM_BT2020).clip(0)
    # The brightest channel sets the gain of all three, which keeps the hue.
    peak = np.maximum(np.maximum(light[..., 0], light[..., 1]), light[..., 2]).clip(KNEE)
    over = (peak - KNEE) / (1 - KNEE)
    light *= ((KNEE + (1 - KNEE) * over / (1 + over)) / peak)[..., None]
    return np.asarray(cv2.convertScaleAbs(light ** (1 / GAMMA), alpha=255), np.uint8)
