"""Datasets: STAIR Actions, UCF101 and HMDB51 by their lists, users' own lists, and class folders."""

from stair_core.datasets.dataset import Dataset, Video, locate
from stair_core.datasets.images import ImageSource
from stair_core.datasets.layouts import available_splits, open_dataset, open_image_folders

__all__ = ["Dataset", "ImageSource", "Video", "available_splits", "locate", "open_dataset", "open_image_folders"]
