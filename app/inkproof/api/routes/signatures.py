"""Enrollment and verification."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Annotated

from fastapi import File, Request, Response
from fastapi.concurrency import run_in_threadpool

from inkproof.answers import Batch, BatchItem, Enrollment, Verification
from inkproof.api.errors import build_problem
from inkproof.api.forms import BatchForm, EnrollForm, IdempotencyKey, VerifyForm, broadcast_field, validate_user_id
from inkproof.api.security import ContainerDep, PrincipalDep, check_rights, create_secured_router, require_rights
from inkproof.services.audit import record_refusal
from inkproof.services.container import ServiceContainer
from inkproof.services.enrollment.service import EnrollRequest, enroll_user
from inkproof.services.verification.checks import VerificationRequest
from inkproof.services.verification.service import resolve_policy, verify_document, verify_documents

router = create_secured_router("signatures")


@router.post("/enroll", status_code=201, responses={200: {"model": Enrollment}}, openapi_extra=require_rights("enroll"))
def enroll(
    form: Annotated[EnrollForm, File()],
    response: Response,
    service: ContainerDep,
    principal: PrincipalDep,
    idempotency_key: IdempotencyKey = None,
) -> Enrollment:
    """Creates a user, or adds or replaces samples, from every signature on the documents, in one transaction."""
    if form.new_style or form.dry_run:  # a dry run leaves no event, and reveals whether a signature would be accepted
        check_rights(principal, "read")
    response.status_code = 200 if form.dry_run else 201
    request = EnrollRequest(form.user_id, form.read_images(), form.mode, form.new_style, form.dry_run)
    return enroll_user(service, principal, request, idempotency_key)


@router.post("/verify", openapi_extra=require_rights("verify"))
async def verify(
    form: Annotated[VerifyForm, File()], request: Request, idempotency_key: IdempotencyKey = None
) -> Verification:
    """Checks the document's signature against the user's samples. Of several signatures, the best match is decided."""
    # The hot path: `async` saves a thread switch for serializing the response, and there are no dependencies.
    service, principal = request.app.state.service, request.state.key
    if form.explain:
        check_rights(principal, "read")
    verification_request = VerificationRequest(
        principal.name,
        form.read_image(),
        resolve_policy(service, form.operating_point, form.queue),
        user_id=form.user_id,
        external_reference=form.reference,
        idempotency_key=idempotency_key,
        queue_errors=form.queue_errors,
    )
    result = await run_in_threadpool(verify_document, service, verification_request, form.explain)
    request.app.state.metrics.observe_verification(result)
    return result


@router.post("/verify/batch", openapi_extra=require_rights("verify"))
def verify_batch(
    form: Annotated[BatchForm, File()],
    request: Request,
    service: ContainerDep,
    principal: PrincipalDep,
    idempotency_key: IdempotencyKey = None,
) -> Batch:
    """Checks pairs of `user_id` and `image`. A pair that fails gets its error, and the others proceed."""
    pairs = list(_iter_requests(service, principal.name, form, idempotency_key))
    id_errors = [validate_user_id(user_id) for user_id in form.user_id]
    valid_pairs = [pair for pair, error in zip(pairs, id_errors, strict=True) if error is None]
    results = iter(verify_documents(service, valid_pairs, form.review_similar_ids))
    items = []
    for pair, id_error in zip(pairs, id_errors, strict=True):
        item = BatchItem(user_id=str(pair.user_id), file=pair.document.name)
        result = id_error or next(results)
        if isinstance(result, Verification):
            request.app.state.metrics.observe_verification(result)
            item.result = result
        else:
            item.error = build_problem(result)
            if item.error.status < HTTPStatus.INTERNAL_SERVER_ERROR:
                record_refusal(
                    service, principal.name, "POST /verify/batch", result.code, pair.user_id, pair.external_reference
                )
        items.append(item)
    return Batch(results=items)


def _iter_requests(
    service: ServiceContainer, actor: str, form: BatchForm, batch_key: str | None
) -> Iterator[VerificationRequest]:
    documents = form.read_images()
    references = broadcast_field("reference", form.reference, len(documents))
    operating_points = broadcast_field("operating_point", form.operating_point, len(documents))
    rows = zip(form.user_id, documents, references, operating_points, form.get_idempotency_keys(batch_key), strict=True)
    for user_id, document, reference, operating_point, key in rows:
        policy = resolve_policy(service, operating_point, form.queue)
        yield VerificationRequest(
            actor,
            document,
            policy,
            user_id,
            external_reference=reference,
            idempotency_key=key,
            queue_errors=form.queue_errors,
        )
