"""The reference photos, and the ways in which they are made small, grey or scratched."""

import numpy as np
from PIL import Image, ImageDraw

import sepset as ss


def luma(image):
    return np.floor(16.5 + image @ [65.481, 128.553, 24.966] / 255).astype(np.uint8)


def as_bytes(values):
    return np.floor(values + 0.5).clip(0, 255).astype(np.uint8)


def resampled(image, places, stretch=1):
    """Keys's cubic at `places(length)` along both axes, with mirrored borders."""
    for axis in (0, 1):
        length = image.shape[axis]
        far = np.abs(places(length)[:, None] - np.arange(-4, length + 4)) / stretch
        outer = np.where(far < 2, -0.5 * far**3 + 2.5 * far**2 - 4 * far + 2, 0)
        weights = np.where(far <= 1, 1.5 * far**3 - 2.5 * far**2 + 1, outer) / stretch
        padded = np.take(image, np.pad(np.arange(length), 4, "symmetric"), axis)
        image = np.moveaxis(np.tensordot(weights, padded, (1, axis)), 0, axis)
    return as_bytes(image)


def halved(image):
    return resampled(image, lambda length: np.arange(0.5, length, 2), 2)


def scratches(size, random, count, width):
    canvas = Image.new("1", size[::-1])
    for ends in random.integers(size[::-1], size=(count, 2, 2)):
        ImageDraw.Draw(canvas).line(ends.ravel().tolist(), 1, width)
    return np.array(canvas)


def photos(paths):
    """The images, cropped to even sizes."""
    images = map(ss.read_image, sorted(paths))
    return [a[: len(a) // 2 * 2, : a.shape[1] // 2 * 2] for a in images]


def grabcut_photos(folder):
    return photos(path for path in folder.glob("grabcut/*.png") if "-" not in path.stem)
