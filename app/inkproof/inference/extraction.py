"""Extracts a file's signatures: each is detected, cropped at full resolution, segmented and converted to features."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from inkproof.arrays import Pixels
from inkproof.imaging.canvas import estimate_pose
from inkproof.imaging.channels import is_bitonal
from inkproof.imaging.crop import SignatureCrop, add_margin
from inkproof.imaging.errors import ImageTooLargeError, NoSignatureError
from inkproof.imaging.geometry import Orientation, find_bounding_window
from inkproof.imaging.io.document import PageSequence, open_pages
from inkproof.imaging.io.page import Page
from inkproof.imaging.preprocessing import is_cut_by_border, normalize_ink, remove_background
from inkproof.imaging.quality import (
    QualityIssue,
    QualityMetrics,
    check_quality,
    compute_ink_fraction,
    create_no_signature_error,
    diagnose_empty_image,
    find_quality_issues,
    is_handwriting,
    measure_quality,
)
from inkproof.imaging.region import FULL_REGION, Region
from inkproof.inference.bundle import DETECTOR_FILE, NETWORK_FILE, SEGMENTER_FILE
from inkproof.inference.detection import DetectionResult, SignatureDetector
from inkproof.inference.features import FeatureExtractor, Features, SourceProperties
from inkproof.inference.segmentation import InkSegmenter
from inkproof.inference.session import CPU_ONLY, NetworkSession

MAX_SIGNATURES = 200  # per file
# Upper bounds: a page is reduced by integer factors.
_MAX_OVERVIEW_PIXELS = 1_100_000
_MAX_CROP_PIXELS = 480_000
_SUFFICIENT_BOX_PIXELS = 90_000  # a box of this area in the overview gains nothing from a higher resolution
_MAX_BOX_EXPANSIONS = 2


@dataclass(frozen=True)
class SignatureLocation:
    page: int  # 1-based
    region: Region  # of the whole page
    confidence: float
    is_confident: bool = True


@dataclass(frozen=True, eq=False)
class ExtractedSignature:
    """One signature of a document. Hashed by identity."""

    location: SignatureLocation
    crop: SignatureCrop
    ink: Pixels  # segmented and normalized
    is_cut_by_border: bool
    quality: QualityMetrics
    features: Features

    @property
    def warnings(self) -> list[QualityIssue]:
        return find_quality_issues(self.quality)

    def to_jpeg(self) -> bytes:
        """Return the image that is stored, which `SignatureExtractor.extract_from_jpeg` reads."""
        return self.crop.to_jpeg()


@dataclass(frozen=True)
class _SegmentedCrop:
    crop: SignatureCrop
    ink: Pixels
    is_cut_by_border: bool
    quality: QualityMetrics
    ink_scale: float  # pixels of `ink` per pixel of the crop


@dataclass(frozen=True)
class _PageDetections:
    page: Page
    region: Region
    overview: Pixels  # `region` in at most _MAX_OVERVIEW_PIXELS
    detections: DetectionResult


@dataclass(frozen=True)
class SignatureExtractor:
    """The bundle's three networks. Needs no calibration."""

    detector: SignatureDetector
    segmenter: InkSegmenter
    feature_extractor: FeatureExtractor

    @staticmethod
    def load(directory: Path, threads: int = 1, providers: Sequence[str] = CPU_ONLY) -> SignatureExtractor:
        cv2.setNumThreads(1)
        return SignatureExtractor(
            SignatureDetector(partial(NetworkSession(directory / DETECTOR_FILE, threads, providers).run, "boxes")),
            InkSegmenter(partial(NetworkSession(directory / SEGMENTER_FILE, threads, providers).run, "fraction")),
            FeatureExtractor(NetworkSession(directory / NETWORK_FILE, threads, providers)),
        )

    def detect_signatures(
        self, content: bytes, region: Region | None = None, page: int | None = None
    ) -> tuple[list[SignatureLocation], int]:
        """Return the locations in reading order, and the file's page count. Search every page if `page` is None."""
        pages = open_pages(content, page)
        locations = [
            location
            for page_result in self._detect_pages(pages, region)
            for location, _ in self._segment_page(page_result)
        ]
        return locations, pages.page_count

    def extract_signatures(
        self,
        content: bytes,
        region: Region | None = None,
        page: int | None = None,
        include_low_confidence: bool = False,
        max_count: int = MAX_SIGNATURES,
    ) -> list[ExtractedSignature]:
        """Return every usable signature in reading order. Raise `InvalidImageError` if there is none.

        `include_low_confidence` adds handwriting that may be a signature, for a caller that has references.
        """
        pages, signatures, quality_error = open_pages(content, page), [], None
        for page_result in self._detect_pages(pages, region, max_count):
            for location, segmented in self._segment_page(page_result, include_low_confidence):
                try:
                    check_quality(segmented.quality)
                except NoSignatureError as error:
                    quality_error = error if location.is_confident else quality_error
                else:
                    signatures.append(self._build_signature(location, segmented))
        if signatures:
            return signatures
        if quality_error:
            raise quality_error
        # One blank page is no diagnosis of a document with several.
        raise (
            diagnose_empty_image(page_result.overview) if len(pages.page_numbers) == 1 else create_no_signature_error()
        )

    def extract_from_jpeg(self, jpeg: bytes) -> list[ExtractedSignature]:
        """Extract a stored image. One without a box, as the first release stored them, may hold several signatures."""
        crop = SignatureCrop.from_jpeg(jpeg)
        return self.extract_signatures(jpeg) if crop is None else [self.extract_from_crop(crop)]

    def extract_from_crop(self, crop: SignatureCrop) -> ExtractedSignature:
        """Extract the signature in `crop.box`. Raise `NoSignatureError` if it is not usable."""
        isolated_ink = self.detector.detect_coarse_boxes(crop.image).isolated_ink
        segmented = _measure_crop(crop, *(self._segment_crop(crop) if isolated_ink is None else (isolated_ink, 1)))
        if segmented is None:
            raise create_no_signature_error()
        check_quality(segmented.quality)
        return self._build_signature(SignatureLocation(1, crop.box, 1), segmented)

    def apply_orientation(
        self, signature: ExtractedSignature, orientation: Orientation, skew_angle: float = 0
    ) -> ExtractedSignature:
        """Return `signature` transformed by `orientation`, with `skew_angle` (radians) removed from its features."""
        ink, crop = orientation.transform_image(signature.ink), signature.crop.apply_orientation(orientation)
        features = self.feature_extractor.extract_features(ink, signature.features.source, skew_angle)
        return replace(signature, crop=crop, ink=ink, features=features)

    def _detect_pages(
        self, pages: PageSequence, region: Region | None, max_count: int = MAX_SIGNATURES
    ) -> Iterator[_PageDetections]:
        """Yield the pages with detections, and the last. All are counted against `max_count` before any is yielded."""
        region, signature_count = region or FULL_REGION, 0
        detected_pages: list[tuple[Page, DetectionResult]] = []
        for page in pages:
            overview = page.read_pixels(region, _MAX_OVERVIEW_PIXELS)
            detections = self.detector.detect_boxes(overview)
            signature_count += len(detections.boxes)
            check_signature_count(signature_count, max_count)
            detected_pages.append((page, detections))
        for previous_page, previous_detections in detected_pages[:-1]:
            if previous_detections.boxes or previous_detections.low_confidence_boxes:
                # Decoded again, so that memory does not grow with the page count.
                previous_overview = previous_page.read_pixels(region, _MAX_OVERVIEW_PIXELS)
                yield _PageDetections(previous_page, region, previous_overview, previous_detections)
                previous_page.release_memory()
        yield _PageDetections(page, region, overview, detections)

    def _segment_page(
        self, page_result: _PageDetections, include_low_confidence: bool = False
    ) -> Iterator[tuple[SignatureLocation, _SegmentedCrop]]:
        low_confidence_boxes = page_result.detections.low_confidence_boxes if include_low_confidence else []
        for boxes, is_confident in ((page_result.detections.boxes, True), (low_confidence_boxes, False)):
            for box in boxes:
                refined_box, segmented = self._segment_box(page_result, box.region)
                if segmented:
                    region = page_result.region.to_parent_frame(refined_box)
                    yield SignatureLocation(page_result.page.number, region, box.confidence, is_confident), segmented

    def _segment_box(self, page_result: _PageDetections, box: Region) -> tuple[Region, _SegmentedCrop | None]:
        """Return the refined `box` of the overview and its signature, which is None if it holds no handwriting."""
        crop_region, crop, is_higher_resolution = _crop_page(page_result, box)
        isolated_ink = page_result.detections.isolated_ink
        if isolated_ink is not None:
            intensity = remove_background(crop.image).ink_intensity if is_higher_resolution else isolated_ink
            return box, _measure_crop(crop, intensity, handwriting_fraction=1)
        intensity, fraction = self._segment_crop(crop)
        for _ in range(_MAX_BOX_EXPANSIONS):  # the detected box may omit the end of a name or a flourish
            if not (intensity.any() and _touches_inner_border(intensity, crop_region)):
                break
            box = _merge_regions(box, crop_region.to_parent_frame(_find_ink_region(intensity)))
            crop_region, crop, _ = _crop_page(page_result, box)
            intensity, fraction = self._segment_crop(crop)
        return box, _measure_crop(crop, intensity, fraction)

    def _segment_crop(self, crop: SignatureCrop) -> tuple[Pixels, float]:
        """Return the signature's ink intensity, and its fraction of all ink in the crop."""
        foreground = remove_background(crop.image)
        intensity = self.segmenter.segment_signature(foreground, crop.box)
        return intensity, compute_ink_fraction(foreground, intensity)

    def _build_signature(self, location: SignatureLocation, segmented: _SegmentedCrop) -> ExtractedSignature:
        source = SourceProperties(
            resolution=min(estimate_pose(segmented.ink).scale / segmented.ink_scale, 1),
            is_bitonal=is_bitonal(segmented.crop.image),
            clutter=max(1 - segmented.quality.handwriting_share, 0),
        )
        return ExtractedSignature(
            location=location,
            crop=segmented.crop,
            ink=segmented.ink,
            is_cut_by_border=segmented.is_cut_by_border,
            quality=segmented.quality,
            features=self.feature_extractor.extract_features(segmented.ink, source),
        )


