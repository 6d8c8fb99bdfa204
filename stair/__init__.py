"""The STAIR Actions paper's recognisers."""
