"""Synthetic ultrasound: layered tissue under speckle, with dark lesions, and shadows that only look like them."""

from pathlib import Path

import cv2
import numpy as np

from mfseg.writing import write_picture

LESION_COUNTS, LESION_ODDS = (0, 1, 2), (0.2, 0.65, 0.15)


def phantom(random: np.random.Generator, shape: tuple[int, int] = (240, 320)) -> tuple[np.ndarray, np.ndarray]:
    """A grey uint8 image and its boolean mask."""
    depth, across = np.meshgrid(*(np.linspace(0, 1, side) for side in shape), indexing="ij")
    echo = np.exp(0.35 * _smooth(random, shape, (12, 4)) - 0.7 * depth)
    mask = np.zeros(shape, bool)
    for _ in range(random.choice(LESION_COUNTS, p=LESION_ODDS)):
        (row, column), (tall, wide) = random.uniform(0.2, 0.8, 2), random.uniform(0.07, 0.18, 2)
        lesion = np.hypot((depth - row) / tall, (across - column) / wide) < 1 + 0.2 * _smooth(random, shape, (9, 9))
        echo *= 1 - random.uniform(0.6, 0.85) * cv2.GaussianBlur(lesion.astype(float), (0, 0), 1.5)
        echo *= _beam(depth, across, row + tall, column, 0.7 * wide, random.uniform(-0.4, 0.4))
        mask |= lesion
    for _ in range(random.integers(3)):
        echo *= _beam(depth, across, *random.uniform((0, 0, 0.02, -0.8), (0.6, 1, 0.08, -0.4)))
    # Scatterers add up as complex amplitudes, blurred more across the beam than along it.
    scatter = cv2.GaussianBlur(random.standard_normal((*shape, 2)), (0, 0), 1.6, sigmaY=0.7)
    envelope = echo * np.hypot(scatter[..., 0], scatter[..., 1]) / scatter.std()
    return np.clip(random.uniform(70, 100) * np.log1p(2.5 * envelope), 0, 255).astype(np.uint8), mask


def write_phantoms(folder: Path, count: int, seed: int, shape: tuple[int, int] = (240, 320)) -> None:
    random = np.random.default_rng(seed)
    for number in range(count):
        image, mask = phantom(random, shape)
        write_picture(folder / "images" / f"{number:03d}.png", image)
        write_picture(folder / "masks" / f"{number:03d}.png", mask * np.uint8(255))


def _smooth(random: np.random.Generator, shape: tuple[int, int], knots: tuple[int, int]) -> np.ndarray:
    return cv2.resize(random.standard_normal(knots), shape[::-1], interpolation=cv2.INTER_CUBIC)


def _beam(depth: np.ndarray, across: np.ndarray, top: float, centre: float, width: float, change: float) -> np.ndarray:
    """A gain that changes the echo in a band below `top`: a shadow, or the brightening behind a cyst."""
    return 1 + change * np.exp(-(((across - centre) / width) ** 4)) * np.clip((depth - top) / 0.05, 0, 1)
