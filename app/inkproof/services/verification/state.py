"""The state machine of a verification record. Nothing else changes an item's state or a record's outcome.

    automatic
    waiting -> escalated, needs_second_key -> decided
                                           -> unreviewed (expired, erased, overruled or superseded)

A correction or an overrule moves a closed item to `decided`, or reopens it as `needs_second_key`.
All functions are pure: the caller locks the record, and saves it afterwards.
"""

from datetime import datetime, timedelta

from inkproof.db.ids import get_current_time
from inkproof.db.repositories.verifications import (
    Decision,
    ItemState,
    Status,
    Verdict,
    VerificationItem,
    VerificationRecord,
)
from inkproof.services.accounts.rules import get_rule_violations

ACCEPTING_VERDICTS: tuple[Verdict, ...] = ("genuine", "cured")


def initialize_record(record: VerificationRecord, is_queue_enabled: bool) -> None:
    """Queue the items that need a review, and set the first outcome."""
    for item in record.items:
        if item.details.needs_review:
            item.state = "waiting" if is_queue_enabled else "unreviewed"
    _update_outcome(record)


def escalate_item(record: VerificationRecord, item: VerificationItem, actor: str) -> None:
    """Leave the item to admins. A proposed verdict lapses, so that `forged` then needs two admin keys."""
    item.escalated_by, item.called_forged_by = actor, None
    _move_item(record, item, "escalated")


def propose_forgery(record: VerificationRecord, item: VerificationItem, actor: str) -> None:
    """Record the first of the two `forged` verdicts that the second-key setting requires."""
    item.called_forged_by, item.verdict = actor, None
    item.decided_at = get_current_time()  # restarts the expiry period
    _move_item(record, item, "escalated" if item.escalated_by else "needs_second_key")


def decide_item(
    record: VerificationRecord, item: VerificationItem, actor: str, verdict: Verdict, signers: list[str] | None = None
) -> None:
    """Set the verdict. `signers` are the internal ids of the signers whom a verdict on the document vouches for."""
    time = get_current_time()
    if item.state != "decided":
        item.first_decided_at = time
    item.verdict, item.decided_by, item.decided_at, item.called_forged_by = verdict, actor, time, None
    if signers is not None:
        record.confirmed_signers = signers
    _move_item(record, item, "decided")


def overrule_record(record: VerificationRecord, actor: str, verdict: Verdict, signers: list[str] | None) -> None:
    """Replace the whole outcome. Without `signers`, an accepting verdict vouches for every attributed signature."""
    if signers is None:
        signatures = [item for item in record.items if item.kind == "signature" and item.details.is_attributed]
        signers = [item.subject for item in signatures if item.subject]
    record.overruled = True
    _close_open_items(record)
    decide_item(record, record.primary_item, actor, verdict, signers if verdict in ACCEPTING_VERDICTS else [])


def expire_item(record: VerificationRecord, item: VerificationItem) -> None:
    """Close an open item without a verdict."""
    item.called_forged_by = item.decided_at = None
    _move_item(record, item, "unreviewed")


def supersede_record(record: VerificationRecord, successor_id: str) -> None:
    record.superseded_by, record.repeat_key = successor_id, None
    _close_open_items(record)
    _update_outcome(record)


def can_supersede(record: VerificationRecord) -> bool:
    """Whether the document may be evaluated again: it was not accepted, and no person has acted on it."""
    has_review_step = any(item.verdict or item.called_forged_by or item.escalated_by for item in record.items)
    is_replaceable = record.error is not None or record.status != "waiting"
    return record.decision == "reject" and is_replaceable and not has_review_step and not record.superseded_by


def get_item_status(item: VerificationItem) -> Status:
    match item.state:
        case "automatic" | "decided" | "unreviewed":
            return item.state
    return "waiting"


def get_item_decision(item: VerificationItem) -> Decision | None:
    """Return the item's final decision, or None while it is open or unreviewed."""
    if item.state == "decided":
        return "accept" if item.verdict in ACCEPTING_VERDICTS else "reject"
    return item.decision if item.state == "automatic" else None


def get_correction_deadline(record: VerificationRecord, item: VerificationItem, period: timedelta) -> datetime | None:
    """Return the time until which the item's verdict can be corrected, or None if it cannot."""
    if item.state != "decided" or item.first_decided_at is None or (record.overruled and item.id != record.id):
        return None
    deadline = item.first_decided_at + period
    return deadline if deadline > get_current_time() else None


def get_accepted_signers(record: VerificationRecord) -> set[str]:
    """Return the internal ids of the signers whose signatures count for the document."""
    if record.account_id is None:
        return record.subjects
    signatures = [] if record.overruled else [item for item in record.items if item.kind == "signature"]
    accepted = {item.subject for item in signatures if item.subject and get_item_decision(item) == "accept"}
    return accepted | set(record.confirmed_signers)


def is_rule_met(record: VerificationRecord) -> bool:
    """Whether an accepting verdict can accept the document. An unknown account has no rule that could be met."""
    if record.account_id is None:
        return record.primary_item.user_id is not None
    return record.mandate is not None and not get_rule_violations(record.mandate, get_accepted_signers(record))


def _close_open_items(record: VerificationRecord) -> None:
    for item in record.items:
        if item.is_open:
            expire_item(record, item)


def _move_item(record: VerificationRecord, item: VerificationItem, state: ItemState) -> None:
    item.state = state
    item.claimed_by = item.claimed_at_desk = item.claimed_until = None
    _update_outcome(record)


def _update_outcome(record: VerificationRecord) -> None:
    items = [record.primary_item] if record.overruled else record.items
    decided_items = [item for item in items if item.state == "decided"]
    verdicts = {item.verdict for item in decided_items}
    is_refused = "forged" in verdicts or record.primary_item.verdict == "mismatch"
    record.final_decision = record.verdict = record.decided_by = record.decided_at = None
    if record.superseded_by:
        record.status, record.final_decision = "superseded", "reject"
    elif any(item.is_open for item in items):
        record.status = "waiting"
    elif any(item.state == "unreviewed" for item in items) and not is_refused:
        record.status = "unreviewed"
    elif not decided_items:
        record.status, record.final_decision = "automatic", record.decision
    else:
        is_accepted = not is_refused and is_rule_met(record)
        record.status, record.final_decision = "decided", "accept" if is_accepted else "reject"
        precedence: list[Verdict] = ["cured", "genuine"] if is_accepted else ["forged", "mismatch", "cured", "genuine"]
        record.verdict = next((verdict for verdict in precedence if verdict in verdicts), "mismatch")
        if is_accepted and record.verdict == "mismatch":  # of a surplus signature, so nothing is left to cure
            record.verdict = "genuine"
        last_item = max(decided_items, key=lambda item: item.decided_at or item.created_at)
        record.decided_by, record.decided_at = last_item.decided_by, last_item.decided_at
