import shutil

import matplotlib
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from stair.cli import stair
from stair.figures.comparison import accuracies, confusion_matrix
from stair.figures.curves import figure6, figure7, overlay, rate_drops, smoothed
from stair.figures.style import render
from stair.results.reading import read_results
from stair_core.errors import StairError, UsageError
from tests.support.fabricate import AWKWARD_CLASSES, STAIR_CLASSES, make_paper, make_run, make_scores

# A missing glyph or a collapsed layout is only a warning to matplotlib.
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def column(run, key):
    return np.array([entry[key] for entry in run.log()])


def drops(axes):
    return [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == ":"]


def stars(figure):
    return [tuple(line.get_xydata()[0]) for axes in figure.axes for line in axes.lines if line.get_marker() == "*"]


def legend(figure):
    return [text.get_text() for text in figure.legends[0].texts]


def test_a_warm_up_is_not_a_drop():
    rates = (0.01, 0.05, 0.1, 0.1, 0.01, 0.01, 0.001)
    assert rate_drops([{"epoch": epoch, "lr": lr} for epoch, lr in enumerate(rates, 1)]) == [4, 6]


def test_figure6_has_each_streams_curves_drops_and_published_value(tmp_path):
    make_paper(tmp_path)
    data = read_results(tmp_path)[0]
    figure = figure6(data)
    spatial_loss, _, _, temporal_accuracy = figure.axes
    spatial, temporal = (data.of(model)[0].first.run for model in ("spatial", "temporal"))
    assert np.allclose(spatial_loss.lines[0].get_ydata(), column(spatial, "main/loss"))
    assert np.allclose(temporal_accuracy.lines[1].get_ydata(), 100 * column(temporal, "validation/main/accuracy"))
    assert (drops(spatial_loss), drops(temporal_accuracy)) == ([140, 190], [330])
    assert stars(figure) == [(250, 70.4), (400, 54.1)]


def test_figure7_is_the_mean_of_the_finished_30_frame_runs(tmp_path):
    runs = [make_run(tmp_path / str(seed), "resnet3d", 0.5 + seed / 10, seed=seed) for seed in range(2)]
    make_run(tmp_path / "running", "resnet3d", seed=2, finished=False)
    make_run(tmp_path / "short", "resnet3d", frames=16)
    loss, accuracy = figure7(read_results(tmp_path)[0]).axes
    assert np.allclose(loss.lines[0].get_ydata(), sum(column(run, "validation/main/loss") for run in runs) / 2)
    assert np.allclose(accuracy.lines[0].get_ydata(), 50 * sum(column(run, "validation/main/accuracy") for run in runs))


def test_figure7_sets_the_accuracy_per_clip_beside_the_published_one(tmp_path):
    make_run(tmp_path / "r", "resnet3d", 0.8)
    figure = figure7(read_results(tmp_path)[0])
    (ring,) = (line for line in figure.axes[1].lines if line.get_marker() == "o")
    assert ring.get_ydata() == pytest.approx([72]) and "final, per clip" in legend(figure)


@pytest.mark.parametrize("draw", [figure7, accuracies])
def test_a_published_value_is_drawn_only_beside_a_comparable_run(tmp_path, draw):
    make_run(tmp_path / "full/r", "resnet3d")
    make_run(tmp_path / "small/r", "resnet3d", small=True)
    (star,) = stars(draw(read_results(tmp_path / "full")[0]))
    assert 76.5 in star
    assert stars(draw(read_results(tmp_path / "small")[0])) == []


def test_confusion_rows_are_true_classes_and_names_stay_text(tmp_path):
    make_run(tmp_path / "r", "lrcn", scores=make_scores(AWKWARD_CLASSES, [0, 0, 1, 2], [0, 3, 1, 1]))
    before = dict(matplotlib.rcParams)
    figure = confusion_matrix(read_results(tmp_path)[0])
    render(figure, "png")
    axes = figure.axes[0]
    assert axes.images[0].get_array().tolist() == [[50, 0, 0, 50], [0, 100, 0, 0], [0, 100, 0, 0], [0, 0, 0, 0]]
    assert [(text.get_text(), text.get_parse_math()) for text in axes.get_yticklabels()] == [
        (name, False) for name in AWKWARD_CLASSES
    ]
    assert dict(matplotlib.rcParams) == before


