"""The methods and their settings. Brightness runs from 0 to 255, and flow is in pixels."""

import dataclasses
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from stair_core.errors import UsageError

# A GPU does all `iterations` or `sweeps` within one tile, and needs a rim around the tile for each.
RANGES: dict[str, tuple[float, float]] = {
    "scale": (0.5, 0.95),
    "levels": (1, 200),
    "smallest": (4, 10_000),
    "sigma": (0, 1.5),
    "warps": (1, 100),
    "flatten": (0, 1),
    "lambda_": (1e-4, 100),
    "theta": (1e-3, 10),
    "tau": (1e-3, 0.25),
    "epsilon": (1e-5, 10),
    "blocks": (1, 1000),
    "rounds": (1, 1000),
    "iterations": (1, 20),
    "alpha": (1e-2, 1e4),
    "gamma": (0, 1e3),
    "noise": (1e-3, 100),
    "updates": (1, 1000),
    "sweeps": (1, 10),
    "omega": (0.1, 1.99),
}


def _check(settings: Any) -> None:
    for name, kind in type(settings).__annotations__.items():
        value, (low, high) = getattr(settings, name), RANGES.get(name, (0, 1))
        if not (isinstance(value, (int, kind)) and low <= value <= high):
            phrases = {bool: "true or false", int: f"a whole number from {low} to {high}"}
            allowed = phrases.get(kind, f"a number from {low:g} to {high:g}")
            raise UsageError(f"the flow setting {name} must be {allowed}, not {value!r}")


@dataclass(frozen=True)
class TVL1:
    """Minimises |grad u| + |grad v| + lambda |I1(x + w) - I0(x)|."""

    scale: float = 0.6  # the size of a pyramid level over that of the next finer one
    levels: int = 100  # at most
    smallest: int = 10  # pixels on a level's short side, at least
    sigma: float = 0.0  # of the blur that frames get first
    warps: int = 3  # on each level
    median: bool = True  # 5x5, after each warp
    flatten: float = 0.0  # the share of its own blur that each level loses, so that changing light matters less
    lambda_: float = 0.25
    theta: float = 0.3
    tau: float = 0.25
    blocks: int = 1  # in a warp, at most
    rounds: int = 4  # in a block, at most
    iterations: int = 5  # in a round
    epsilon: float = 0.01  # a warp ends with the round whose last iteration moves the flow by less (RMS)
    # OpenCV's ways: no blur in the pyramid, 3-tap derivatives, black outside the frame, the median before each block.
    opencv: bool = False

    def __post_init__(self) -> None:
        _check(self)

    def constants(self, pixels: int) -> tuple[float, float, float, float]:
        """As the kernels take them: reach, theta, step, and the limit on a frame's summed squared change."""
        return self.lambda_ * self.theta, self.theta, self.tau / self.theta, self.epsilon**2 * pixels


@dataclass(frozen=True)
class Brox:
    """Minimises Psi(I1(x + w) - I0(x)) + gamma Psi(grad I1(x + w) - grad I0(x)) + alpha Psi(grad u, grad v)."""

    scale: float = 0.8
    levels: int = 100
    smallest: int = 10
    sigma: float = 0.7
    warps: int = 1
    median: bool = True  # 5x5, after each warp
    alpha: float = 14.0
    gamma: float = 7.0
    noise: float = 0.1  # Psi(s) = sqrt(|s|^2 + noise^2) for the data
    epsilon: float = 0.02  # and sqrt(|s|^2 + epsilon^2) for smoothness
    updates: int = 5  # of the robust weights, in a warp
    sweeps: int = 5  # of red-black over-relaxation, after each update
    omega: float = 1.9

    def __post_init__(self) -> None:
        _check(self)


Settings = TVL1 | Brox

METHODS: dict[str, Settings] = {
    "brox": Brox(),
    "tvl1": TVL1(),
    "tvl1-opencv": TVL1(
        scale=0.8,
        levels=5,
        smallest=16,
        sigma=0.0,
        warps=5,
        lambda_=0.15,
        theta=0.3,
        tau=0.25,
        blocks=10,
        rounds=30,
        iterations=1,
        epsilon=0.01,
        opencv=True,
    ),
}


def settings_for(method: str | Settings) -> Settings:
    if isinstance(method, Settings):
        return method
    if method not in METHODS:
        raise UsageError(f"there is no flow method {method!r}: choose from {', '.join(METHODS)}")
    return METHODS[method]


def changed(settings: Settings, changes: Iterable[str]) -> Settings:
    """With changes as a command line spells them: warps=5, median=false."""
    names = {field.name.rstrip("_"): field.name for field in dataclasses.fields(settings)}
    values: dict[str, Any] = {}
    for key, _, text in (change.partition("=") for change in changes):
        name = names.get(key.rstrip("_"))
        if name is None:
            raise UsageError(f"this flow method has no setting {key!r}: choose from {', '.join(names)}")
        values[name] = text
        with suppress(ValueError):  # the settings' own check says what is allowed
            values[name] = json.loads(text.lower()) if text.isalnum() else float(text)
    return dataclasses.replace(settings, **values)
