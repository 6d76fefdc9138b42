"""Audit events."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from inkproof.answers.common import Decision

Action = Literal[
    "enroll",
    "confirm_sample",
    "verify",
    "compare",
    "search",
    "list_duplicates",
    "save_account",
    "delete_account",
    "verify_account",
    "review",
    "escalate",
    "propose_verdict",
    "correct_verdict",
    "expire_review",
    "view_picture",
    "refuse",
    "export_audit",
    "rename",
    "delete_sample",
    "erase",
    "unlock",
    "create_key",
    "revoke_key",
    "sign_in",
    "sign_out",
    "restore",
    "record_exception",
    "overrule",
    "correct_reference",
    "relock",
    "dismiss_duplicate",
    "restore_duplicate",
]


class AuditEvent(BaseModel):
    id: str
    created_at: datetime
    actor: str = Field(description="The name of the key, or `person:NAME` for a person who signed in.")
    action: Action
    user_id: str | None = None
    score: float | None = None
    threshold: float | None = None
    decision: Decision | None = None
    model: str | None = None
    reference: str | None = Field(default=None, description="The caller's own text, such as a cheque number.")
    current_user_id: str | None = Field(default=None, description="The present id of that user; null once erased.")
    details: dict[str, str | int | bool | list[str]] = {}
