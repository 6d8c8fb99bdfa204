"""The methods and their settings. Brightness runs from 0 to 255, and flow is in pixels."""

from collections.abc import Iterable
from dataclasses import dataclass

from stair_core.errors import UsageError
from stair_core.settings import check, within

DEFAULT_METHOD = "accurate"


@dataclass(frozen=True)
class TVL1:
    """Minimises |grad u| + |grad v| + lambda |I1(x + w) - I0(x)|."""

    scale: float = within(0.5, 0.95, default=0.6)  # the size of a pyramid level over that of the next finer one
    levels: int = within(1, 200, default=100)  # at most
    smallest: int = within(4, 10000, default=10)  # pixels on a level's short side, at least
    sigma: float = within(0, 1.5, default=0.0)  # of the blur that frames get first
    warps: int = within(1, 100, default=3)  # on each level
    median: bool = True  # 5x5, after each warp
    flatten: float = within(0, 1, default=0.0)  # the share of its own blur that a level loses, against changing light
    lambda_: float = within(0.0001, 100, default=0.25)
    theta: float = within(0.001, 10, default=0.3)
    tau: float = within(0.001, 0.25, default=0.25)
    blocks: int = within(1, 1000, default=1)  # in a warp, at most
    rounds: int = within(1, 1000, default=4)  # in a block, at most
    iterations: int = within(1, 20, default=5)  # in a round, which a GPU does within one tile and its rim
    epsilon: float = within(1e-05, 10, default=0.01)  # a warp ends once a round's last step is less (RMS)
    # OpenCV's ways: no blur in the pyramid, 3-tap derivatives, black outside the frame, the median before each block.
    opencv: bool = False

    def __post_init__(self) -> None:
        check(self)

    def constants(self, pixels: int) -> tuple[float, float, float, float]:
        """As the kernels take them: reach, theta, step, and the limit on a frame's summed squared change."""
        return self.lambda_ * self.theta, self.theta, self.tau / self.theta, self.epsilon**2 * pixels


@dataclass(frozen=True)
class Brox:
    """Minimises Psi(I1(x + w) - I0(x)) + gamma Psi(grad I1(x + w) - grad I0(x)) + alpha Psi(grad u, grad v)."""

    scale: float = within(0.5, 0.95, default=0.8)
    levels: int = within(1, 200, default=100)
    smallest: int = within(4, 10000, default=10)
    sigma: float = within(0, 1.5, default=0.7)
    warps: int = within(1, 100, default=1)
    median: bool = True  # 5x5, after each warp
    alpha: float = within(0.01, 10000, default=14.0)
    gamma: float = within(0, 1000, default=7.0)
    noise: float = within(0.001, 100, default=0.1)  # Psi(s) = sqrt(|s|^2 + noise^2) for the data
    epsilon: float = within(1e-05, 10, default=0.02)  # and sqrt(|s|^2 + epsilon^2) for smoothness
    updates: int = within(1, 1000, default=5)  # of the robust weights, in a warp
    sweeps: int = within(1, 10, default=5)  # of red-black over-relaxation, after each update
    omega: float = within(0.1, 1.99, default=1.9)

    def __post_init__(self) -> None:
        check(self)


@dataclass(frozen=True)
class Guided(Brox):
    """Brox's flow, with a median after each warp in which neighbours count more if they look alike and stay in view."""

    scale: float = within(0.5, 0.95, default=0.7)
    smallest: int = within(4, 10000, default=7)
    sigma: float = within(0, 1.5, default=0.8)
    alpha: float = within(0.01, 10000, default=56.0)
    gamma: float = within(0, 1000, default=80.0)
    noise: float = within(0.001, 100, default=0.2)
    epsilon: float = within(1e-05, 10, default=0.005)
    updates: int = within(1, 1000, default=4)
    resolution: float = within(0.25, 1, default=1.0)  # the size of the finest level over that of the frames
    curvature: float = within(0.01, 10000, default=5.0)  # of brightness, beyond which an edge gains no more weight
    # Each of these halves a neighbour's weight in the median.
    contrast: float = within(0.01, 10000, default=7.0)  # between its brightness and the pixel's
    mismatch: float = within(0.01, 10000, default=3.0)  # between its brightness in the two frames
    squeeze: float = within(0.01, 10000, default=1.0)  # the flow's convergence there


Settings = TVL1 | Brox

METHODS: dict[str, Settings] = {
    "accurate": Guided(),
    "fast": Guided(resolution=0.5, scale=0.6, sigma=1.5, alpha=34.0, gamma=120.0, updates=2, curvature=1.2),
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


def method_with(names: Iterable[str]) -> str:
    """The default method, unless these name a setting that only TV-L1 has."""
    own = {name.rstrip("_") for name in vars(TVL1()).keys() - vars(Guided()).keys()}
    return "tvl1" if own & {name.rstrip("_") for name in names} else DEFAULT_METHOD
