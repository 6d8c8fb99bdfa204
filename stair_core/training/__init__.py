"""Training: one loop for every model and any number of processes."""
