"""Final outcomes, cases, reported exceptions and the audit log."""

from datetime import datetime
from typing import Annotated

from fastapi import Depends, File, Query
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from inkproof.answers import Action, AuditEvent, Case, Decision, FinalOutcome, OutcomeStatus, Page, Reason, Verdict
from inkproof.api.forms import ExceptionForm, IdempotencyKey, PageParameters, ReferenceField, Text
from inkproof.api.responses import CsvResponse, Jpeg
from inkproof.api.routes.reviews import BaseVerdictBody
from inkproof.api.security import (
    ContainerDep,
    PrincipalDep,
    create_secured_router,
    require_any_right,
    require_rights,
)
from inkproof.db.repositories.audit import EventFilter
from inkproof.db.repositories.verifications import VerificationFilter
from inkproof.services.audit import export_audit_log, search_audit_log
from inkproof.services.reviews import cases, queue, verdicts
from inkproof.services.reviews.queue import Reviewer
from inkproof.services.verification import outcomes
from inkproof.services.verification.checks import VerificationRequest
from inkproof.services.verification.service import report_exception, resolve_policy

router = create_secured_router("outcomes and audit")

Since = Annotated[datetime | None, Query(description="Inclusive. A time without a zone is in UTC.")]
Until = Annotated[datetime | None, Query(description="Exclusive.")]


class LookupBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ids: list[Text] = Field(max_length=500)


class ReferenceBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reference: ReferenceField


class OverruleBody(BaseVerdictBody):
    note: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)] = Field(
        description="The reason. Stored encrypted."
    )


async def _parse_event_filter(
    user_id: Annotated[Text | None, Query(description="Its present holder, under any id they have had.")] = None,
    any_holder: Annotated[bool, Query(description="Matches `user_id` as written then, erased users' too.")] = False,
    action: Annotated[list[Action] | None, Query(description="Repeat it for several.")] = None,
    actor: Text | None = None,
    decision: Decision | None = None,
    reference: Text | None = None,
    verification: Annotated[Text | None, Query(description="That event, and all steps of its review.")] = None,
    since: Since = None,
    until: Until = None,
    account_id: Text | None = None,
) -> EventFilter:
    return EventFilter(
        user_id, any_holder, action or (), actor, decision, reference, verification, since, until, account_id
    )


async def _parse_outcome_filter(
    reference: Annotated[Text | None, Query(description="The whole external reference.")] = None,
    search: Annotated[Text | None, Query(description="Any part of the external reference, in any case.")] = None,
    user_id: Text | None = None,
    account_id: Text | None = None,
    status: OutcomeStatus | None = None,
    final_decision: Decision | None = None,
    verdict: Annotated[Verdict | None, Query(description="`mismatch` gives the cure list.")] = None,
    since: Since = None,
    until: Until = None,
) -> VerificationFilter:
    return VerificationFilter(
        reference or None, search, user_id, account_id or None, status, final_decision, verdict, since, until
    )


EventFilterDep = Annotated[EventFilter, Depends(_parse_event_filter)]
OutcomeFilterDep = Annotated[VerificationFilter, Depends(_parse_outcome_filter)]


@router.get("/outcomes", openapi_extra=require_any_right("verify", "read"))
def list_outcomes(
    service: ContainerDep, principal: PrincipalDep, page: PageParameters, filters: OutcomeFilterDep
) -> Page[FinalOutcome]:
    """Lists one outcome per document, newest first. A key without `read` sees only its own requests."""
    return outcomes.search_outcomes(service, principal, page, filters)


@router.get("/outcomes/export", response_class=CsvResponse, openapi_extra=require_rights("read"))
def export_outcomes(service: ContainerDep, principal: PrincipalDep, filters: OutcomeFilterDep) -> CsvResponse:
    """Exports every matching outcome, newest first."""
    return CsvResponse.create_download(outcomes.export_outcomes(service, principal, filters), "outcomes.csv")


