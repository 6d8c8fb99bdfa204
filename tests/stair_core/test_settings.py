from dataclasses import dataclass

import pytest

from stair_core.errors import UsageError
from stair_core.settings import changed, check, within


@dataclass(frozen=True)
class Solver:
    warps: int = within(1, 100, default=3)
    lambda_: float = within(1e-4, 100, default=0.25)
    median: bool = True

    def __post_init__(self):
        check(self)


def test_text_becomes_the_fields_type():
    assert changed(Solver(warps=4), {"lambda": "1e-1", "median": "FALSE"}, "it") == Solver(4, 0.1, False)


def test_an_unknown_setting_names_its_owner_and_the_nearest():
    with pytest.raises(UsageError, match=r"the solver has no setting 'warp'. Did you mean warps.*lambda, median"):
        changed(Solver(), {"warp": "1"}, "the solver")


@pytest.mark.parametrize("values", [{"warps": "5"}, {"warps": 2.5}, {"warps": 0}, {"lambda_": None}, {"median": "no"}])
def test_a_program_must_give_values_of_the_right_type_and_range(values):
    with pytest.raises(UsageError, match=f"{next(iter(values))}=.* is not valid"):
        Solver(**values)
