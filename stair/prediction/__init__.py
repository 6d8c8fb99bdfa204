"""A trained model at work on raw video."""
