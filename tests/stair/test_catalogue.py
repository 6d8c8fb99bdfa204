import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stair.catalogue import RECIPES, recipe_named
from stair_core import nn
from stair_core.errors import UsageError
from stair_core.training.schedule import learning_rate


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("spatial", {1: 1e-3, 140: 1e-3, 141: 1e-4, 190: 1e-4, 191: 1e-5}),
        ("temporal", {1: 1e-3, 330: 1e-3, 331: 1e-4}),
    ],
)
def test_the_streams_drop_their_rate_where_the_paper_does(name, rates):
    assert RECIPES[name].batch_size == 32
    assert {epoch: learning_rate(RECIPES[name], [1.0] * (epoch - 1)) for epoch in rates} == pytest.approx(rates)


def test_a_warm_up_rises_evenly_to_the_rate():
    recipe = RECIPES["temporal"].changed({"warmup": 3, "lr": 0.4})
    assert [learning_rate(recipe, [1.0] * done) for done in range(5)] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.4])


@given(st.lists(st.floats(0.5, 1.5), max_size=40), st.integers(0, 4))
def test_the_plateau_rule_is_pytorchs(losses, patience):
    recipe = RECIPES["resnet3d"].changed({"patience": patience})
    optimizer = torch.optim.SGD([torch.zeros(1)], recipe.lr)
    plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=patience, eps=0)
    for epoch, loss in enumerate(losses, 1):
        plateau.step(loss)
        assert learning_rate(recipe, losses[:epoch]) == pytest.approx(optimizer.param_groups[0]["lr"], rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("name", "settings", "count"),
    [
        ("spatial", {}, 90_625_764),
        ("temporal", {}, 90_705_732),
        ("resnet3d", {}, 63_564_836),
        ("resnet3d", {"shortcut": "A"}, 63_391_012),
    ],
)
def test_the_recipes_build_the_papers_networks(name, settings, count):
    with nn.skip_init():
        assert RECIPES[name].changed(settings).build(100).count_params() == count


@pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
def test_a_recipe_survives_json(recipe):
    stored = json.loads(json.dumps(recipe.fields()))
    assert type(recipe).from_fields(stored) == recipe
    assert not list(recipe.differences(stored))


def test_settings_are_read_as_their_fields_types():
    texts = {
        "epochs": "7",
        "lr": "1e-2",
        "lr_drops": "3,5",
        "patience": "none",
        "shortcut": "a",
        "train_trunk": "False",
    }
    recipe = RECIPES["resnet3d"].changed(texts | {"depth": "18"})
    values = [getattr(recipe, name) for name in (*texts, "depth")]
    assert values == [7, 0.01, (3, 5), None, "A", False, 18]
    assert RECIPES["spatial"].changed({"lr_drops": ""}).lr_drops == ()
    assert RECIPES["spatial"].changed({"lr_drops": "none"}).lr_drops == ()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"epoch": "3"}, "Did you mean epochs.*batch_size"),
        ({"epochs": "0"}, "whole number from 1"),
        ({"epochs": "2.5"}, "whole number"),
        ({"lr": "nan"}, "a number from"),
        ({"layers": "quick"}, "one of fast, stock"),
        ({"mean": "1,2"}, "3 numbers"),
        ({"frames": "4"}, "one frame"),
    ],
)
def test_a_bad_setting_says_what_is_valid(setting, message):
    with pytest.raises(UsageError, match=message):
        RECIPES["spatial"].changed(setting)


@given(st.sampled_from(sorted(RECIPES["lrcn"].fields())), st.text(max_size=8) | st.floats().map(str))
def test_any_text_gives_a_usage_error_or_finite_numbers(name, text):
    try:
        value = getattr(RECIPES["lrcn"].changed({name: text}), name)
    except UsageError as error:
        assert name in str(error)
    else:
        assert value is None or isinstance(value, str) or np.isfinite(value).all()


def test_only_a_small_recipe_on_few_videos_is_stretched():
    small = RECIPES["lrcn-small"].changed({"epochs": 10, "lr_drops": "8", "batch_size": 4, "min_steps": 100})
    assert (small.stretched(7).epochs, small.stretched(7).lr_drops) == (50, (40,))
    assert small.stretched(40) == small
    assert RECIPES["temporal"].stretched(7) == RECIPES["temporal"]


def test_an_unknown_recipe_lists_the_known_ones():
    with pytest.raises(UsageError, match=r"lrcn.*resnet3d-small"):
        recipe_named("c3d")
