"""The monitoring report."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import HTMLResponse

from inkproof.answers import MonitoringReport
from inkproof.api.security import ContainerDep, create_secured_router, require_rights
from inkproof.services.monitoring.page import render_monitoring_page
from inkproof.services.monitoring.report import build_report

router = create_secured_router("monitoring")

WeekCount = Annotated[int, Query(ge=1, le=104, description="How many weeks to cover, the current one included.")]
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"}


@router.get("/monitoring", openapi_extra=require_rights("read"))
def get_monitoring_report(container: ContainerDep, weeks: WeekCount = 12) -> MonitoringReport:
    """Volumes, scores, the queue and reviewers' disagreement with the model, by week and capture channel."""
    return build_report(container, weeks)


@router.get("/monitoring/report", response_class=HTMLResponse, openapi_extra=require_rights("read"))
def get_monitoring_page(container: ContainerDep, weeks: WeekCount = 12) -> HTMLResponse:
    """The same report as one HTML file with plots."""
    return HTMLResponse(render_monitoring_page(build_report(container, weeks)), headers=_PAGE_HEADERS)
