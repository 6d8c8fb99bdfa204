"""The manual's own model, made of stock links, through every command."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stair as library
from stair.catalogue import recipe_named
from stair_core.errors import StairError, UsageError
from stair_core.runs.folder import Run
from tests.support.commands import Job, stair, training, weights

PAGE = (Path(__file__).parents[3] / "docs/library.md").read_text(encoding="utf-8")
MY_NET = re.search(r"```python\n(# my_net.py\n.*?)```", PAGE, re.DOTALL)[1]
SMALL = {"size": 16, "frames": 4}


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Saves a module, and gives the name of its recipe. The process forgets it afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = []

    def write(text=MY_NET, name="my_net"):
        (tmp_path / f"{name}.py").write_text(text)
        names.extend({name} - sys.modules.keys())
        return f"{tmp_path / name}.py:RECIPE"

    yield write
    for name in names:
        sys.modules.pop(name, None)


def test_the_manuals_examples_are_short():
    assert len(MY_NET.splitlines()) < 40
    assert len(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()) < 20


def test_it_resumes_exactly_and_is_scored_predicted_and_reported(write, data, tmp_path):
    recipe, whole, parts = write(), tmp_path / "runs/whole", tmp_path / "parts"
    stair(*training(recipe, data, whole, **SMALL))
    stair(*training(recipe, data, parts, epochs=1, **SMALL))
    stair(*training(recipe, data, parts, "--workers=1", **SMALL))
    np.testing.assert_equal(weights(parts), weights(whole))

    scores = Run(whole).scores()
    stair("evaluate", whole, "--recipe", recipe, "--out", tmp_path / "again")
    np.testing.assert_array_equal(Run(tmp_path / "again").scores().probabilities, scores.probabilities)
    video = data / scores.ids[0]
    np.testing.assert_allclose(library.load(whole, recipe=recipe).predict(video).probabilities, scores.probabilities[0])
    assert scores.classes[scores.probabilities[0].argmax()] in stair("predict", whole, video, "--recipe", recipe).out
    stair("report", tmp_path / "runs", "--out", tmp_path / "report")
    assert "my-net" in (tmp_path / "report/index.html").read_text(encoding="utf-8")

    stair(*training(recipe, data, tmp_path / "head", "--init", whole, train_trunk=False, **SMALL))
    changed = {name for name, array in weights(tmp_path / "head").items() if (array != weights(whole)[name]).any()}
    assert changed == {"weights/fc/W", "weights/fc/b"}


def test_ranks_find_the_file(write, data, tmp_path):
    pytest.importorskip("mpi4py")
    job = Job(training(write(), data, tmp_path / "run", "--ranks=2", "--workers=1", **SMALL), tmp_path / "log")
    assert job.end() == 0, job.output
    assert Run(tmp_path / "run").metrics().videos.scored == 6


def test_no_stored_file_imports_it(write, data, tmp_path):
    stair(*training(write(), data, tmp_path / "run", epochs=1, **SMALL))
    assert "my_net" not in json.dumps(json.loads((tmp_path / "run/recipe.json").read_text())).replace(str(tmp_path), "")
    with pytest.raises(StairError, match=r"kind 'MyRecipe'.*--recipe FILE.py:NAME"):
        library.load(tmp_path / "run")


def test_its_own_fields_are_settings(write):
    text = MY_NET.replace("class MyRecipe", "@dataclass(frozen=True, kw_only=True)\nclass MyRecipe")
    text = text.replace("    def build", "    width: int = 8\n    lr: float = 0.1\n    def build")
    recipe = recipe_named(write(f"from dataclasses import dataclass\n{text}")).changed({"width": "4"})
    assert (recipe.width, recipe.lr) == (4, 0.1)


def test_a_subclass_of_ours_does_not_pass_for_ours(write):
    text = "from resnet3d.recipe import *\nclass Mine(ResNetRecipe): pass\n"
    recipe = recipe_named(write(text + "RECIPE = Mine(**RESNET3D.fields() | {'name': 'Mine'})"))
    assert (recipe.kind, recipe.title, recipe.in_paper) == ("Mine", "Mine", False)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("RECIPE =", "OTHER =", "no recipe called RECIPE. It has: OTHER"),
        ('"my-net"', '"lrcn"', "the name 'lrcn', which is taken"),
        ("    def build", "    kind = 'lrcn'\n    def build", "the kind 'lrcn', which is taken"),
        ("    def build", "    lr = 0.1\n    def build", "lr has no effect in the body of MyRecipe"),
        ("epochs=5", "epochs=0", "epochs=0 is not valid"),
        ("L.Linear(None, n_classes)", "L.Linear(None, 7)", r"must give \(samples, classes\).*gives \(2, 7\)"),
    ],
)
def test_a_mistake_in_the_file_is_named(old, new, message, write, data, tmp_path):
    failed = stair(*training(write(MY_NET.replace(old, new)), data, tmp_path / "run"), status=2)
    assert re.search(message, failed.err)


@pytest.mark.parametrize("name", ["flow", "random", "my.net"])
def test_a_file_that_python_would_not_find_is_refused(name, write):
    with pytest.raises(UsageError, match="Rename the file"):
        recipe_named(write(name=name))


def test_a_missing_file_or_name_is_refused(tmp_path):
    for text, message in ((f"{tmp_path}/no.py:RECIPE", "does not exist"), ("my_net.py", "as in my_net.py:RECIPE")):
        with pytest.raises(UsageError, match=message):
            recipe_named(text)


def test_the_manuals_script_needs_no_main_guard(data, tmp_path):
    script = re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1].replace('"DATA"', repr(str(data)))
    (tmp_path / "script.py").write_text(script.replace('(5, "epoch")', '(1, "epoch")'))
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "result/log").read_text())[0]["main/loss"] == pytest.approx(np.log(3), abs=0.5)
