"""The library's template: one writer's enrollment, in a form that can be stored and sent between processes."""

import io
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from inkproof.answers import PictureWarning, UploadedSignature
from inkproof.exceptions import InkproofError
from inkproof.inference.engine import Engine
from inkproof.inference.enrollment import SampleSelection
from inkproof.inference.reliability import StabilityAssessment
from inkproof.inference.scoring import FittedTemplate
from inkproof.inference.stability import DEFAULT_SEGMENTATION

_HEADER_MEMBER = "template.json"
_PARAMETERS_MEMBER = "parameters.safetensors"


class InvalidTemplateError(InkproofError):
    """The bytes are not a template, or the template belongs to another model bundle."""


class TemplateStability(StabilityAssessment):
    """`entropy` and `energy` are those of the default segmentation, and None with fewer than three samples."""

    @property
    def entropy(self) -> float | None:
        return self.scalars[DEFAULT_SEGMENTATION].entropy

    @property
    def energy(self) -> float | None:
        return self.scalars[DEFAULT_SEGMENTATION].energy


class _Header(BaseModel):
    format: Literal[1] = 1
    model: str
    samples: list[UploadedSignature]
    stability: TemplateStability
    warnings: list[PictureWarning]


@dataclass(frozen=True)
class _StoredSample:
    features: bytes
    image: bytes


class Template:
    """One writer's samples, as `SignatureVerifier.enroll` returns them. Immutable, thread-safe and picklable.

    It holds images of the signatures, unencrypted.
    """

    def __init__(self, header: _Header, parameters: bytes, samples: Sequence[_StoredSample]) -> None:
        self._header, self._parameters, self._samples = header, parameters, tuple(samples)
        self._fitted: FittedTemplate | None = None

    @property
    def model(self) -> str:
        """The id of the bundle that enrolled it."""
        return self._header.model

    @property
    def samples(self) -> list[UploadedSignature]:
        """The file, page and region of each sample."""
        return self._header.samples

    @property
    def images(self) -> list[bytes]:
        """A JPEG of each sample."""
        return [sample.image for sample in self._samples]

    @property
    def stability(self) -> TemplateStability:
        return self._header.stability

    @property
    def warnings(self) -> list[PictureWarning]:
        """The warnings of the enrollment, among them each signature that was not used."""
        return self._header.warnings

    @staticmethod
    def from_selection(engine: Engine, selection: SampleSelection) -> Template:
        fitted = engine.fit_template(selection.accepted_features, selection.matcher)
        header = _Header(
            model=engine.model_id,
            samples=[candidate.to_uploaded_signature() for candidate in selection.accepted],
            stability=TemplateStability.model_validate(engine.assess_stability(fitted), from_attributes=True),
            warnings=selection.warnings,
        )
        signatures = [candidate.signature for candidate in selection.accepted]
        samples = [_StoredSample(signature.features.to_bytes(), signature.to_jpeg()) for signature in signatures]
        return Template(header, fitted.to_bytes(), samples)

    @staticmethod
    def from_bytes(content: bytes) -> Template:
        """Deserialize the output of `to_bytes`, of any bundle. No code in `content` is run."""
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                    raise ValueError("a member is compressed")
                header = _Header.model_validate_json(archive.read(_HEADER_MEMBER))
                samples = [
                    _StoredSample(archive.read(f"{index}.features"), archive.read(f"{index}.jpg"))
                    for index in range(len(header.samples))
                ]
                return Template(header, archive.read(_PARAMETERS_MEMBER), samples)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, RuntimeError, ValueError) as error:
            raise InvalidTemplateError(
                "invalid_template", "content is not the output of Template.to_bytes(), or is corrupt or truncated."
            ) from error

    def to_bytes(self) -> bytes:
        """Serialize as an uncompressed ZIP archive, whose checksums detect corruption."""
        members = {_HEADER_MEMBER: self._header.model_dump_json().encode(), _PARAMETERS_MEMBER: self._parameters}
        for index, sample in enumerate(self._samples):
            members |= {f"{index}.features": sample.features, f"{index}.jpg": sample.image}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in members.items():
                archive.writestr(
                    zipfile.ZipInfo(name), content
                )  # ZipInfo has a fixed date, so the output is repeatable
        return buffer.getvalue()

    def load_fitted(self, engine: Engine) -> FittedTemplate:
        """Return the form that `engine` scores with. Raise `InvalidTemplateError` if another bundle enrolled it."""
        if self.model != engine.model_id:
            raise InvalidTemplateError(
                "model_mismatch",
                f"The template was enrolled with the model {self.model}, and this verifier has {engine.model_id}. "
                "Convert it with verifier.reenroll(template), or load the bundle that enrolled it.",
            )
        if self._fitted is None:
            features = [engine.load_features(sample.features) for sample in self._samples]
            self._fitted = engine.load_template(self._parameters, features)
        return self._fitted

    def __reduce__(self) -> tuple[Callable[[bytes], Template], tuple[bytes]]:
        return Template.from_bytes, (self.to_bytes(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and self.to_bytes() == other.to_bytes()

    def __hash__(self) -> int:
        return hash(self._samples)

    def __repr__(self) -> str:
        return f"<Template of {len(self._samples)} samples, reliability {self.stability.reliability}, {self.model}>"