def test_a_hundred_names_fit_the_figure_and_do_not_overlap(tmp_path):
    make_run(tmp_path / "r", "lrcn", classes=STAIR_CLASSES)
    figure = confusion_matrix(read_results(tmp_path)[0])
    figure.set_dpi(200)
    render(figure, "png")
    boxes = [text.get_window_extent() for text in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 100
    assert min(box.x0 for box in boxes) >= 0
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_overlay_tells_namesakes_apart_and_takes_runs_in_progress(tmp_path):
    make_run(tmp_path / "_料理 $a$/run", "lrcn", epochs=10, lr_drops=[6])
    make_run(tmp_path / "b/run", "lrcn", finished=False)
    make_run(tmp_path / "b/fused", "two-stream")
    make_run(tmp_path / "b/new", "lrcn", finished=False).log_path.unlink()
    figure = overlay([tmp_path / "_料理 $a$/run", tmp_path / "b"])
    render(figure, "png")
    assert legend(figure) == ["_料理 $a$/run", "b/new (no epoch yet)", "b/run", "learning rate drops"]
    assert [len(line.get_xdata()) for line in figure.axes[0].lines if line.get_linestyle() == "-"] == [10, 0, 3]


def test_seeds_share_a_mean_and_a_band_and_other_runs_do_not(tmp_path):
    brief = {"epochs": 10, "lr_drops": []}
    runs = [make_run(tmp_path / f"seed{seed}/a", "lrcn", 0.3 + seed / 5, seed=seed, **brief) for seed in range(3)]
    make_run(tmp_path / "x-lr", "lrcn", seed=3, lr=0.5, **brief)
    make_run(tmp_path / "x-split", "lrcn", seed=4, split=2, **brief)
    make_run(tmp_path / "x-data", "lrcn", seed=5, classes="xy", **brief)
    shutil.copytree(runs[0].folder, tmp_path / "x-copy")
    figure = overlay([tmp_path])
    assert legend(figure) == ["seed*/a (3 seeds)", "x-copy", "x-data", "x-lr", "x-split"]
    losses = np.array([column(run, "main/loss") for run in runs])
    assert np.allclose(figure.axes[0].lines[0].get_xydata(), list(enumerate(losses.mean(axis=0), 1)))
    (band,) = figure.axes[0].collections
    edges = {*enumerate(losses.min(axis=0), 1), *enumerate(losses.max(axis=0), 1)}
    assert set(map(tuple, band.get_paths()[0].vertices)) == edges
    assert len(legend(overlay([tmp_path], each=True))) == 7


def test_a_mean_ends_with_its_shortest_run_and_a_name_fits_no_other_run(tmp_path):
    brief = {"epochs": 10, "lr_drops": []}
    whole = make_run(tmp_path / "run1", "lrcn", **brief)
    make_run(tmp_path / "run2", "lrcn", seed=1, finished=False, **brief)
    make_run(tmp_path / "run3", "lrcn", lr=0.5, **brief)
    figure = overlay([tmp_path])
    assert legend(figure) == ["run1, run2 (2 seeds)", "run3"]
    mean, rest, _ = figure.axes[0].lines
    assert list(mean.get_xdata()) == [1, 2, 3]
    assert np.allclose(rest.get_xydata(), list(enumerate(column(whole, "main/loss"), 1))[2:])


@given(st.lists(st.floats(0, 100), min_size=1, max_size=30), st.floats(0, 0.999))
def test_smoothing_is_a_weighted_mean_of_the_epochs_so_far(values, weight):
    expected = [np.average(values[: n + 1], weights=weight ** np.arange(n, -1, -1)) for n in range(len(values))]
    assert smoothed(values, weight) == pytest.approx(expected, abs=1e-6)


def test_a_smoothed_plot_says_so(tmp_path):
    losses = column(make_run(tmp_path / "r", "lrcn", epochs=2), "main/loss")
    figure = overlay([tmp_path], smooth=0.5)
    assert np.allclose(figure.axes[0].lines[0].get_ydata(), [losses[0], (losses[0] + 2 * losses[1]) / 3])
    assert figure.get_suptitle() == "Smoothed with weight 0.5."
    for weight in (1, 5, -0.1, float("nan")):
        with pytest.raises(UsageError, match="--smooth"):
            overlay([tmp_path], smooth=weight)


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("new/a.PDF", b"%PDF"), ("a.svg", b"<?xml")])
def test_plot_writes_the_format_of_the_name(tmp_path, name, start):
    run = make_run(tmp_path / "r", "lrcn", epochs=1)
    CliRunner().invoke(stair, ["plot", str(run.folder), "--out", str(tmp_path / name)], catch_exceptions=False)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_plot_explains_a_wrong_folder_or_name(tmp_path):
    with pytest.raises(StairError, match="no training run"):
        overlay([tmp_path])
    run = make_run(tmp_path / "r", "lrcn", epochs=10)
    with pytest.raises(UsageError, match=r"\.png"):
        CliRunner().invoke(stair, ["plot", str(run.folder), "--out", str(run.log_path)], catch_exceptions=False)
    assert len(run.log()) == 10
