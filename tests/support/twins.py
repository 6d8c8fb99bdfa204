"""PyTorch twins of the networks: the reference for the tests, and the peer in the benchmarks.

They share no code with ours. Children have the names that torchvision, timm and Hara's 3D ResNets use, so a twin's
state dict is laid out like the published files. Inputs are channels-first.
"""

import functools
import math

import torch
import torch.nn.functional as F
from torch import nn

CONV = {2: nn.Conv2d, 3: nn.Conv3d}
NORM = {2: nn.BatchNorm2d, 3: nn.BatchNorm3d}
POOL = {2: nn.MaxPool2d, 3: nn.MaxPool3d}


class ZeroShortcut(nn.Module):
    def __init__(self, extra, stride):
        super().__init__()
        self.extra, self.stride = extra, stride

    def forward(self, x):
        return F.pad(F.avg_pool3d(x, kernel_size=1, stride=self.stride), (0, 0, 0, 0, 0, 0, 0, self.extra))


class BasicBlock(nn.Module):
    def __init__(self, ndim, inplanes, planes, stride, downsample):
        super().__init__()
        self.conv1 = CONV[ndim](inplanes, planes, 3, stride, 1, bias=False)
        self.bn1 = NORM[ndim](planes)
        self.conv2 = CONV[ndim](planes, planes, 3, 1, 1, bias=False)
        self.bn2 = NORM[ndim](planes)
        self.downsample = downsample

    def forward(self, x):
        out = self.bn1(self.conv1(x)).relu_()
        out = self.bn2(self.conv2(out))
        out += self.downsample(x)
        return out.relu_()


class Bottleneck(nn.Module):
    def __init__(self, ndim, inplanes, planes, stride, downsample, expansion=4, groups=1):
        super().__init__()
        self.conv1 = CONV[ndim](inplanes, planes, 1, bias=False)
        self.bn1 = NORM[ndim](planes)
        self.conv2 = CONV[ndim](planes, planes, 3, stride, 1, groups=groups, bias=False)
        self.bn2 = NORM[ndim](planes)
        self.conv3 = CONV[ndim](planes, expansion * planes, 1, bias=False)
        self.bn3 = NORM[ndim](expansion * planes)
        self.downsample = downsample

    def forward(self, x):
        out = self.bn1(self.conv1(x)).relu_()
        out = self.bn2(self.conv2(out)).relu_()
        out = self.bn3(self.conv3(out))
        out += self.downsample(x)
        return out.relu_()


class ResNet(nn.Module):
    """Hara's network on (N, 3, T, H, W); with ndim=2, He's on (N, 3, H, W)."""

    def __init__(self, n_classes, depth=34, shortcut="B", width=64, ndim=3, block=None):
        super().__init__()
        k = 2 if block else 1  # Hara's wider networks count twice the planes, and expand them by 2
        block, expansion = (block, 2) if block else (BasicBlock, 1) if depth in (10, 18, 34) else (Bottleneck, 4)
        counts = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}.get(depth, (1, 1, 1, 1))
        self.conv1 = CONV[ndim](3, width, 7, (1, 2, 2)[-ndim:], 3, bias=False)
        self.bn1 = NORM[ndim](width)
        self.maxpool = POOL[ndim](3, 2, 1)
        inplanes = width
        for stage, count in enumerate(counts):
            planes, blocks = k * width << stage, []
            outplanes = planes * expansion
            for stride in [2 if stage else 1] + [1] * (count - 1):
                if stride == 1 and inplanes == outplanes:
                    downsample = nn.Identity()
                elif shortcut == "A":
                    downsample = ZeroShortcut(outplanes - inplanes, stride)
                else:
                    projection = CONV[ndim](inplanes, outplanes, 1, stride, bias=False)
                    downsample = nn.Sequential(projection, NORM[ndim](outplanes))
                blocks.append(block(ndim, inplanes, planes, stride, downsample))
                inplanes = outplanes
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
        self.fc = nn.Linear(inplanes, n_classes)

    def forward(self, x):
        x = self.maxpool(self.bn1(self.conv1(x)).relu_())
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean(dim=tuple(range(2, x.ndim))))


def ResNeXt(n_classes, depth=101, shortcut="B", width=64, cardinality=32):
    block = functools.partial(Bottleneck, expansion=2, groups=cardinality)
    return ResNet(n_classes, depth, shortcut, width, block=block)


def WideResNet(n_classes, depth=50, shortcut="B", width=64):
    return ResNet(n_classes, depth, shortcut, width, block=functools.partial(Bottleneck, expansion=2))


