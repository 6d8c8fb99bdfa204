import pickle
import subprocess
import sys

import stair


def test_a_worker_needs_no_chainer(runs):
    samplers = [stair.load(runs / name).classifier.sampling for name in ("resnet3d", "lrcn", "spatial", "temporal")]
    code = "import pickle, sys; print(len(pickle.load(sys.stdin.buffer)), 'chainer' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(samplers)).split() == [
        b"4",
        b"False",
    ]
