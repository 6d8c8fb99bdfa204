"""The paper's recipes at their full size, on simulated cards that only count memory."""

import gc

import pytest

pytest.importorskip("cupy")

from stair_core.nn.gpu import pools
from stair_core.training.memory import views_that_fit
from tests.support.simulated import GTX_1080_TI, H100, call, needs_simulator
from tests.support.steps import CLASSES, PAPER, one_of, take_steps


def fits(*arguments):
    try:
        take_steps(*arguments)
    except MemoryError:
        return False
    finally:
        gc.collect()
        pools.release()
    return True


def cut_or_too_large(ranks):
    faults = {}
    for name, recipe in PAPER.items():
        share, views = recipe.batch_size // ranks, views_that_fit(recipe, CLASSES, one_of(ranks))
        if views < share or not fits(recipe, share, ranks):
            faults[name] = views
    return faults


@needs_simulator
@pytest.mark.parametrize(("card", "ranks"), [(GTX_1080_TI, 8), (H100, 1)], ids=["eight 1080 Tis", "one H100"])
def test_each_recipe_takes_its_steps_at_the_papers_batch(card, ranks):
    assert call(cut_or_too_large, ranks, FAKEGPU="null", **card) == {}


def at_the_limit(name, settings):
    recipe = PAPER[name].changed(settings)
    views = views_that_fit(recipe, CLASSES, one_of(1))
    return views < recipe.batch_size, fits(recipe, views, 1, 2), fits(recipe, 2 * views, 1, 2)


@needs_simulator
@pytest.mark.parametrize(
    ("name", "settings", "card"),
    [
        ("resnet3d-60", {}, GTX_1080_TI),
        ("resnet3d-30", {"depth": 50, "precision": "fp16"}, H100 | {"FAKEGPU_GB": 8}),
        ("lrcn", {"layers": "stock"}, GTX_1080_TI),
    ],
)
def test_a_batch_that_is_too_large_is_cut_to_over_half_of_the_most_that_fits(name, settings, card):
    assert call(at_the_limit, name, settings, FAKEGPU="null", **card) == [True, True, False]
