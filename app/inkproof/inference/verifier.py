"""The public library: enrolls and verifies in this process, with the engine that the service uses."""

import html
import os
import threading
import uuid
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, cast

from pydantic import PrivateAttr

from inkproof.answers import DetectedSignature, Evidence, ScoredSignature
from inkproof.exceptions import InvalidInputError
from inkproof.imaging.io.limits import MAX_FILE_BYTES
from inkproof.imaging.region import Region
from inkproof.inference.bundle import InvalidBundleError, validate_bundle
from inkproof.inference.decision import make_decision, select_policy
from inkproof.inference.documents import Document, detect_document, extract_signatures, number_documents, prefix_errors
from inkproof.inference.engine import Engine
from inkproof.inference.enrollment import SampleCandidate, select_document_samples, select_samples
from inkproof.inference.template import Template
from inkproof.inference.verification import build_result_fields, compare_stored_probe, match_document
from inkproof.resources import get_resource_directory
from inkproof.sources import ImageInput, Picture, list_sources, read_source

_MAX_LOADED_ENGINES = 4
_engine_lock = threading.Lock()


class VerificationResult(ScoredSignature):
    """The fields of the service's response. A notebook displays it with its evidence."""

    evidence: Evidence | None = None
    _render_evidence: Callable[[], Evidence] | None = PrivateAttr(None)  # for display without `explain`; not pickled

    def __getstate__(self) -> dict[Any, Any]:
        return super().__getstate__() | {"__pydantic_private__": {"_render_evidence": None}}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VerificationResult) and self.model_dump() == other.model_dump()

    def _repr_html_(self) -> str:
        review = ", needs review" if self.review else ""
        heading = (
            f"<b>{self.decision.capitalize()}{review}.</b> Score {self.score:z.2f}, threshold {self.threshold:z.2f} "
            f"({html.escape(self.operating_point)}), page {self.page}."
        )
        messages = [(reason.code, reason.message) for reason in self.reasons]
        messages += [(warning.code, warning.message) for warning in self.warnings]
        items = "".join(f"<li><code>{html.escape(code)}</code> {html.escape(text)}</li>" for code, text in messages)
        evidence = self.evidence or (self._render_evidence() if self._render_evidence else None)
        figures = _format_evidence(evidence) if evidence else "<p>Pass explain=True to pickle the evidence too.</p>"
        return f"<div><p>{heading}</p><ul>{items}</ul>{figures}</div>"


