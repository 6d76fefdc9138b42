"""Loads the signatures, pages, fonts and photographs on which the detector and the segmenter are trained."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
from sklearn.datasets import load_sample_images

from inkproof.arrays import Pixels
from inkproof.evaluation.datasets import DatasetWriter, ImageFile, LabeledPage, group_by_dataset
from inkproof.imaging.errors import InvalidImageError
from inkproof.imaging.geometry import to_grayscale
from inkproof.imaging.io.document import decode_image
from inkproof.imaging.preprocessing import normalize_ink, remove_background
from inkproof.synthetic.materials import AnnotatedImage, Materials, choose_item

_MATPLOTLIB_FONTS = ("DejaVuS[ae]*[!y].ttf", "STIXGeneral*.ttf", "cmr10.ttf", "cmss10.ttf", "cmtt10.ttf", "cmb10.ttf")
_REAL_SIGNATURE_RATIO = 3  # real signatures for each synthetic one


def load_materials(
    writers: list[DatasetWriter], pages: list[list[LabeledPage]], fonts: Sequence[Path], synthetic_count: int
) -> Materials:
    """`fonts` are added to matplotlib's. Every dataset contributes the same number of signatures."""
    rng, font_directory = np.random.default_rng(0), Path(matplotlib.get_data_path()) / "fonts" / "ttf"
    all_fonts = [*fonts, *sorted(font for pattern in _MATPLOTLIB_FONTS for font in font_directory.glob(pattern))]
    synthetic = Materials.generate_synthetic(synthetic_count, rng, all_fonts)
    datasets, real_count = list(group_by_dataset(writers).values()), _REAL_SIGNATURE_RATIO * synthetic_count
    selected_writers = (choose_item(datasets[index % len(datasets)], rng) for index in range(real_count))
    real_inks = (load_ink(choose_item(writer.genuine + writer.forged, rng)) for writer in selected_writers)
    return replace(
        synthetic,
        signatures=[*synthetic.signatures, *(ink for ink in real_inks if ink is not None)],
        pages=[list(map(_load_page, group)) for group in pages],
        photos=[to_grayscale(photo) for photo in load_sample_images().images],
    )


def load_ink(file: ImageFile) -> Pixels | None:
    """Return the normalized ink of an image of one signature on plain paper, or None if it is unusable."""
    try:
        ink = normalize_ink(remove_background(decode_image(file.read_bytes())).ink_intensity)
    except InvalidImageError:
        return None
    return ink.pixels if ink else None


def _load_page(page: LabeledPage) -> AnnotatedImage:
    image = page.read_image()
    return AnnotatedImage(image, np.reshape(page.boxes, (-1, 4)) * (image.shape[1::-1] * 2), page.are_boxes_exact)
