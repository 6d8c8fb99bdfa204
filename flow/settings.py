"""The methods and their settings. Brightness runs from 0 to 255, and flow is in pixels."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from stair_core.errors import UsageError

SMALLEST_SIDE = 16  # of a pyramid's level

# A GPU does that many `iterations` or `sweeps` within one tile, and needs a rim around the tile for each.
RANGES: dict[str, tuple[float, float]] = {
    "scale": (0.5, 0.95),
    "levels": (1, 200),
    "sigma": (0, 1.5),
    "warps": (1, 100),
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
    for field in dataclasses.fields(settings):
        value, (low, high) = getattr(settings, field.name), RANGES.get(field.name, (0, 1))
        if not (isinstance(value, (int, field.type)) and low <= value <= high):
            kind = {bool: "true or false", int: f"a whole number from {low} to {high}"}
            allowed = kind.get(field.type, f"a number from {low:g} to {high:g}")
            raise UsageError(f"the flow setting {field.name} must be {allowed}, not {value!r}")


@dataclass(frozen=True)
class TVL1:
    """Minimises |grad u| + |grad v| + lambda |I1(x + w) - I0(x)|."""

    scale: float = 0.6  # the size of a pyramid level over that of the next finer one
    levels: int = 100  # at most
    sigma: float = 0.0  # of the blur that frames get first
    warps: int = 3  # on each level
    median: bool = True  # 5x5, before each block
    lambda_: float = 0.3
    theta: float = 0.3
    tau: float = 0.25
    blocks: int = 1  # in a warp, at most
    rounds: int = 4  # in a block, at most
    iterations: int = 5  # in a round
    epsilon: float = 0.01  # a warp ends with the round whose last iteration moves the flow by less (RMS)
    opencv: bool = False  # OpenCV's ways: a pyramid without blur, central differences, black outside the frame

    def __post_init__(self) -> None:
        _check(self)


@dataclass(frozen=True)
class Brox:
    """Minimises Psi(I1(x + w) - I0(x)) + gamma Psi(grad I1(x + w) - grad I0(x)) + alpha Psi(grad u, grad v)."""

    scale: float = 0.75
    levels: int = 100
    sigma: float = 0.6
    warps: int = 1
    median: bool = True  # 5x5, after each warp
    alpha: float = 18.0
    gamma: float = 7.0
    noise: float = 0.3  # Psi(s) = sqrt(|s|^2 + noise^2) for the data
    epsilon: float = 0.01  # and sqrt(|s|^2 + epsilon^2) for smoothness
    updates: int = 5  # of the robust weights, in a warp
    sweeps: int = 5  # of red-black over-relaxation, after each update
    omega: float = 1.8

    def __post_init__(self) -> None:
        _check(self)


Settings = TVL1 | Brox

METHODS: dict[str, Settings] = {
    "brox": Brox(),
    "tvl1": TVL1(),
    "tvl1-opencv": TVL1(
        scale=0.8,
        levels=5,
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
