"""The store of frames and flow, and the sources through which a model reads them."""
