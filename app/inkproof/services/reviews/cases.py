"""The case of a document: its outcome, items and steps, and the actions that are open to a key."""

from dataclasses import replace

from inkproof.answers import Case, CaseAction, CaseItem, ItemAction, Key
from inkproof.db.repositories import audit, users
from inkproof.db.repositories.verifications import VerificationItem, VerificationRecord
from inkproof.exceptions import InkproofError
from inkproof.services.accounts.rules import describe_rule
from inkproof.services.audit import describe_event
from inkproof.services.installation import Storage
from inkproof.services.reviews.queue import Reviewer, get_item_fields
from inkproof.services.reviews.verdicts import Operation, check_operation
from inkproof.services.verification import state
from inkproof.services.verification.outcomes import describe_outcome, require_record


def get_case(storage: Storage, principal: Key, item_id: str) -> Case:
    """Return the case of the document that has the item `item_id`."""
    with storage.database.begin_snapshot() as connection:
        record = require_record(storage, connection, principal, item_id)
        events = audit.get_verification_events(connection, storage.keyring, [item.id for item in record.items])
        signers = record.mandate.signers if record.mandate else []
        enrolled = users.get_users_by_internal_id(connection, [signer.owner for signer in signers if signer.owner])
    signers = [
        replace(signer, user_id=enrolled[signer.owner].user_id) if signer.owner in enrolled else signer
        for signer in signers
    ]
    actions: list[CaseAction] = []
    if _is_allowed(storage, principal, "overrule", record, record.primary_item):
        actions.append("overrule")
    if "verify" in principal.rights:
        actions.append("correct_reference")
    return Case(
        **describe_outcome(storage, record).model_dump(),
        actor=record.actor,
        file=record.primary_item.details.file,
        rule=describe_rule(record.mandate.rule, signers) if record.mandate and record.mandate.rule else None,
        account_signers=[signer.user_id for signer in signers if signer.owner in enrolled],
        confirmed_signers=[signer.user_id for signer in signers if signer.owner in record.confirmed_signers],
        items=[_describe_item(storage, principal, record, item) for item in record.items],
        steps=[describe_event(event) for event in events if event.action != "view_picture"],
        actions=actions,
    )


def _describe_item(storage: Storage, principal: Key, record: VerificationRecord, item: VerificationItem) -> CaseItem:
    actions: list[ItemAction] = []
    if _is_allowed(storage, principal, "verdict", record, item):
        actions += ["verdict"] if item.escalated_by else ["verdict", "escalate"]
    if _is_allowed(storage, principal, "correction", record, item):
        actions.append("correction")
    is_decided = item.state == "decided"
    fields = {
        "current_user_id": item.current_user_id,
        "status": state.get_item_status(item),
        "state": item.state if item.is_open else None,
        "verdict": item.verdict,
        "decided_by": item.decided_by if is_decided else None,
        "decided_at": item.decided_at if is_decided else None,
        "correctable_until": state.get_correction_deadline(record, item, storage.settings.correction_period),
        "actions": actions,
    }
    return CaseItem.model_validate(get_item_fields(item) | fields)


def _is_allowed(
    storage: Storage, principal: Key, operation: Operation, record: VerificationRecord, item: VerificationItem
) -> bool:
    """The desk is unknown here, so a claim by the same key counts as the principal's."""
    claimed_item = next((other for other in (item, *record.items) if other.claimed_by == principal.name), item)
    try:
        check_operation(storage, Reviewer(principal, claimed_item.claimed_at_desk), operation, record, item.id)
    except InkproofError:
        return False
    return "verify" in principal.rights