class SignatureVerifier:
    """Enrolls and verifies signatures with no server, and stores nothing.

    An image is a path, bytes, an open binary file, a PIL image, an array, or a `Picture` of one of these with a region
    and a page. A verifier is thread-safe. It pickles as its arguments, and each process loads the bundle once.

    Args:
        model: The bundle's directory. By default, the shipped bundle.
        operating_point: The threshold's name: lenient, balanced, strict or very_strict.
        threads: The threads of one network run.
    """

    def __init__(
        self, model: str | os.PathLike[str] | None = None, *, operating_point: str = "balanced", threads: int = 1
    ) -> None:
        self._directory = None if model is None else Path(model).resolve()
        self._threads = threads
        self._model_id = validate_bundle(self._directory or get_resource_directory("models")).id
        self._policy = select_policy(self._get_engine().calibration, operating_point)

    @property
    def model_id(self) -> str:
        return self._model_id

    def enroll(self, images: ImageInput | Iterable[ImageInput]) -> Template:
        """Make a template of every signature in `images`. Raise `InkproofError` if they are of several writers."""
        documents = number_documents([read_document(cast("ImageInput", image)) for image in list_sources(images)])
        if not documents:
            raise InvalidInputError("invalid_field", "images: expected at least 1 image, got 0.")
        engine = self._get_engine()
        return Template.from_selection(engine, select_document_samples(engine, documents))

    def reenroll(self, template: Template) -> Template:
        """Make a template for this verifier's bundle from the images in a `template` of any bundle."""
        engine, candidates = self._get_engine(), []
        for number, (sample, jpeg) in enumerate(zip(template.samples, template.images, strict=True), 1):
            document, label = Document(sample.file, jpeg, position=sample.position), f"sample {number}"
            with prefix_errors(label):
                candidates += [
                    SampleCandidate(document, signature, label) for signature in engine.extract_from_jpeg(jpeg)
                ]
        return Template.from_selection(engine, select_samples(engine, candidates, existing_samples={}))

    def verify(self, template: Template, image: ImageInput, *, explain: bool = False) -> VerificationResult:
        """Decide whether `image` bears the signature of `template`'s writer. `explain` fills in `evidence`."""
        if not isinstance(template, Template):
            raise TypeError(f"template: expected a Template from enroll(), got {type(template).__name__}.")
        engine, policy = self._get_engine(), self._policy
        fitted, document = template.load_fitted(engine), read_document(image)
        signatures = extract_signatures(engine, document, include_low_confidence=True)
        match = match_document(engine, document, signatures, fitted, policy)
        decision, reliability = make_decision(match.comparison, policy, match.context), template.stability.reliability
        fields = build_result_fields(decision, policy, document, match.comparison, reliability, engine.model_id)
        result = VerificationResult(**fields, id=uuid.uuid4().hex, created_at=datetime.now(UTC))
        if explain:
            result.evidence = engine.explain_comparison(fitted, match.comparison, _list_sample_ids(template))
        else:
            result._render_evidence = partial(self._explain_stored_probe, template, match.comparison.probe.to_jpeg())
        return result

    def compare(
        self, references: ImageInput | Iterable[ImageInput], image: ImageInput, *, explain: bool = False
    ) -> VerificationResult:
        """Enroll `references` and verify `image`, with the warnings of both."""
        template = self.enroll(references)
        result = self.verify(template, image, explain=explain)
        result.warnings += template.warnings
        return result

    def detect(self, image: ImageInput) -> list[DetectedSignature]:
        """Return the signatures' pages, regions and confidences in reading order; none for an unsigned document."""
        return detect_document(self._get_engine(), read_document(image)).signatures

    def __repr__(self) -> str:
        return f"<SignatureVerifier {self._model_id}, operating point {self._policy.operating_point}>"

    def _get_engine(self) -> Engine:
        with _engine_lock:
            return _load_engine(self._directory, self._model_id, self._threads)

    def _explain_stored_probe(self, template: Template, jpeg: bytes) -> Evidence:
        engine = self._get_engine()
        fitted = template.load_fitted(engine)
        return engine.explain_comparison(fitted, compare_stored_probe(engine, fitted, jpeg), _list_sample_ids(template))


def read_document(image: ImageInput) -> Document:
    picture = image if isinstance(image, Picture) else Picture(image)
    name, content = read_source(picture.source, max_bytes=MAX_FILE_BYTES)
    return Document(name, content, None if picture.region is None else Region(*picture.region), picture.page)


@lru_cache(_MAX_LOADED_ENGINES)
def _load_engine(directory: Path | None, expected_model_id: str, threads: int) -> Engine:
    engine = Engine(directory, threads)
    if engine.model_id != expected_model_id:
        raise InvalidBundleError(
            f"The verifier was created with the model {expected_model_id}, and this process has {engine.model_id}. "
            "Install the same bundle on every worker."
        )
    return engine


def _list_sample_ids(template: Template) -> Sequence[str]:
    return [str(index) for index in range(len(template.samples))]


def _format_evidence(evidence: Evidence) -> str:
    images = {
        "The signature's ink": evidence.probe,
        "Over the nearest reference (blue)": evidence.aligned,
        "Where it differs from the references (red)": evidence.heat_map,
        "Where the writer is stable (green)": evidence.stable_regions,
    }
    figures = "".join(
        f'<figure style="margin:0;width:22em;max-width:100%"><img src="{html.escape(url)}" alt="{caption}" '
        f'style="width:100%"><figcaption>{caption}</figcaption></figure>'
        for caption, url in images.items()
    )
    return f'<div style="display:flex;flex-wrap:wrap;gap:1em">{figures}</div>'
