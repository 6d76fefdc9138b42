"""Generates calibration episodes: repeated enrollments of one writer, with the scorer's inputs for each probe."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from statistics import mode

import numpy as np
from numpy.random import Generator

from inkproof.answers import Channel
from inkproof.arrays import Floats
from inkproof.evaluation.datasets import DatasetWriter, ImageFile, extract_largest_signature
from inkproof.imaging.errors import InvalidImageError
from inkproof.inference.extraction import SignatureExtractor
from inkproof.inference.features import Features
from inkproof.inference.matching import Matcher, create_cached_matcher
from inkproof.inference.orientation import deskew_signature
from inkproof.inference.reliability import compute_predictor_inputs
from inkproof.inference.scoring import SCORER_INPUTS, ChannelConverter, Cohort, FittedTemplate
from inkproof.inference.stability import DEFAULT_SEGMENTATION, compute_metrics_by_segmentation
from inkproof.synthetic.media import MEDIA, Medium, render_on_medium

_EPISODE_COUNTS = {1: 10, 2: 4, 3: 5, 4: 2, 5: 10, 10: 3}  # per writer, by reference count
_MAX_GENUINE_COUNT = 12
_MAX_FORGED_COUNT = 7
_ANCHOR_COUNT = 3  # genuine scans by which all of a writer's signatures are deskewed
_ORIGINAL_FRACTION = 0.28  # of the episodes, rounded up, use the dataset's own images on both sides
# For the others: the media of the references and of the probes, with their weight. None is the dataset's own image.
_MEDIUM_PAIRS: dict[tuple[Medium | None, Medium | None], float] = {
    (None, "form"): 0.14,
    (None, "bitonal_cheque"): 0.13,
    (None, "gray_cheque"): 0.09,
    (None, "pad"): 0.1,
    ("form", "bitonal_cheque"): 0.03,
    ("bitonal_cheque", "bitonal_cheque"): 0.07,
    ("bitonal_cheque", None): 0.02,
    ("gray_cheque", "gray_cheque"): 0.02,
    ("pad", "pad"): 0.05,
    ("pad", "form"): 0.07,
}
_SINGLE_SESSION_PROBABILITY = 0.5  # of an episode with two media

type Variants = dict[Medium | None, Features]  # of one signature


@dataclass(frozen=True)
class Episode:
    """One enrollment, and the scorer's inputs for each kind of probe: (probes, SCORER_INPUTS)."""

    dataset_name: str
    writer: str
    reference_count: int
    predictor_inputs: Floats
    genuine: Floats
    skilled: Floats
    random: Floats
    channels: tuple[Channel, Channel] = ("gray", "gray")  # as estimated: of the references, and of most probes
    is_original: bool = True  # no medium was simulated


def run_episodes(bundle: Path, cohort: Cohort, task: tuple[DatasetWriter, list[ImageFile]]) -> list[Episode]:
    """Generate the episodes of `task`: a writer and their random forgeries."""
    writer, random_forgeries = task
    rng, extractor = np.random.default_rng(zlib.crc32(writer.name.encode())), _load_extractor(bundle)
    variants = extract_writer_variants(extractor, writer, random_forgeries, rng)
    return build_episodes(writer, variants, cohort, cache(extractor.feature_extractor.convert_channel), rng)


def extract_writer_variants(
    extractor: SignatureExtractor, writer: DatasetWriter, random_forgeries: Sequence[ImageFile], rng: Generator
) -> list[list[Variants]]:
    """Return the genuine signatures, the skilled forgeries and the random forgeries, each on every medium."""
    anchors: list[Features] = []
    matcher = create_cached_matcher()

    def extract_variants(file: ImageFile) -> Variants:
        scan = extract_largest_signature(extractor, file.read_bytes())
        variants: Variants = {}
        for medium in (None, *MEDIA):
            try:
                signature = extractor.extract_from_crop(render_on_medium(scan.ink, medium, rng)) if medium else scan
            except InvalidImageError:
                continue
            variants[medium] = (
                deskew_signature(extractor, signature, anchors, matcher) if anchors else signature
            ).features
        return variants

    groups: list[list[Variants]] = []
    for files, max_count in (
        (writer.genuine, _MAX_GENUINE_COUNT),
        (writer.forged, _MAX_FORGED_COUNT),
        (random_forgeries, None),
    ):
        groups.append([])
        for index in rng.permutation(len(files))[:max_count].tolist():
            try:
                groups[-1].append(extract_variants(files[index]))
            except InvalidImageError:
                continue
            anchors[:] = [variants[None] for variants in groups[0][:_ANCHOR_COUNT]]
    return groups


def build_episodes(
    writer: DatasetWriter, groups: list[list[Variants]], cohort: Cohort, convert: ChannelConverter, rng: Generator
) -> list[Episode]:
    (genuine, skilled, random), matcher, episodes = groups, create_cached_matcher(), []
    pairs, weights = list(_MEDIUM_PAIRS), np.array(list(_MEDIUM_PAIRS.values()))
    for count in (count for count in _EPISODE_COUNTS if count < len(genuine)):
        for index in range(_EPISODE_COUNTS[count]):
            is_original = index < _ORIGINAL_FRACTION * _EPISODE_COUNTS[count]
            pair_index = rng.choice(len(pairs), p=weights / weights.sum())
            reference_medium, probe_medium = (None, None) if is_original else pairs[pair_index]
            ordered = [genuine[position] for position in rng.permutation(len(genuine))]
            if reference_medium != probe_medium and rng.random() < _SINGLE_SESSION_PROBABILITY:
                # The samples of one card are more alike than a writer's signatures are from day to day.
                first_vector = ordered[0][None].vector
                ordered.sort(key=lambda variants: -float(variants[None].vector @ first_vector))
            samples = _select_medium(ordered[:count], reference_medium)
            probes = [_select_medium(group, probe_medium) for group in (ordered[count:], skilled, random)]
            if len(samples) < count or not probes[0]:
                continue
            template = FittedTemplate.fit(samples, cohort, matcher)
            metrics = compute_metrics_by_segmentation(samples)[DEFAULT_SEGMENTATION]
            inputs = [_compute_inputs(template, group, convert, matcher) for group in probes]
            probe_channel = mode(probe.channel_profile.channel for probe in probes[0])
            episodes.append(
                Episode(
                    writer.dataset_name,
                    writer.name,
                    count,
                    compute_predictor_inputs(template, metrics),
                    genuine=inputs[0],
                    skilled=inputs[1],
                    random=inputs[2],
                    channels=(template.styles[0].channel_profile.channel, probe_channel),
                    is_original=is_original,
                )
            )
    return episodes


def _select_medium(signatures: Sequence[Variants], medium: Medium | None) -> list[Features]:
    return [variants[medium] for variants in signatures if medium in variants]


def _compute_inputs(
    template: FittedTemplate, probes: list[Features], convert: ChannelConverter, matcher: Matcher
) -> Floats:
    rows = [template.compute_scorer_inputs(template.prepare_pair(probe, convert), matcher) for probe in probes]
    return np.reshape(rows, (-1, len(SCORER_INPUTS)))


@lru_cache(1)
def _load_extractor(bundle: Path) -> SignatureExtractor:
    return SignatureExtractor.load(bundle)
