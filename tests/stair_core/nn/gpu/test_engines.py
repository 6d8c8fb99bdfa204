"""The choice among cuDNN's engines. Their ranking, notes and workspace are the real cuDNN's, for a described card."""

import pytest

pytest.importorskip("cupy")

import cupy
import numpy as np

from stair_core.nn.backend import Geometry
from stair_core.nn.gpu import conv, cudnn, engines, operations, plans, trials
from stair_core.nn.gpu.cudnn import Constant, CudnnError, Descriptor, Kind
from tests.support.simulated import A100, GTX_1080_TI, H100, call, needs_simulator, reports
from tests.support.steps import PAPER, take_steps

TENSOR_CORE, DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION = 0, 1, 2  # cuDNN's numerical notes
WINDOW = Geometry((3, 3), (1, 1), (1, 1))


def cudnns_ranking(which, tensors, window):
    """Each engine's number, notes and workspace, with nothing left out."""
    operation = operations.describe(which, [tensor.shape for tensor in tensors], tensors[0].dtype, window)
    graph = Descriptor(Kind.OPERATIONGRAPH, OPERATIONGRAPH_OPS=operation)
    heuristics = Descriptor(Kind.ENGINEHEUR, ENGINEHEUR_OPERATION_GRAPH=graph, ENGINEHEUR_MODE=Constant.HEUR_MODE_A)
    for config in heuristics.descriptors("ENGINEHEUR_RESULTS", Kind.ENGINECFG, 64):
        (engine,) = config.descriptors("ENGINECFG_ENGINE", Kind.ENGINE, 1)
        try:
            workspace = plans.ExecutionPlan(plans.Candidate(0, config)).workspace
        except CudnnError:
            continue
        yield *engine.numbers("ENGINE_GLOBAL_INDEX", 1), engine.numbers("ENGINE_NUMERICAL_NOTE", 16), workspace


