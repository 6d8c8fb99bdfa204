"""Finding hard cuts, dissolves, wipes and fades in a run of timed thumbnails: (N, 48, 64) uint8 brightness.

The thresholds were set on edits of UCF101 training clips and of ARID's, which are filmed in the dark.
"""

import itertools

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stair_core.nn.cpu.threads import serial_blas
from stair_core.streams import Pixels, Span

HEIGHT, WIDTH = 48, 64
Times = NDArray[np.float64]

NEIGHBOURS = 8  # frames on each side with whose changes a change is compared
OTHER_PICTURE = 0.36  # of `mismatch`: motion reached 0.32, and cuts began at 0.41
JUMP, JUMP_MISMATCH = 3.0, 0.1  # a cut within one scene: so many times the change of the frames around it

RATE = 10  # thumbnails a second in the search for blends
REACHES = (1, 2, 3, 4, 6, 8, 11, 15, 20)  # half the lengths that are tried, in those thumbnails
ASTRAY, DIP, DETAIL_DIP = 0.4, 0.9, 0.8  # the most that `_between` gives for the middle of a dissolve
PIECED = 0.2  # in the middle of a wipe, the distance from the nearer end over that between the ends
STEP = 0.15  # of `mismatch`, over a quarter of a dissolve
FADED = 0.05  # of a picture's energy
NOISE = 0.1  # energy that means nothing
MARGIN = 0.12  # seconds on each side of a blend


def _detail(picture: NDArray) -> NDArray[np.float32]:
    picture = picture.astype(np.float32)
    return picture - cv2.blur(picture, (5, 5))


def _inside_bars(thumbnails: Pixels) -> Pixels:
    """Without the plain rows and columns at the edges of them all, and the line next to those."""
    crop = []
    for along in (2, 1):
        varied = np.flatnonzero(np.ptp(thumbnails, axis=(0, along)) > 3)
        enough = len(varied) > 12
        crop.append(slice(varied[0] + 1, varied[-1]) if enough else slice(None))
    return thumbnails[:, crop[0], crop[1]]


def _in_usual_light(picture: Pixels) -> Pixels:
    mean, deviation = (value.item() for value in cv2.meanStdDev(picture))
    gain = 48 / (deviation + 1)
    return cv2.addWeighted(picture, gain, picture, 0, 128 - gain * mean)  # type: ignore[return-value]


