"""`stair predict` for a 3D ResNet-34, as one writes it with PyTorch and OpenCV. Arguments: WEIGHTS.pt VIDEO."""

import json
import sys

import cv2
import numpy as np
import torch

from tests.support.twins import ResNet


def main(argv: list[str] | None = None) -> None:
    weights, video = argv or sys.argv[1:]
    saved = torch.load(weights, mmap=True, weights_only=True)
    with torch.device("meta"):
        model = ResNet(len(saved["state"]["fc.bias"]))
    model.load_state_dict(saved["state"], assign=True)
    capture, frames, size, length = cv2.VideoCapture(video), [], saved["size"], saved["frames"]
    while (frame := capture.read()[1]) is not None:
        side = min(frame.shape[:2])
        top, left = (frame.shape[0] - side) // 2, (frame.shape[1] - side) // 2
        square = frame[top : top + side, left : left + side]
        frames.append(cv2.resize(square, (size, size)))
    clips = np.stack(frames[: len(frames) // length * length])[..., ::-1].reshape(-1, length, size, size, 3)
    x = (torch.from_numpy(clips.copy()) - torch.tensor(saved["mean"])) / torch.tensor(saved["std"])
    with torch.inference_mode():
        best = model.eval()(x.movedim(-1, 1)).softmax(1).mean(0).max(0)
    print(json.dumps({"top": [{"label": str(int(best.indices)), "probability": float(best.values)}]}))


if __name__ == "__main__":
    main()