def check_signature_count(count: int, max_count: int) -> None:
    if count > max_count:
        raise ImageTooLargeError(
            "too_many_signatures",
            f"The file has more than {max_count} signatures. Send `page` or `region`, or split it.",
        )


def _measure_crop(crop: SignatureCrop, intensity: Pixels, handwriting_fraction: float) -> _SegmentedCrop | None:
    """Normalize and measure the ink. Return None if it is not handwriting."""
    ink = normalize_ink(intensity)
    if ink is None:
        return None
    quality = measure_quality(ink, intensity, handwriting_fraction)
    if not is_handwriting(quality):
        return None
    return _SegmentedCrop(crop, ink.pixels, is_cut_by_border(intensity, ink.contrast), quality, ink.scale)


def _crop_page(page_result: _PageDetections, box: Region) -> tuple[Region, SignatureCrop, bool]:
    """Return the region of the overview around `box`, its crop, and whether that has a higher resolution."""
    page, region, overview = page_result.page, page_result.region, page_result.overview
    crop_region, local_box = add_margin(box, overview.shape)
    height, width = overview.shape[:2]
    left, top, right, bottom = box.to_pixel_box(width, height)
    is_low_resolution = (right - left) * (bottom - top) < _SUFFICIENT_BOX_PIXELS
    page_left, _, page_right, _ = region.to_pixel_box(*page.size)
    if is_low_resolution and page_right - page_left > 1.2 * width:
        image = page.read_pixels(region.to_parent_frame(crop_region), _MAX_CROP_PIXELS)
        return crop_region, SignatureCrop(image, local_box), True
    return crop_region, SignatureCrop.from_box(overview, box), False


def _find_ink_region(intensity: Pixels) -> Region:
    rows, columns = find_bounding_window(intensity > intensity.max() // 4, 0)
    height, width = intensity.shape
    return Region(columns.start / width, rows.start / height, columns.stop / width, rows.stop / height)


def _touches_inner_border(intensity: Pixels, crop_region: Region) -> bool:
    """Whether the ink reaches a border of the crop that is not a border of the page."""
    ink_bbox, full_bbox = np.array(astuple(_find_ink_region(intensity))), np.array(astuple(FULL_REGION))
    return bool(np.any((ink_bbox == full_bbox) & (np.array(astuple(crop_region)) != full_bbox)))


def _merge_regions(first: Region, second: Region) -> Region:
    return Region(
        min(first.left, second.left),
        min(first.top, second.top),
        max(first.right, second.right),
        max(first.bottom, second.bottom),
    )
