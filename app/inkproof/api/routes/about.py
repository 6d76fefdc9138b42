"""The model, the key in use, the metrics and the demo."""

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from inkproof.answers import DemoUser, Key, Model
from inkproof.api.responses import Png
from inkproof.api.security import ContainerDep, PrincipalDep, create_secured_router, require_rights
from inkproof.services import demo

router = create_secured_router("service")


class Exposition(Response):
    media_type = CONTENT_TYPE_LATEST


@router.get("/model", openapi_extra=require_rights())
async def get_model(service: ContainerDep) -> Model:
    """The operating points, with their measured error rates."""
    active_fields = {"id": service.engine.model_id, "operating_point": service.settings.operating_point}
    return Model.model_validate(service.engine.calibration.model_dump() | active_fields)


@router.get("/key", openapi_extra=require_rights())
async def get_key(principal: PrincipalDep) -> Key:
    """The name and rights of the key in use."""
    return principal


@router.get("/metrics", response_class=Exposition, openapi_extra=require_rights())
def get_metrics(request: Request) -> Exposition:
    return Exposition(request.app.state.metrics.render_exposition())


@router.post("/demo", openapi_extra=require_rights("enroll"))
def enroll_demo_users(service: ContainerDep, principal: PrincipalDep) -> list[DemoUser]:
    """Enrolls three synthetic writers, unless they exist."""
    return demo.enroll_demo_users(service, principal.name)


@router.get("/demo/{number}/{kind}/{index}", response_class=Png, openapi_extra=require_rights())
def get_demo_picture(number: int, kind: demo.DemoKind, index: int, service: ContainerDep) -> Png:
    return Png(demo.render_demo_probe(service, number, kind, index))
