import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("stair", "stair_core", "flow", "lrcn", "two_stream", "resnet3d")


def test_the_wheel_has_every_file_and_a_chainer_that_works(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    ours = {path.relative_to(source) for package in PACKAGES for path in (source / package).rglob("*.*")}
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", site, source],
        check=True,
    )

    assert not {path for path in ours if not (site / path).exists()}
    assert all((site / name / "LICENSE").exists() for name in ("chainer", "chainermn", "chainerx"))
    program = """
import chainer, chainer.gradient_check, chainermn, numpy
chainer.gradient_check.check_backward(chainer.functions.tanh, numpy.ones(3), numpy.ones(3))
import chainer.exporters.caffe, chainer.links.caffe
net, x = chainer.links.Linear(3, 2), chainer.Variable(numpy.ones((1, 3), "f"))
chainer.exporters.caffe.export(net, [x], ".")
loaded = chainer.links.caffe.CaffeFunction("chainer_model.caffemodel")
numpy.testing.assert_allclose(loaded({"data": x}, loaded.layers[-1][2])[0].array, net(x).array, rtol=1e-5)
print(chainer.__version__, chainer.__file__)"""
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=tmp_path, text=True)
    assert printed.split() == ["7.8.1", str(site / "chainer" / "__init__.py")]


@pytest.mark.parametrize(("package", "own"), [("stair", "flow.py"), ("two_stream", "flow/__init__.py")])
def test_a_users_module_that_hides_flow_is_named(tmp_path, package, own):
    (tmp_path / own).parent.mkdir(exist_ok=True)
    (tmp_path / own).touch()
    done = subprocess.run([sys.executable, "-c", f"import {package}"], cwd=tmp_path, capture_output=True, text=True)
    assert f"{tmp_path / own} hides the package flow" in done.stderr


def test_help_imports_no_heavy_library():
    program = """
import sys, stair.cli
stair.cli.stair(["--help"], standalone_mode=False)
print(sorted({"numpy", "chainer", "cv2", "av", "numba", "matplotlib"} & set(sys.modules)))"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "finetune" in printed and printed.endswith("[]\n")
