"""The interactive API docs. Their scripts come from a package instead of a CDN, and send no telemetry."""

from importlib.resources import files
from typing import Any

from fastapi import FastAPI
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from inkproof.api import errors
from inkproof.api.security import SECURITY_SCHEMES


def install_docs(app: FastAPI) -> None:
    """Mount /docs. Every URL is relative, so the page works under any proxy path."""
    generate_schema = app.openapi

    def generate_full_schema() -> dict[str, Any]:
        document = generate_schema()
        document["components"]["securitySchemes"] = SECURITY_SCHEMES
        document["components"]["schemas"] |= errors.get_problem_schemas()
        return document

    app.openapi = generate_full_schema  # type: ignore[method-assign]
    app.mount("/docs/static", StaticFiles(directory=str(files("fastapi_offline") / "static")))

    @app.get("/docs", include_in_schema=False)
    async def get_page() -> HTMLResponse:
        return get_swagger_ui_html(
            title=app.title,
            openapi_url="docs/openapi.json",
            swagger_js_url="docs/static/swagger-ui-bundle.js",
            swagger_css_url="docs/static/swagger-ui.css",
            swagger_favicon_url="static/icon.svg",
            swagger_ui_parameters={"validatorUrl": None},
        )

    @app.get("/docs/openapi.json", include_in_schema=False)
    def get_docs_schema() -> dict[str, Any]:
        document = app.openapi()
        schemas = {name: _add_empty_examples(schema) for name, schema in document["components"]["schemas"].items()}
        components = document["components"] | {"schemas": schemas}
        return document | {"servers": [{"url": ".."}], "components": components}


def _add_empty_examples(schema: dict[str, Any]) -> dict[str, Any]:
    """Give form fields empty examples; otherwise "Try it out" sends the word `string` in each."""
    if not schema.get("title", "").endswith("Form"):
        return schema
    fields = {
        name: {"example": field.get("default", [] if field.get("type") == "array" else "")} | field
        for name, field in schema["properties"].items()
    }
    return schema | {"properties": fields}
