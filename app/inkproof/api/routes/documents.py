"""The routes that examine documents without an enrolled user."""

from typing import Annotated

from fastapi import File

from inkproof.answers import Comparison, Detection, Inspection
from inkproof.api.forms import CompareForm, PictureForm
from inkproof.api.responses import Jpeg
from inkproof.api.security import ContainerDep, PrincipalDep, create_secured_router, require_rights
from inkproof.db.ids import generate_id
from inkproof.inference.decision import select_policy
from inkproof.inference.documents import detect_document, inspect_document, render_preview
from inkproof.inference.verification import compare_documents
from inkproof.services.verification.service import record_comparison

router = create_secured_router("documents")


@router.post("/detect", openapi_extra=require_rights())
def detect(form: Annotated[PictureForm, File()], service: ContainerDep) -> Detection:
    """Whether the document is signed, and where. Stores nothing."""
    return service.run_in_pool(detect_document, service.engine, form.read_image())


@router.post("/inspect", openapi_extra=require_rights())
def inspect(form: Annotated[PictureForm, File()], service: ContainerDep) -> Inspection:
    """The quality findings, and the ink as the model sees it. Stores nothing."""
    return service.run_in_pool(inspect_document, service.engine, form.read_image())


@router.post("/preview", response_class=Jpeg, openapi_extra=require_rights())
def preview(form: Annotated[PictureForm, File()], service: ContainerDep) -> Jpeg:
    """An upright page, by default the first, to choose a region on. `X-Pages` counts the pages. Stores nothing."""
    jpeg, pages = service.run_in_pool(render_preview, form.read_image())
    return Jpeg(jpeg, headers={"X-Pages": str(pages)})


@router.post("/compare", openapi_extra=require_rights("verify"))
def compare(form: Annotated[CompareForm, File()], service: ContainerDep, principal: PrincipalDep) -> Comparison:
    """Checks a signature against references that come with it. Keeps an audit event, and no image."""
    policy = select_policy(service.engine.calibration, service.settings.operating_point, form.operating_point)
    references, probe = form.read_references(), form.read_image()
    result = service.run_in_pool(
        compare_documents, service.engine, references, probe, policy, form.explain, form.reference, generate_id
    )
    record_comparison(service, principal.name, result)
    return result
