"""One-to-many search and duplicate users."""

from typing import Annotated

from fastapi import File
from pydantic import BaseModel, ConfigDict

from inkproof.answers import DuplicatePair, Page, Search
from inkproof.api.forms import PageParameters, SearchForm, UserId
from inkproof.api.security import ContainerDep, PrincipalDep, create_secured_router, require_rights
from inkproof.inference.decision import select_policy
from inkproof.services.search import duplicates
from inkproof.services.search.service import search_by_signature

router = create_secured_router("search")


class DismissalBody(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user_id: UserId
    other_user_id: UserId


@router.post("/search", openapi_extra=require_rights("read"))
def search_users(form: Annotated[SearchForm, File()], service: ContainerDep, principal: PrincipalDep) -> Search:
    """Returns the users whose samples best match the document's signatures. Counts toward no lockout."""
    policy = select_policy(service.engine.calibration, service.settings.operating_point, form.operating_point)
    return search_by_signature(service, principal.name, form.read_image(), policy, form.reference, form.limit)


@router.get("/duplicates", openapi_extra=require_rights("read"))
def list_duplicates(service: ContainerDep, principal: PrincipalDep, page: PageParameters) -> Page[DuplicatePair]:
    """Lists users who may be one person. A page examines `limit` users, so it can be empty before the last."""
    return duplicates.list_duplicate_pairs(service, principal.name, page)


@router.post("/duplicates/dismissals", status_code=204, openapi_extra=require_rights("admin"))
def dismiss_duplicate(body: DismissalBody, service: ContainerDep, principal: PrincipalDep) -> None:
    """States that two users are different people: the pair is no longer listed, and counts as two signers."""
    duplicates.set_dismissal(service, principal.name, body.user_id, body.other_user_id, is_dismissed=True)


@router.delete("/duplicates/dismissals", status_code=204, openapi_extra=require_rights("admin"))
def restore_duplicate(user_id: UserId, other_user_id: UserId, service: ContainerDep, principal: PrincipalDep) -> None:
    """Withdraws a dismissal."""
    duplicates.set_dismissal(service, principal.name, user_id, other_user_id, is_dismissed=False)
