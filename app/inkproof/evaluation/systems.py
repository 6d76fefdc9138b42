"""The interface of a system under evaluation, its implementation by the engine, and the systems by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Protocol, override

from inkproof.imaging.crop import SignatureCrop
from inkproof.inference.decision import DecisionResult, make_decision, select_policy
from inkproof.inference.documents import Document, extract_signatures
from inkproof.inference.engine import ComparisonResult, Engine
from inkproof.inference.enrollment import SampleCandidate, select_samples
from inkproof.inference.extraction import ExtractedSignature
from inkproof.inference.matching import Matcher, match_features
from inkproof.inference.reliability import StabilityAssessment
from inkproof.inference.scoring import SCORER_INPUTS, FittedTemplate
from inkproof.inference.verification import match_document

_MATCH_CACHE_SIZE = 2048


@dataclass(frozen=True)
class EnrolledWriter:
    """A system without a calibrated threshold has only `score`."""

    score: Callable[[Any], float]
    decide: Callable[[Any], DecisionResult] | None = None
    stability: StabilityAssessment | None = None


class System(Protocol):
    """An `InkproofError` from either method, or from scoring, counts as a rejection."""

    def extract_features(self, content: bytes) -> Any: ...

    def enroll(self, references: Sequence[Any]) -> EnrolledWriter: ...


@dataclass(frozen=True)
class SystemConfig:
    """Small enough to send to each worker process, which builds the system once."""

    name: str
    bundle: Path | None = None
    paper_models: Path = Path()
    background: Path | None = None


class EngineSystem:
    """Enrolls and decides with the functions that the service calls, at the `balanced` operating point.

    `ablation` omits one part of the score, to measure its contribution.
    """

    def __init__(self, engine: Engine, ablation: Literal["svm", "matching"] | None = None) -> None:
        self._engine, self._ablation = engine, ablation
        self._policy = select_policy(engine.calibration, "balanced")
        if ablation == "svm":
            for scorer in engine.calibration.scorers.values():
                for term in (scorer.plain, *scorer.conditional):
                    term.weights[SCORER_INPUTS.index("svm")] = 0

    def extract_features(self, content: bytes) -> list[SampleCandidate]:
        document = Document("image", content)
        if SignatureCrop.from_jpeg(content):  # stored by the service, which notes the signature's box
            signatures = self._engine.extract_from_jpeg(content)
        else:
            signatures = extract_signatures(self._engine, document, include_low_confidence=True)
        return [SampleCandidate(document, signature, document.label) for signature in signatures]

    def enroll(self, references: Sequence[list[SampleCandidate]]) -> EnrolledWriter:
        engine, policy = self._engine, self._policy
        selection = select_samples(engine, [candidate for file in references for candidate in file], {})
        template = engine.fit_template(selection.accepted_features, selection.matcher)

        def decide_probe(probe: list[SampleCandidate]) -> DecisionResult:
            signatures = [candidate.signature for candidate in probe]
            match = match_document(engine, probe[0].document, signatures, template, policy)
            return make_decision(match.comparison, policy, match.context)

        def score_probe(probe: list[SampleCandidate]) -> float:
            if self._ablation == "matching":
                return max(template.svm.compute_margin(candidate.signature.features.vector) for candidate in probe)
            return decide_probe(probe).score

        if self._ablation:
            return EnrolledWriter(score_probe)
        return EnrolledWriter(score_probe, decide_probe, engine.assess_stability(template))


class _MatchCachingEngine(Engine):
    """Caches matches across comparisons, since a writer's trials draw the same pairs repeatedly."""

    _match_cached = staticmethod(lru_cache(_MATCH_CACHE_SIZE)(match_features))

    @override
    def compare_signature(
        self, template: FittedTemplate, signature: ExtractedSignature, matcher: Matcher | None = None
    ) -> ComparisonResult:
        return super().compare_signature(template, signature, matcher or self._match_cached)


@lru_cache(1)
def build_system(config: SystemConfig) -> System:
    match config.name:
        case "inkproof":
            return EngineSystem(_MatchCachingEngine(config.bundle))
        case "inkproof-no-svm":
            return EngineSystem(_MatchCachingEngine(config.bundle), ablation="svm")
        case "inkproof-no-matching":
            return EngineSystem(Engine(config.bundle), ablation="matching")
    return _build_baseline(config)


def _build_baseline(config: SystemConfig) -> System:
    from inkproof.evaluation.baselines import geometric, inputs, svm

    background = inputs.load_background_images(config.background)
    match config.name:
        case "lbp-svm":
            return svm.LbpSvm(background)
        case "lbp-ldp-lssvm":
            return svm.TextureLsSvm(background)
        case "geometric-hmm":
            return geometric.GeometricHmm(background)
        case "paper-cnn" | "paper-displacement":
            network_path = config.paper_models / f"{config.name}.onnx"
            if not network_path.is_file():
                raise FileNotFoundError(f"{network_path} is missing. Run `inkproof train-paper` first.")
            return svm.PaperCnn(network_path, background)
    raise ValueError(f"Unknown system {config.name!r}.")
