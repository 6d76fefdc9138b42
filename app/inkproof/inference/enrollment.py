"""Selects one writer's samples from the signatures of several documents."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from inkproof.answers import PictureWarning, UploadedSignature
from inkproof.exceptions import InvalidInputError
from inkproof.imaging.errors import ImageTooLargeError, InvalidImageError
from inkproof.inference.documents import Document, collect_warnings, extract_signatures, filter_signatures, to_edges
from inkproof.inference.engine import ComparisonResult, Engine
from inkproof.inference.extraction import ExtractedSignature
from inkproof.inference.features import Features
from inkproof.inference.matching import Matcher, create_cached_matcher
from inkproof.inference.screening import ScreeningResult
from inkproof.inference.stability import MIN_STABILITY_SAMPLES

MAX_SAMPLES = 30
_MIN_USABLE_RATIO = 4  # usable files for each unusable one that is skipped
TOO_FEW_SAMPLES = PictureWarning(
    code="too_few_samples",
    message="Fewer than three samples say little about how this person's signature varies. Five or more verify best.",
)


@dataclass(frozen=True)
class SampleCandidate:
    """A signature that is submitted for enrollment."""

    document: Document
    signature: ExtractedSignature
    label: str  # for messages

    def to_uploaded_signature(self, different_writer: bool = False) -> UploadedSignature:
        return UploadedSignature(
            file=self.document.name,
            position=self.document.position or 1,
            page=self.signature.location.page,
            region=to_edges(self.signature.location.region),
            different_writer=different_writer,
        )


@dataclass(frozen=True)
class SampleSelection:
    accepted: list[SampleCandidate]
    pending: list[SampleCandidate]  # possibly another writer's, so excluded from the template
    warnings: list[PictureWarning]
    matcher: Matcher  # caches the selection's matches, which `Engine.fit_template` reuses

    @property
    def accepted_features(self) -> list[Features]:
        return [candidate.signature.features for candidate in self.accepted]


def extract_candidates(engine: Engine, document: Document) -> list[SampleCandidate]:
    signatures = extract_signatures(engine, document, include_low_confidence=True)
    if sum(signature.location.is_confident for signature in signatures) <= 1:
        return [SampleCandidate(document, signature, document.label) for signature in signatures]
    return [
        SampleCandidate(
            document, signature, f"{document.label} (signature {number}, on page {signature.location.page})"
        )
        for number, signature in enumerate(signatures, 1)
    ]


def collect_candidates(
    engine: Engine,
    documents: Sequence[Document],
    map_documents: Callable[..., Iterable[list[SampleCandidate] | InvalidImageError]] = map,
) -> tuple[list[SampleCandidate], list[PictureWarning]]:
    """Return the candidates of `documents`, and a warning for each unusable file. `map_documents` may use a pool.

    Raise the first file's error if there are fewer than _MIN_USABLE_RATIO usable files for each unusable one.
    """

    def extract_or_fail(document: Document) -> list[SampleCandidate] | InvalidImageError:
        try:
            return extract_candidates(engine, document)
        except ImageTooLargeError:
            raise
        except InvalidImageError as error:
            return error.with_traceback(None)  # the traceback would retain the decoded image

    candidates, failures = [], []
    for document, result in zip(documents, map_documents(extract_or_fail, documents), strict=True):
        if isinstance(result, InvalidImageError):
            failures.append((document, result))
        else:
            candidates += result
        if (_MIN_USABLE_RATIO + 1) * len(failures) > len(documents):
            raise failures[0][1]
    return candidates, [
        document.create_warning("unusable_file", f"{error.detail} The file is not used.")
        for document, error in failures
    ]


def select_samples(
    engine: Engine,
    candidates: Sequence[SampleCandidate],
    existing_samples: Mapping[str, Features],
    new_style: bool = False,
) -> SampleSelection:
    """Orient the candidates, drop replays, and screen the rest. Raise `InvalidInputError` for another writer's.

    `existing_samples` are the user's enrolled samples by id. With `new_style`, candidates need not resemble them.
    """
    trusted_samples = [] if new_style else list(existing_samples.values())
    candidates = _filter_candidates(engine, candidates, trusted_samples)
    matcher = create_cached_matcher()
    oriented = engine.orient_samples([candidate.signature for candidate in candidates], trusted_samples, matcher)
    candidates = [
        replace(candidate, signature=signature) for candidate, signature in zip(candidates, oriented, strict=True)
    ]
    candidates, warnings = _remove_duplicates(engine, candidates, existing_samples, matcher)

    samples = [*trusted_samples, *(candidate.signature.features for candidate in candidates)]
    screening = engine.screen_samples(samples, len(trusted_samples), matcher) if candidates else ScreeningResult([], [])
    candidates_by_index = dict(enumerate(candidates, len(trusted_samples)))
    if screening.impostor_indices:
        raise _create_different_writer_error(candidates_by_index, screening.impostor_indices, bool(trusted_samples))
    pending = [candidates_by_index.pop(index) for index in screening.pending_indices]
    accepted = list(candidates_by_index.values())

    for candidate in pending:
        message = f"{candidate.label} is unlike the other samples and may be someone else's, so it is not used."
        warnings.append(candidate.document.create_warning("doubtful_sample", message))
    if len(existing_samples) + len(accepted) < MIN_STABILITY_SAMPLES:
        warnings.append(TOO_FEW_SAMPLES)
    return SampleSelection(accepted, pending, warnings, matcher)


def select_document_samples(engine: Engine, documents: Sequence[Document]) -> SampleSelection:
    """Select the samples of a first enrollment from `documents`."""
    candidates, warnings = collect_candidates(engine, documents)
    selection = select_samples(engine, candidates, existing_samples={})
    return replace(selection, warnings=warnings + selection.warnings)


def check_sample_count(sample_count: int) -> None:
    if sample_count > MAX_SAMPLES:
        raise InvalidInputError(
            "too_many_samples",
            f"A user has at most {MAX_SAMPLES} samples, and this would make {sample_count} or more. Each signature on "
            "a document is a sample. Send fewer, or delete some first.",
        )


def _filter_candidates(
    engine: Engine, candidates: Sequence[SampleCandidate], trusted_samples: Sequence[Features]
) -> list[SampleCandidate]:
    """Apply `filter_signatures` to each document, with a template of the trusted and the confident samples."""
    confident = [candidate.signature.features for candidate in candidates if candidate.signature.location.is_confident]
    if len(confident) == len(candidates):
        return list(candidates)
    samples = [*trusted_samples, *confident][:MAX_SAMPLES]
    template = engine.fit_template(samples) if samples else None

    def iter_comparisons(signature: ExtractedSignature) -> Iterator[ComparisonResult]:
        if template:
            yield engine.compare_signature(template, signature)

    retained = []
    for _, group in groupby(candidates, key=lambda candidate: id(candidate.document)):
        by_signature = {candidate.signature: candidate for candidate in group}
        document = next(iter(by_signature.values())).document
        retained += [
            by_signature[signature] for signature in filter_signatures(document, by_signature, iter_comparisons)
        ]
    return retained


def _create_different_writer_error(
    candidates: Mapping[int, SampleCandidate], impostor_indices: Sequence[int], is_addition: bool
) -> InvalidInputError:
    detail = (
        f"{', '.join(candidates[index].label for index in impostor_indices)}: This looks like someone else's "
        "signature, and as a sample it would get that person accepted. Omit it, or select one person's signature "
        "with `page` and `region`."
    )
    if is_addition:
        detail += (
            " If the user has changed their signature, send the new samples with mode=replace. If they sign in two "
            "styles, add those of the second with new_style=true."
        )
    signatures = [
        candidate.to_uploaded_signature(different_writer=index in impostor_indices)
        for index, candidate in candidates.items()
    ]
    return InvalidInputError("different_writer", detail, signatures)


def _remove_duplicates(
    engine: Engine, candidates: Sequence[SampleCandidate], existing_samples: Mapping[str, Features], matcher: Matcher
) -> tuple[list[SampleCandidate], list[PictureWarning]]:
    """Return the candidates that are no replay of an earlier one or of an existing sample, and the warnings."""
    samples = list(existing_samples.values())
    labels = [f"the enrolled sample {sample_id}" for sample_id in existing_samples]
    unique_candidates, warnings = [], []
    for candidate in candidates:
        original_index = engine.find_copy(candidate.signature.features, samples, matcher)
        if original_index is not None:
            message = f"{candidate.label} is the same signature as {labels[original_index]}, and counts once."
            warnings.append(candidate.document.create_warning("duplicate_sample", f"{message} Get a new signature."))
            continue
        unique_candidates.append(candidate)
        samples.append(candidate.signature.features)
        labels.append(candidate.label)
        warnings += collect_warnings(candidate.document, candidate.signature)
        check_sample_count(len(samples))
    return unique_candidates, warnings
