"""From videos to batches on the device: views, inputs and the loader."""
