"""The two-stream CNN (Simonyan and Zisserman 2014)."""
