import asyncio

import pytest

from inkproof.api import uploads
from inkproof.api.errors import HttpError
from inkproof.api.uploads import UPLOAD_BUDGET_BYTES, AdmissionController


def test_large_upload_waits_for_budget_and_small_one_is_admitted(monkeypatch):
    async def admit_request(size):
        async with controller.admit(size):
            pass

    async def run_requests():
        async with controller.admit(UPLOAD_BUDGET_BYTES) as shrink_reservation:
            waiting_task = asyncio.create_task(admit_request(2**20))
            await admit_request(1000)
            await asyncio.sleep(0)
            assert not waiting_task.done()
            shrink_reservation(UPLOAD_BUDGET_BYTES - 2**20)
            await waiting_task
            monkeypatch.setattr(uploads, "ADMISSION_TIMEOUT_SECONDS", 0)
            with pytest.raises(HttpError, match="queue"):
                await admit_request(2**20 + 1)
        await admit_request(UPLOAD_BUDGET_BYTES)

    controller = AdmissionController(max_requests=10)
    asyncio.run(run_requests())
    assert controller.request_count == 0


def test_stalled_upload_gets_408(monkeypatch):
    monkeypatch.setattr(uploads, "STALL_TIMEOUT_SECONDS", 0)
    request = uploads.BoundedRequest({"type": "http"}, receive=lambda: asyncio.Event().wait())
    with pytest.raises(HttpError) as error:
        asyncio.run(request.body())
    assert error.value.status == 408
