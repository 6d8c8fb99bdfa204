"""What becomes of flow when its frames are mirrored or resized. A crop changes no value."""

import numpy as np
from numpy.typing import NDArray

from stair_core.errors import UsageError

Field = NDArray[np.float32]  # (H, W, 2)


def mirror(field: Field) -> Field:
    """Left for right, which negates dx. Also takes several fields."""
    return field[..., ::-1, :] * np.array([-1, 1], np.float32)


def resize(field: Field, height: int, width: int) -> Field:
    """Scales dx and dy with the sides. Also takes several fields."""
    import cv2

    field = np.asarray(field, np.float32)
    if field.ndim < 3 or field.shape[-1] != 2 or min(height, width) < 1:
        raise UsageError(f"flow of shape (..., H, W, 2) can be resized, not {field.shape} to {width}x{height}")
    if field.ndim > 3:
        resized = np.array([resize(one, height, width) for one in field], np.float32)
        return resized.reshape(*field.shape[:-3], height, width, 2)
    gain = np.array([width / field.shape[1], height / field.shape[0]], np.float32)
    interpolation = cv2.INTER_AREA if gain.max() < 1 else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(field, (width, height), interpolation=interpolation), np.float32) * gain