def choices_for_the_paper(ranks):
    found, first_run = [], engines._first_run

    def recording(which, tensors, window):
        plan, ranking = first_run(which, tensors, window), cudnns_ranking(which, tensors, window)
        (engine,) = plan.descriptor._attributes["EXECUTION_PLAN_ENGINE_CONFIG"].descriptors(
            "ENGINECFG_ENGINE", Kind.ENGINE, 1
        )
        _, first_notes, first_workspace = next(ranking, (None, [], 0))  # some foldings have only fallbacks
        found.append(
            {
                "3-D data gradient": which is operations.DATA and len(window.ksize) == 3,
                "engine": plan.engine,
                "notes": engine.numbers("ENGINE_NUMERICAL_NOTE", 16),
                "first's notes": first_notes,
                "channels": min(tensors[1].shape[0], tensors[1].shape[-1]),
                "first is too large": first_workspace > plans.most_workspace(tensors),
            }
        )
        return plan

    engines._first_run = recording
    for name in ("resnet3d-30", "temporal", "lrcn"):
        for precision in ("fp32", "fp16"):
            take_steps(PAPER[name].changed({"precision": precision}), PAPER[name].batch_size // ranks)
    return found, sum(folding is not None for folding in conv._foldings.values())


@needs_simulator
@pytest.mark.parametrize(("card", "ranks"), [(GTX_1080_TI, 8), (A100, 1), (H100, 1)], ids=["1080 Ti", "A100", "H100"])
def test_the_papers_convolutions_get_the_best_engines_that_are_right(card, ranks, tmp_path):
    found, folded = call(choices_for_the_paper, ranks, FAKEGPU="null", STAIR_CACHE=tmp_path, **card)
    assert len(found) > 100
    assert sum(problem["first is too large"] for problem in found) <= 1
    for problem in found:
        assert not {DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION} & set(problem["notes"]), problem
        assert not (problem["3-D data gradient"] and problem["engine"] == 23), problem
        # With few channels, an engine without tensor cores may fairly win the timing.
        if TENSOR_CORE in problem["first's notes"] and problem["channels"] >= 32 and not problem["first is too large"]:
            assert TENSOR_CORE in problem["notes"], problem
    assert bool(folded) == (card is not GTX_1080_TI)  # and the simulated cuBLAS refuses TF32 on that card


@pytest.mark.parametrize(
    ("version", "which", "refused"),
    [(91002, "FORWARD", True), (91500, "FORWARD", False), (92900, "DATA", True), (91002, "FILTER", False)],
)
def test_engine_23_is_refused_where_it_is_known_to_be_wrong(version, which, refused, monkeypatch):
    monkeypatch.setattr(cudnn, "version_number", lambda: version)
    assert plans._known_wrong(getattr(operations, which), 23, Geometry((3, 3, 3), (1, 1, 1), (1, 1, 1))) == refused
    assert not plans._known_wrong(getattr(operations, which), 23, WINDOW)


def one_step():
    take_steps(PAPER["resnet3d-16"], 8)


@needs_simulator
def test_a_second_process_builds_one_plan_for_each_problem(tmp_path):
    for turn in ("first", "second"):
        call(one_step, FAKEGPU="null", STAIR_CACHE=tmp_path, FAKEGPU_REPORT=tmp_path / turn)
    (first,), (second,) = reports(tmp_path / "first"), reports(tmp_path / "second")
    assert second["plans"] == 3 * 11 - 1  # the ResNet has 11 shapes of convolution, and its input needs no gradient
    assert first["plans"] > 5 * second["plans"]


class Problem:
    """A small forward convolution that no engine has been chosen for, with ways to spoil some engines."""

    def __init__(self, monkeypatch, cache):
        self.monkeypatch, self.choices = monkeypatch, cache / "gpu-choices"
        monkeypatch.setenv("STAIR_CACHE", str(cache))
        monkeypatch.setattr(engines, "_plans", {})
        self.x, self.w, self.y = (cupy.ones(shape, np.float32) for shape in ((2, 5, 5, 8), (8, 3, 3, 8), (2, 5, 5, 8)))
        (self.first, *_), *_ = cudnns_ranking(operations.FORWARD, (self.x, self.w, self.y), WINDOW)

    def spoil(self, run):
        """`run(plan, y, rightly)` takes the place of every engine."""
        right = plans.ExecutionPlan.run
        self.monkeypatch.setattr(plans.ExecutionPlan, "run", lambda p, *t: run(p, t[2], lambda: right(p, *t)))

    def solve(self):
        """The engine that was used."""
        engines.convolve(operations.FORWARD, self.x, self.w, self.y, WINDOW)
        taps = np.array([2, 3, 3, 3, 2])
        np.testing.assert_array_equal(self.y.get()[0, ..., 0], 8 * np.outer(taps, taps))
        (plan,) = engines._plans.values()
        return plan.engine


@pytest.fixture
def problem(monkeypatch, tmp_path):
    return Problem(monkeypatch, tmp_path)


@pytest.mark.gpu
@pytest.mark.parametrize("fault", ["one wrong value", "writes nothing", "not finite"])
def test_a_wrong_engine_is_found_out_by_the_others(problem, fault):
    def run(plan, y, rightly):
        if plan.engine != problem.first or fault != "writes nothing":
            rightly()
        if plan.engine == problem.first and fault != "writes nothing":
            y[(1, 4, 4, 7) if fault == "one wrong value" else 1] = 0 if fault == "one wrong value" else np.nan

    problem.spoil(run)
    assert problem.solve() != problem.first


@pytest.mark.gpu
def test_if_no_two_engines_agree_none_is_used(problem):
    problem.spoil(lambda plan, y, rightly: y.fill(1.5**plan.engine))
    with pytest.raises(CudnnError, match=r"all give different results.*layers=stock"):
        problem.solve()


@pytest.mark.gpu
@pytest.mark.parametrize("error", [MemoryError("no room"), CudnnError("SUBLIBRARY_LOADING_FAILED")], ids=repr)
def test_the_cause_is_kept_when_no_engine_runs(problem, error):
    def run(*_):
        raise error

    problem.spoil(run)
    with pytest.raises(type(error), match=str(error)):
        problem.solve()


@pytest.mark.gpu
def test_an_engine_whose_workspace_stops_fitting_is_replaced_but_stays_remembered(problem):
    chosen, (choice,) = problem.solve(), problem.choices.iterdir()
    remembered = choice.read_text()

    def run(plan, y, rightly):
        if plan.engine == chosen:
            raise MemoryError
        rightly()

    problem.spoil(run)
    assert problem.solve() != chosen
    assert choice.read_text() == remembered


@pytest.mark.gpu
@pytest.mark.parametrize("damage", [b"", b"\xff", b"-1", b"999"])
def test_a_damaged_choice_is_made_again(problem, damage):
    chosen, (choice,) = problem.solve(), problem.choices.iterdir()
    choice.write_bytes(damage)
    engines._plans.clear()
    assert problem.solve() == chosen
    assert choice.read_bytes() != damage


@pytest.mark.gpu
def test_a_choice_made_on_an_overflow_is_not_remembered(problem):
    problem.x[0] = np.inf
    engines.convolve(operations.FORWARD, problem.x, problem.w, problem.y, WINDOW)
    assert not problem.choices.exists()


@pytest.mark.gpu
def test_the_sample_of_a_large_result_meets_every_channel():
    channels = cupy.asarray(np.tile(np.arange(64, dtype=np.float32), (4 * trials.SAMPLE // 64, 1)))
    assert set(trials._sample(channels)) == set(range(64))
