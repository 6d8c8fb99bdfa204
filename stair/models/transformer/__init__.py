"""The pieces that SigLIP and DETR share."""

from stair.models.transformer.inference import infer, load_tensors, read_part
from stair.models.transformer.layers import Attention, Embedding, FeedForward, LayerNorm

__all__ = ["Attention", "Embedding", "FeedForward", "LayerNorm", "infer", "load_tensors", "read_part"]