class CNNM(nn.Module):
    """CNN-M-2048 on (N, 3 or 20, 224, 224)."""

    def __init__(self, n_classes, in_channels, dropout=0.5):
        super().__init__()
        norm = nn.LocalResponseNorm(5, alpha=5e-4, beta=0.75, k=2)  # PyTorch divides alpha by the window
        self.features = nn.Sequential(
            nn.Conv2d(in_channels, 96, 7, stride=2),
            nn.ReLU(inplace=True),
            norm,
            nn.MaxPool2d(3, 2, ceil_mode=True),
            nn.Conv2d(96, 256, 5, stride=2, padding=1),
            nn.ReLU(inplace=True),
            norm if in_channels == 3 else nn.Identity(),
            nn.MaxPool2d(3, 2, ceil_mode=True),
            nn.Conv2d(256, 512, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(512, 512, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.Conv2d(512, 512, 3, padding=1),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(3, 2, ceil_mode=True),
        )
        self.classifier = nn.Sequential(
            nn.Linear(512 * 6 * 6, 4096),
            nn.ReLU(inplace=True),
            nn.Dropout(dropout),
            nn.Linear(4096, 2048),
            nn.ReLU(inplace=True),
            nn.Dropout(dropout),
        )
        self.fc = nn.Linear(2048, n_classes)

    def forward(self, x):
        return self.fc(self.classifier(self.features(x).flatten(1)))


def bvlc_features():
    return nn.Sequential(
        nn.Conv2d(3, 96, 11, stride=4),
        nn.ReLU(inplace=True),
        nn.LocalResponseNorm(5, alpha=1e-4, beta=0.75, k=1),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.Conv2d(96, 256, 5, padding=2, groups=2),
        nn.ReLU(inplace=True),
        nn.LocalResponseNorm(5, alpha=1e-4, beta=0.75, k=1),
        nn.MaxPool2d(3, 2, ceil_mode=True),
        nn.Conv2d(256, 384, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(384, 384, 3, padding=1, groups=2),
        nn.ReLU(inplace=True),
        nn.Conv2d(384, 256, 3, padding=1, groups=2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, ceil_mode=True),
    )


def torchvision_features():
    return nn.Sequential(
        nn.Conv2d(3, 64, 11, stride=4, padding=2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2),
        nn.Conv2d(64, 192, 5, padding=2),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2),
        nn.Conv2d(192, 384, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(384, 256, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.Conv2d(256, 256, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2),
    )


class LRCN(nn.Module):
    """AlexNet up to fc6 and one LSTM, on (N, T, 3, 224, 224)."""

    def __init__(self, n_classes, variant="bvlc", dropout=(0.9, 0.5)):
        super().__init__()
        self.features = {"bvlc": bvlc_features, "torchvision": torchvision_features}[variant]()
        self.fc6 = nn.Sequential(nn.Linear(256 * 6 * 6, 4096), nn.ReLU(inplace=True), nn.Dropout(dropout[0]))
        self.lstm = nn.LSTM(4096, 256, batch_first=True)
        self.lstm.bias_hh_l0.requires_grad_(False).zero_()  # Chainer's LSTM has one bias
        self.drop = nn.Dropout(dropout[1])
        self.fc = nn.Linear(256, n_classes)

    def forward(self, x):
        fc6 = self.fc6(self.features(x.flatten(0, 1)).flatten(1))
        states, _ = self.lstm(fc6.unflatten(0, x.shape[:2]))
        return self.fc(self.drop(states[:, -1]))


def counterparts(twin):
    """The twin's parameters and running statistics, under the names that `save_npz` gives ours."""
    if isinstance(twin, ResNet):
        layers = {"conv1/conv": twin.conv1, "conv1/bn": twin.bn1}
        for path, block in twin.named_modules():
            if isinstance(block, BasicBlock | Bottleneck):
                path = path.replace(".", "/")
                for i in (1, 2, 3)[: 2 + isinstance(block, Bottleneck)]:
                    layers[f"{path}/conv{i}/conv"] = getattr(block, f"conv{i}")
                    layers[f"{path}/conv{i}/bn"] = getattr(block, f"bn{i}")
                if isinstance(block.downsample, nn.Sequential):
                    layers[f"{path}/shortcut/conv"], layers[f"{path}/shortcut/bn"] = block.downsample
    else:
        prefix = "cnn/" if isinstance(twin, LRCN) else ""
        convolutions = [layer for layer in twin.features if isinstance(layer, nn.Conv2d)]
        layers = {f"{prefix}conv{i}": layer for i, layer in enumerate(convolutions, 1)}
        if isinstance(twin, LRCN):
            layers |= {"cnn/fc6": twin.fc6[0], "lstm": twin.lstm}
        else:
            layers |= {"fc6": twin.classifier[0], "fc7": twin.classifier[3]}
    tensors = {}
    for path, layer in (layers | {"fc": twin.fc}).items():
        if isinstance(layer, nn.LSTM):
            names = {"upward/W": "weight_ih_l0", "upward/b": "bias_ih_l0", "lateral/W": "weight_hh_l0"}
        elif hasattr(layer, "running_mean"):
            names = {"gamma": "weight", "beta": "bias", "avg_mean": "running_mean", "avg_var": "running_var"}
        else:
            names = {"W": "weight"} | ({} if layer.bias is None else {"b": "bias"})
        tensors |= {f"{path}/{ours}": getattr(layer, theirs) for ours, theirs in names.items()}
    return tensors


def in_torch_order(name, array):
    """Chainer interleaves an LSTM's gates as a, i, f, o; PyTorch stacks them as i, f, a, o."""
    if not name.startswith("lstm/"):
        return array
    gates = array.reshape(len(array) // 4, 4, math.prod(array.shape[1:])).transpose(1, 0, 2)
    return gates[[1, 2, 0, 3]].reshape(array.shape)


def copy_weights(arrays, twin):
    """Fill the twin from our arrays by name. Neither side may have one left over, except BN's step counter."""
    tensors = counterparts(twin)
    assert set(tensors) == {name for name in arrays if not name.endswith("/N")}
    with torch.no_grad():
        for name, tensor in tensors.items():
            assert tensor.shape == arrays[name].shape, name
            tensor.copy_(torch.from_numpy(in_torch_order(name, arrays[name])))


def channels_first(twin, x):
    """Our channels-last input as a view in the twin's axis order."""
    return torch.as_tensor(x).movedim(-1, 2 if isinstance(twin, LRCN) else 1)
