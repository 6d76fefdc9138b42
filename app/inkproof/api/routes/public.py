"""The routes that need no key, other than the API docs: the health checks and the console's files."""

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

from inkproof.api import errors
from inkproof.api.security import ContainerDep

router = APIRouter(tags=["health"], responses=errors.ERROR_RESPONSES)

_CONSOLE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


class ConsoleFiles(StaticFiles):
    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers.update(_CONSOLE_HEADERS)
        return response


console = ConsoleFiles(directory=str(files("inkproof") / "console" / "static"), check_dir=False)


@router.get("/", include_in_schema=False)
async def get_console(request: Request) -> Response:
    return await console.get_response("index.html", request.scope)


@router.get("/healthz")
async def check_alive() -> dict[str, str]:
    """200 once the process is up."""
    return {"status": "ok"}


@router.get("/readyz")
def check_ready(service: ContainerDep) -> dict[str, str]:
    """200 while the model is loaded and the database responds."""
    service.check_readable()
    return {"status": "ok"}
