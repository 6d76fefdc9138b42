"""What the service answers. The server and the client share these, so they import nothing but pydantic."""

from inkproof.answers.about import DemoUser, DetPoint, Key, Model, OperatingPoint, Right
from inkproof.answers.accounts import Account, AccountSignature, AccountVerification, Amount, SigningRule
from inkproof.answers.audit import Action, AuditEvent
from inkproof.answers.common import (
    Decision,
    Edges,
    Item,
    Page,
    PictureWarning,
    Place,
    Problem,
    Reason,
    Reliability,
    UploadedSignature,
)
from inkproof.answers.documents import DetectedSignature, Detection, InspectedSignature, Inspection
from inkproof.answers.enrollment import EnrolledSample, Enrollment, Mode
from inkproof.answers.reviews import Verdict
from inkproof.answers.search import DuplicatePair, Match, Search
from inkproof.answers.users import Advice, Sample, Stability, User, UserSummary
from inkproof.answers.verification import (
    Batch,
    BatchItem,
    Comparison,
    Evidence,
    Outcome,
    Queue,
    ScoredSignature,
    Verification,
)

__all__ = [
    "Account",
    "AccountSignature",
    "AccountVerification",
    "Action",
    "Advice",
    "Amount",
    "AuditEvent",
    "Batch",
    "BatchItem",
    "Comparison",
    "Decision",
    "DemoUser",
    "DetPoint",
    "DetectedSignature",
    "Detection",
    "DuplicatePair",
    "Edges",
    "EnrolledSample",
    "Enrollment",
    "Evidence",
    "InspectedSignature",
    "Inspection",
    "Item",
    "Key",
    "Match",
    "Mode",
    "Model",
    "OperatingPoint",
    "Outcome",
    "Page",
    "PictureWarning",
    "Place",
    "Problem",
    "Queue",
    "Reason",
    "Reliability",
    "Right",
    "Sample",
    "ScoredSignature",
    "Search",
    "SigningRule",
    "Stability",
    "UploadedSignature",
    "User",
    "UserSummary",
    "Verdict",
    "Verification",
]