def mismatch(a: Pixels, b: Pixels) -> float:
    """What motion and light do not explain of the difference: 0 for the same picture, and 0.7 for unrelated ones."""
    a, b = (cv2.resize(picture, (WIDTH, HEIGHT)) for picture in _inside_bars(np.stack([a, b])))
    alike = [_in_usual_light(picture) for picture in (a, b)]
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    search.setFinestScale(0)
    targets = np.indices(a.shape, np.float32)[::-1].transpose(1, 2, 0) + search.calc(*alike, None)  # type: ignore[call-overload]
    moved = cv2.remap(b, targets, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    first, second = (detail / (np.abs(detail).mean() + 0.1) for detail in map(_detail, (a, moved)))
    in_view = ((targets > -1) & (targets < (WIDTH, HEIGHT))).all(axis=2)  # what a pan takes out of view has no match
    return float(np.abs(first - second)[in_view if in_view.mean() > 0.5 else ...].mean() / 2)


def _change(a: Pixels, b: Pixels) -> float:
    return cv2.norm(a, b, cv2.NORM_L1) / a.size


def hard_cuts(thumbnails: Pixels) -> list[int]:
    """The frames that begin a new shot."""
    if len(thumbnails) < 2:
        return []
    changes = np.array(list(map(_change, thumbnails, thumbnails[1:])))
    around = np.sort(np.delete(sliding_window_view(np.pad(changes, NEIGHBOURS), 2 * NEIGHBOURS + 1), NEIGHBOURS, 1))
    cuts = []
    for i in np.flatnonzero(changes > 1.5 * around[:, NEIGHBOURS] + 0.5):
        before, after = thumbnails[max(i - 2, 0) : i + 1], thumbnails[i + 1 : i + 4]
        # After a flash the picture comes back.
        jumps = changes[i] > JUMP * around[i, -2] and min(_change(a, b) for a in before for b in after) > changes[i] / 2
        if mismatch(before[-1], after[0]) > (JUMP_MISMATCH if jumps else OTHER_PICTURE):
            cuts.append(int(i) + 1)
    return cuts


def blends(thumbnails: Pixels, times: Times, cuts: list[int]) -> list[Span]:
    """Spans, which may overlap, that cover the dissolves, wipes and fades. What the hard `cuts` explain is left out.

    In the middle of a dissolve, a picture lies near the line between the two ends, and has less detail than they have,
    because unrelated details cancel in part. Motion keeps the detail. In a wipe, it is pieced together from the ends.
    A fade has next to no contrast at one end.
    """
    chosen = np.flatnonzero(np.diff(np.floor(times * RATE + 1e-3), prepend=-np.inf))
    pictures, times = thumbnails[chosen], times[chosen]
    inside = _inside_bars(pictures).astype(np.float32)
    means = inside.mean(axis=(1, 2))
    levels, details = _products(inside - means[:, None, None]), _products(np.stack(list(map(_detail, inside))))
    energy = np.diag(levels)
    distances = energy[:, None] + energy - 2 * levels + (means[:, None] - means) ** 2
    found: set[tuple[int, int]] = set()
    for reach in REACHES:
        middle = np.arange(reach, len(pictures) - reach)
        a, b = middle - reach, middle + reach
        share, astray, dip = _between(levels, a, middle, b)
        halfway = (abs(share - 0.5) < 0.25) & (astray < ASTRAY)
        mixed = halfway & (dip < DIP) & (_between(details, a, middle, b)[2] < DETAIL_DIP)
        mixed[halfway] |= _is_pieced(*(inside[each[halfway]] for each in (a, middle, b)))
        dimmer, brighter = np.sort([energy[a], energy[b]], axis=0) + NOISE
        faded = (dimmer < FADED * brighter) & (abs(np.sqrt(energy[middle] / brighter) - 0.55) < 0.2)
        for i in np.flatnonzero(mixed | faded):
            ends = _ends(distances, middle[i], reach)
            if ends not in found and (faded[i] or _is_replaced(pictures[a[i] : b[i] + 1])):
                found.add(ends)
    leaps = np.zeros(len(pictures))
    for after in np.searchsorted(chosen, cuts):
        leaps[after - 1] = distances[after - 1, min(after, len(pictures) - 1)]
    gradual = [(first, last) for first, last in sorted(found) if leaps[first:last].max() < distances[first, last] / 2]
    return [(float(times[first] - MARGIN), float(times[last] + MARGIN)) for first, last in gradual]


def _is_pieced(a: NDArray, m: NDArray, b: NDArray) -> NDArray[np.bool_]:
    """For each picture of m, whether it shows in each place either a's or b's, which differ in most places.

    Somebody who walks through a room passes the first test, but leaves most of the picture as it was.
    """
    apart = abs(a - b)
    usual = apart.mean(axis=(1, 2))
    everywhere = (apart > usual[:, None, None] / 2).mean(axis=(1, 2)) > 0.5
    return everywhere & (np.minimum(abs(m - a), abs(m - b)).mean(axis=(1, 2)) < PIECED * usual)


def _is_replaced(pictures: Pixels) -> bool:
    """Whether the last picture is another than the first, and no pan leads there: motion explains a pan's steps."""
    steps = itertools.pairwise(pictures[:: max(len(pictures) // 4, 1)])
    return mismatch(pictures[0], pictures[-1]) > OTHER_PICTURE and any(mismatch(*step) > STEP for step in steps)


def _ends(distances: NDArray, middle: int, reach: int) -> tuple[int, int]:
    """Of the blend around `middle`. The squared distance of two pictures grows fast only until they pass its ends."""
    before = np.arange(max(middle - 2 * reach - 2, 0), middle)
    after = np.arange(middle + 1, min(middle + 2 * reach + 3, len(distances)))
    scores = distances[np.ix_(before, after)] / np.sqrt(after - before[:, None])
    first, last = np.unravel_index(scores.argmax(), scores.shape)
    return int(before[first]), int(after[last])


def _products(pictures: NDArray[np.float32]) -> NDArray[np.float32]:
    """The mean product of each picture with each."""
    rows = pictures.reshape(len(pictures), -1)
    with serial_blas():
        return rows @ rows.T / rows.shape[1]


def _between(products: NDArray, a: NDArray, m: NDArray, b: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """How pictures m lie between pictures a and b.

    Returns b's share in the nearest mix, the squared distance from that mix over that of a from b, and m's energy over
    that of a and b, weighted by their shares.
    """
    aa, mm, bb, am, ab, mb = (products[pair] for pair in ((a, a), (m, m), (b, b), (a, m), (a, b), (m, b)))
    length, along, distance = aa - 2 * ab + bb + NOISE, mb - am - ab + aa, aa - 2 * am + mm
    share = np.clip(along / length, 0, 1)
    astray = (distance - 2 * share * along) / length + share**2
    return share, astray, (mm + NOISE) / ((1 - share) * aa + share * bb + NOISE)
