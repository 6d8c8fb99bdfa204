"""Models beyond the paper's."""
