"""What every model has in common: its recipe, its network, and the fusion of several."""
