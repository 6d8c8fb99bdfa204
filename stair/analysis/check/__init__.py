"""What `stair check` finds out about a dataset, and how it shows that."""
