"""Users, their samples and their stability. An id may contain slashes, so longer paths are declared first."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict

from inkproof.answers import Enrollment, ErasureImpact, Page, Sample, Stability, User, UserSummary
from inkproof.api.forms import IdempotencyKey, PageParameters, Text, UserId, UserIdInPath
from inkproof.api.responses import Jpeg, Png
from inkproof.api.security import ContainerDep, PrincipalDep, create_secured_router, require_rights
from inkproof.db.repositories.users import UserSort
from inkproof.inference.stability import DEFAULT_SEGMENTATION, Segmentation
from inkproof.services import users
from inkproof.services.accounts.service import assess_erasure
from inkproof.services.enrollment import pending, stability
from inkproof.services.enrollment.service import validate_new_user_id

USER_PATH = "/users/{user_id:path}"
PENDING_PATH = f"{USER_PATH}/doubtful-samples"

router = create_secured_router("users")


class RenameBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user_id: UserId


@router.get("/users", openapi_extra=require_rights("read"))
def list_users(
    service: ContainerDep,
    page: PageParameters,
    search: Annotated[Text, Query(description="Any part of the id, in any case, with or without accents.")] = "",
    locked: Annotated[bool, Query(description="Only the users who are locked out.")] = False,
    sort: UserSort = "user_id",
) -> Page[UserSummary]:
    return users.search_users(service, page, search, locked, sort)


@router.get(PENDING_PATH, openapi_extra=require_rights("read"))
def list_doubtful_samples(user_id: UserIdInPath, service: ContainerDep) -> list[Sample]:
    """Lists the pending samples, which may be another person's and are not in the template."""
    return pending.list_pending_samples(service, user_id)


@router.get(f"{PENDING_PATH}/{{sample_id}}/picture", response_class=Jpeg, openapi_extra=require_rights("read"))
def get_doubtful_picture(
    user_id: UserIdInPath, sample_id: Text, service: ContainerDep, principal: PrincipalDep
) -> Jpeg:
    return Jpeg(pending.get_pending_image(service, principal.name, user_id, sample_id))


@router.post(f"{PENDING_PATH}/{{sample_id}}/confirm", openapi_extra=require_rights("enroll", "read"))
def confirm_sample(
    user_id: UserIdInPath, sample_id: Text, service: ContainerDep, principal: PrincipalDep
) -> Enrollment:
    """Confirms that the user signed the pending sample, and adds it to their template."""
    return pending.confirm_sample(service, principal.name, user_id, sample_id)


@router.delete(f"{PENDING_PATH}/{{sample_id}}", status_code=204, openapi_extra=require_rights("enroll"))
def discard_sample(user_id: UserIdInPath, sample_id: Text, service: ContainerDep, principal: PrincipalDep) -> None:
    pending.discard_sample(service, principal.name, user_id, sample_id)


@router.get(f"{USER_PATH}/stability", openapi_extra=require_rights("read"))
def get_stability(
    user_id: UserIdInPath, service: ContainerDep, segmentation: Segmentation = DEFAULT_SEGMENTATION
) -> Stability:
    """Returns the user's predicted error rate, and advice on reducing it."""
    return stability.get_stability(service, user_id, segmentation)


@router.get(f"{USER_PATH}/stability/map", response_class=Png, openapi_extra=require_rights("read"))
def get_stability_map(
    user_id: UserIdInPath,
    service: ContainerDep,
    principal: PrincipalDep,
    segmentation: Segmentation = DEFAULT_SEGMENTATION,
    sample: Annotated[Text | None, Query(description="A sample's id, for its local map.")] = None,
) -> Png:
    return Png(stability.draw_stability_map(service, principal.name, user_id, segmentation, sample))


@router.get(f"{USER_PATH}/samples", openapi_extra=require_rights("read"))
def list_samples(user_id: UserIdInPath, service: ContainerDep) -> list[Sample]:
    return users.get_user(service, user_id).samples


@router.get(f"{USER_PATH}/samples/{{sample_id}}/picture", response_class=Jpeg, openapi_extra=require_rights("read"))
def get_sample_picture(user_id: UserIdInPath, sample_id: Text, service: ContainerDep, principal: PrincipalDep) -> Jpeg:
    return Jpeg(users.get_sample_image(service, principal.name, user_id, sample_id))


@router.delete(f"{USER_PATH}/samples/{{sample_id}}", status_code=204, openapi_extra=require_rights("enroll"))
def delete_sample(
    user_id: UserIdInPath,
    sample_id: Text,
    service: ContainerDep,
    principal: PrincipalDep,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Erases one sample, and refits the template to the others."""
    users.delete_sample(service, principal.name, user_id, sample_id, idempotency_key)


@router.delete(f"{USER_PATH}/rejections", status_code=204, openapi_extra=require_rights("admin"))
def unlock_user(user_id: UserIdInPath, service: ContainerDep, principal: PrincipalDep) -> None:
    """Clears the last hour's rejections, which ends a lockout."""
    users.unlock_user(service, principal.name, user_id)


@router.get(f"{USER_PATH}/erasure-impact", openapi_extra=require_rights("read"))
def get_erasure_impact(user_id: UserIdInPath, service: ContainerDep) -> ErasureImpact:
    """Returns the accounts, rules and open reviews that erasing the user would affect."""
    return assess_erasure(service, user_id)


@router.get(USER_PATH, openapi_extra=require_rights("read"))
def get_user(user_id: UserIdInPath, service: ContainerDep) -> User:
    return users.get_user(service, user_id)


@router.patch(USER_PATH, openapi_extra=require_rights("admin"))
def correct_user_id(
    user_id: UserIdInPath,
    body: RenameBody,
    service: ContainerDep,
    principal: PrincipalDep,
    idempotency_key: IdempotencyKey = None,
) -> User:
    """Renames the user. Their samples, reviews, accounts and history follow."""
    validate_new_user_id(body.user_id)
    return users.rename_user(service, principal.name, user_id, body.user_id, idempotency_key)


@router.delete(USER_PATH, status_code=204, openapi_extra=require_rights("admin"))
def erase_user(
    user_id: UserIdInPath, service: ContainerDep, principal: PrincipalDep, idempotency_key: IdempotencyKey = None
) -> None:
    """Erases the user's images, features, template, fingerprints and notes. Outcomes and audit events stay."""
    users.erase_user(service, principal.name, user_id, idempotency_key)
