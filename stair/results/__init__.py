"""Reading runs, and setting them beside the paper's figures."""

from stair.results.comparability import objections
from stair.results.reading import read_results

__all__ = ["objections", "read_results"]
