"""Reading runs, and setting them beside the paper's figures."""

from stair.results.reading import read_results

__all__ = ["read_results"]
