"""The temporal net as one would have written it for Chainer 3.5.0. `chainer_v3.py` runs this in an old Python."""

import sys

import chainer
import chainer.functions as F
import chainer.links as L
import numpy as np


class Temporal(chainer.Chain):
    def __init__(self):
        super().__init__()
        with self.init_scope():
            self.conv1 = L.Convolution2D(20, 96, 7, stride=2)
            self.conv2 = L.Convolution2D(96, 256, 5, stride=2, pad=1)
            self.conv3 = L.Convolution2D(256, 512, 3, pad=1)
            self.conv4 = L.Convolution2D(512, 512, 3, pad=1)
            self.conv5 = L.Convolution2D(512, 512, 3, pad=1)
            self.fc6 = L.Linear(512 * 6 * 6, 4096)
            self.fc7 = L.Linear(4096, 2048)
            self.fc = L.Linear(2048, 100)

    def __call__(self, x, mask6, mask7):
        h = F.max_pooling_2d(F.local_response_normalization(F.relu(self.conv1(x))), 3, stride=2)
        h = F.max_pooling_2d(F.relu(self.conv2(h)), 3, stride=2)
        h = F.relu(self.conv4(F.relu(self.conv3(h))))
        h = F.max_pooling_2d(F.relu(self.conv5(h)), 3, stride=2)
        h = F.relu(self.fc6(h)) * mask6
        return self.fc(F.relu(self.fc7(h)) * mask7)


def main(folder, steps):
    model = Temporal()
    for param in model.params():
        param.data = param.data.astype(np.float64)
    chainer.serializers.load_npz(folder + "/start.npz", model)
    optimizer = chainer.optimizers.MomentumSGD(lr=0.001, momentum=0.9)
    optimizer.setup(model)
    optimizer.add_hook(chainer.optimizer.WeightDecay(5e-4))
    losses = []
    for step in range(steps):
        batch = np.load(f"{folder}/batch{step}.npz")
        model.cleargrads()
        loss = F.softmax_cross_entropy(model(batch["x"], batch["mask6"], batch["mask7"]), batch["labels"])
        loss.backward()
        optimizer.update()
        losses.append(float(loss.data))
    chainer.serializers.save_npz(folder + "/end.npz", model, compression=False)
    np.savez(folder + "/result.npz", losses=losses, version=chainer.__version__)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
