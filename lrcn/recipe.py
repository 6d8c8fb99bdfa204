"""LRCN's recipes. "Donahue" is the Caffe code of Donahue et al."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from stair_core.models.recipe import RgbRecipe
from stair_core.settings import within

if TYPE_CHECKING:
    from stair_core.weights import Pretrained


@dataclass(frozen=True, kw_only=True)
class LrcnRecipe(RgbRecipe):
    kind: ClassVar[str] = "lrcn"
    paper_title: ClassVar[str | None] = "LRCN"
    activation_bytes: ClassVar[int] = 80
    architecture: ClassVar[tuple[str, ...]] = ("variant", "width", "hidden", "size", "mean", "std")
    new_layers: ClassVar[tuple[str, ...]] = ("lstm", "fc")

    variant: Literal["bvlc", "torchvision"]
    width: float = within(0.01, 4)  # as a share of AlexNet's
    hidden: int = within(1, 2048)
    dropout: tuple[float, float] = within(0, 0.99)  # after fc6, and after the LSTM

    def build(self, n_classes: int) -> Any:
        from lrcn.model import LRCN

        return LRCN(n_classes, self.size, self.variant, self.width, self.hidden, self.dropout)

    def load_weights(self, name_or_path: str) -> "Pretrained":
        from lrcn.weights import load

        return load(name_or_path)


# fmt: off
LRCN = LrcnRecipe(
    name="lrcn",
    pretrained="bvlc-alexnet",   # paper: AlexNet, trained on ImageNet
    variant="bvlc",
    width=1.0,
    hidden=256,                  # paper
    frames=30,                   # paper
    size=224,                    # paper
    lr=1e-3,                     # Donahue
    momentum=0.9,                # Donahue
    weight_decay=5e-3,           # Donahue
    clip_norm=5.0,               # Donahue
    dropout=(0.9, 0.5),          # Donahue
    batch_size=32,               # ours
    epochs=60,                   # ours
    lr_drops=(30, 50),           # ours
)
# fmt: on

# Ours, for a CPU.
LRCN_SMALL = replace(
    LRCN,
    name="lrcn-small",
    pretrained=None,
    width=0.125,
    hidden=64,
    short_side=64,
    size=64,
    frames=20,
    frame_step=5,
    dropout=(0.0, 0.0),
    weight_decay=5e-4,
    clip_norm=2.0,
    batch_size=16,
    lr=0.02,
    epochs=30,
    min_steps=600,
    lr_drops=(24,),
)
