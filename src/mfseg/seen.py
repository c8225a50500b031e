"""Knowing again the pictures that a model was trained or chosen on."""

import hashlib

import numpy as np


def image_digest(image: np.ndarray) -> str:
    """Knows a picture again under any name and in any lossless format."""
    return hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()[:12]
