"""The appearance network: SigLIP's frozen features under a linear probe that holds back on unfamiliar pictures."""

from pathlib import Path

import chainer
import chainer.functions as F
import numpy as np
from chainer import Variable

from stair.models import siglip
from stair.models.probe_fit import LANDMARKS, LEAST_TRUST, ProbeFit
from stair_core import nn
from stair_core.models.state import state_of
from stair_core.runs.archive import prefixed
from stair_core.weights import Pretrained, locate

FLOOR = 1e-6  # under each probability


class Probe(nn.Model):
    """Pictures (N, 3, size, size) between -1 and 1 to log probabilities."""

    def __init__(self, n_classes: int, size: int) -> None:
        super().__init__(shape=(3, size, size))
        with self.init_scope():
            self.tower = siglip.ImageTower()
            self.fc = nn.Linear(siglip.WIDTH, n_classes)
            self.doubt = Doubt(n_classes)
        nn.freeze(self.tower)

    def activations(self, h: Variable) -> nn.Activations:
        yield "tower", (h := self.tower(h))
        yield "doubt", self.doubt(self.fc(h), h)

    def take(self, fit: ProbeFit) -> None:
        doubt = self.doubt
        parameters = self.fc.W, self.fc.b, doubt.confusion, doubt.landmarks, doubt.reach
        for parameter, values in zip(parameters, fit, strict=False):
            parameter.array = self.device.send(np.asarray(values, np.float32).reshape(parameter.shape))


class Doubt(chainer.Link):
    """Evens out the probe's answer where the training videos give no reason to believe it."""

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        with self.init_scope():
            self.confusion = chainer.Parameter(np.eye(n_classes, dtype=np.float32))
            self.landmarks = chainer.Parameter(0, (LANDMARKS, siglip.WIDTH))
            self.reach = chainer.Parameter(1, (1, 1))

    def forward(self, logits: Variable, features: Variable) -> Variable:
        distance = 1 - F.max(F.matmul(features, self.landmarks, transb=True), axis=1, keepdims=True)
        # Full trust within the reach, and none from half as far again.
        trust = F.clip(3 - 2 * distance / F.broadcast_to(self.reach, distance.shape), LEAST_TRUST, 1.0)
        return F.log(F.matmul(F.softmax(logits * F.broadcast_to(trust, logits.shape)), self.confusion) + FLOOR)


def load_weights(name_or_path: str) -> Pretrained:
    """SigLIP by its name on the hub, or from its model.safetensors."""
    path = locate(name_or_path, {siglip.WEIGHTS.repository: siglip.WEIGHTS})
    arrays = prefixed("tower", state_of(siglip.ImageTower.pretrained(Path(path).parent)))
    return Pretrained(arrays, {}, name_or_path, taken_for="SigLIP's image network")
