"""What the models share: video, datasets, cache, loading, layers, training and scoring."""
