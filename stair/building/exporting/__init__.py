"""Writing a project's accepted clips as a dataset in the layout of STAIR Actions."""