@router.post("/outcomes/lookup", openapi_extra=require_any_right("verify", "read"))
def look_up_outcomes(body: LookupBody, service: ContainerDep, principal: PrincipalDep) -> list[FinalOutcome]:
    """Returns the outcomes of the known ids. A key without `read` sees only its own requests."""
    return outcomes.look_up_outcomes(service, principal, body.ids)


@router.get("/outcomes/{verification_id}", openapi_extra=require_any_right("verify", "read"))
def get_outcome(verification_id: Text, service: ContainerDep, principal: PrincipalDep) -> FinalOutcome:
    """Returns one outcome. A key without `read` sees only its own requests."""
    return outcomes.get_outcome(service, principal, verification_id)


@router.patch("/outcomes/{verification_id}", openapi_extra=require_rights("verify"))
def correct_reference(
    verification_id: Text, body: ReferenceBody, service: ContainerDep, principal: PrincipalDep
) -> FinalOutcome:
    """Adds, corrects or removes the document's external reference."""
    return outcomes.correct_reference(service, principal, verification_id, body.reference)


@router.get("/outcomes/{verification_id}/case", openapi_extra=require_rights("read"))
def get_case(verification_id: Text, service: ContainerDep, principal: PrincipalDep) -> Case:
    """Returns the whole record of the document that this verification or review belongs to."""
    return cases.get_case(service, principal, verification_id)


@router.get("/outcomes/{verification_id}/picture", response_class=Jpeg, openapi_extra=require_rights("read"))
def get_case_picture(verification_id: Text, service: ContainerDep, principal: PrincipalDep) -> Jpeg:
    """Returns the signature of an item that was queued, while it is stored."""
    return Jpeg(queue.get_review_image(service, principal.name, verification_id, "probe", require_open=False))


@router.get("/outcomes/{verification_id}/page", response_class=Jpeg, openapi_extra=require_rights("read"))
def get_case_page(verification_id: Text, service: ContainerDep, principal: PrincipalDep) -> Jpeg:
    """Returns the page of an item that was queued, while it is stored."""
    return Jpeg(queue.get_review_image(service, principal.name, verification_id, "page", require_open=False))


@router.post("/outcomes/{verification_id}/overrule", openapi_extra=require_rights("read", "verify"))
def overrule_outcome(
    verification_id: Text,
    body: OverruleBody,
    service: ContainerDep,
    principal: PrincipalDep,
    idempotency_key: IdempotencyKey = None,
) -> Case:
    """Replaces the outcome of the whole document, at any time, and closes its open reviews."""
    request = verdicts.VerdictRequest(
        "overrule", verification_id, body.verdict, body.note, False, body.signers, body.accept_copy
    )
    verdicts.submit_verdict(service, Reviewer(principal, body.desk, idempotency_key), request)
    return cases.get_case(service, principal, verification_id)


@router.post("/exceptions", status_code=201, openapi_extra=require_rights("verify"))
def create_exception(
    form: Annotated[ExceptionForm, File()],
    service: ContainerDep,
    principal: PrincipalDep,
    idempotency_key: IdempotencyKey = None,
) -> FinalOutcome:
    """Queues a document that cannot be submitted for verification, such as a cash letter item with no image."""
    request = VerificationRequest(
        principal.name,
        form.read_image(),
        resolve_policy(service),
        user_id=form.user_id,
        account_id=form.account_id,
        amount=form.amount,
        external_reference=form.reference,
        idempotency_key=idempotency_key,
    )
    return report_exception(service, request, Reason(code=form.code, message=form.detail))


@router.get("/audit", openapi_extra=require_rights("read"))
def list_audit_events(service: ContainerDep, page: PageParameters, filters: EventFilterDep) -> Page[AuditEvent]:
    """Lists audit events, newest first."""
    return search_audit_log(service, page, filters)


@router.get("/audit/export", response_class=CsvResponse, openapi_extra=require_rights("read"))
def export_audit_events(service: ContainerDep, principal: PrincipalDep, filters: EventFilterDep) -> CsvResponse:
    """Exports every matching audit event, newest first."""
    return CsvResponse.create_download(export_audit_log(service, principal.name, filters), "audit.csv")
