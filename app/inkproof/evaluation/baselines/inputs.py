"""The baselines' inputs: cropped grayscale ink, and other writers' signatures as negatives."""

from pathlib import Path

import numpy as np

from inkproof.arrays import Floats
from inkproof.evaluation.datasets import read_dataset
from inkproof.imaging.geometry import find_bounding_window, resize_image
from inkproof.imaging.io.document import decode_image
from inkproof.imaging.preprocessing import remove_background
from inkproof.imaging.quality import create_no_signature_error, has_ink
from inkproof.synthetic.specimens import render_genuine_png

PAPER_INPUT = (128, 128)
_BACKGROUND_SIZE = 300


def extract_gray_ink(content: bytes, shape: tuple[int, int]) -> Floats:
    """Return the ink intensity from 0 to 1, cropped to its bounding box and resized to `shape`."""
    foreground = remove_background(decode_image(content))
    if not has_ink(foreground):
        raise create_no_signature_error()
    window = find_bounding_window(foreground.ink_intensity >= 0.5 * foreground.ink_level, 0.02)
    return resize_image((foreground.ink_intensity * foreground.mask)[window], *shape) / np.float32(255)


def load_background_images(dataset_directory: Path | None) -> list[bytes]:
    """Return up to 300 genuine signatures from `dataset_directory`, or of synthetic writers if it is None."""
    if dataset_directory is None:
        return [render_genuine_png(200_000 + writer, 0) for writer in range(_BACKGROUND_SIZE)]
    paths = [path for writer in read_dataset(dataset_directory) for path in writer.genuine[:5]]
    return [paths[index].read_bytes() for index in np.random.default_rng(0).permutation(len(paths))[:_BACKGROUND_SIZE]]
