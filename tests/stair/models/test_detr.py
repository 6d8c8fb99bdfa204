"""DETR against `transformers`."""

import chainer
import numpy as np
import pytest

from stair.models import detr
from stair_core.streams import FrameSpec
from stair_core.video import read_frames
from tests.support.videos import quadrants


def test_people_are_those_of_the_reference(downloads, real_data):
    transformers = pytest.importorskip("transformers")
    from tests.support import references

    videos = ("BandMarching/v_BandMarching_g01_c01.mp4", "Archery/v_Archery_g01_c01.mp4")
    frames = [next(read_frames(real_data / "ucf9/val" / name, FrameSpec(None)))[:, :300] for name in videos]
    processor = transformers.DetrImageProcessorPil(do_resize=False)
    expected = references.detr_model().requires_grad_(False)(**processor(frames, return_tensors="pt"))
    ours = detr.DETR.pretrained()
    with chainer.no_backprop_mode():
        logits, boxes = ours(detr.prepare(frames, 240, ours.device))
    np.testing.assert_allclose(logits.array, expected.logits, atol=0.02)  # they reach 20
    np.testing.assert_allclose(boxes.array, expected.pred_boxes, atol=2e-3)
    detections = processor.post_process_object_detection(expected, 0.9)
    for people, theirs in zip(ours.people(frames, 0.9, side=240), detections, strict=True):
        order = [i for i in theirs["scores"].argsort(descending=True).tolist() if theirs["labels"][i] == 1]
        assert order
        np.testing.assert_allclose(people.scores, theirs["scores"][order], atol=1e-3)
        np.testing.assert_allclose(people.boxes, theirs["boxes"][order].clip(0, 1), atol=2e-3)


@pytest.mark.gpu
def test_a_gpu_gives_the_answers_of_the_cpu(downloads):
    model = detr.DETR.pretrained()
    del model.encoder[1:], model.decoder[2:]  # the others are alike
    frames = [quadrants(), quadrants()[::-1]]
    expected = model.people(frames, 0, side=32)
    for people, on_cpu in zip(model.to_device("@cupy:0").people(frames, 0, side=32), expected, strict=True):
        np.testing.assert_allclose(people.scores, on_cpu.scores, rtol=0.05, atol=1e-4)
        np.testing.assert_allclose(np.sort(people.boxes, axis=0), np.sort(on_cpu.boxes, axis=0), atol=5e-3)
