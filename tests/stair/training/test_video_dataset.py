import chainer
import chainer.functions as F
import numpy as np
import pytest

import stair
from stair_core.errors import UsageError
from stair_core.runs.folder import Run


@pytest.mark.parametrize("kind", ["resnet3d", "lrcn", "spatial", "temporal"])
def test_its_validation_views_give_the_runs_own_loss(kind, data, runs):
    model = stair.load(runs / kind)
    val = stair.VideoDataset(data, model.classifier.recipe, "val")
    clips, labels = chainer.dataset.concat_examples(val[:])
    assert (clips.dtype, labels.dtype, val.classes) == (np.float32, np.int32, model.classes)
    with chainer.using_config("train", False):
        loss = F.softmax_cross_entropy(model.link(clips), labels).item()
    assert loss == pytest.approx(Run(runs / kind).log()[-1]["validation/main/loss"], rel=1e-4)


def test_training_views_are_new_each_time_and_follow_numpys_seed(data):
    train = stair.VideoDataset(str(data), "lrcn-small", "train")
    assert [label for _, label in train] == [0] * 5 + [1] * 5 + [2] * 5
    np.random.seed(0)
    first, second = train[0][0], train[0][0]
    np.random.seed(0)
    assert first.shape == (3, 4, 64, 64)
    assert (train[0][0] == first).all() and (second != first).any()


def test_a_wrong_part_or_folder_is_refused(data):
    with pytest.raises(UsageError, match='"train" or "val"'):
        stair.VideoDataset(data, "lrcn-small", "test")
    with pytest.raises(UsageError, match="is not a folder"):
        stair.VideoDataset(data / "nowhere", "lrcn-small")
