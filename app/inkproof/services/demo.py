"""Synthetic users for an empty console."""

from contextlib import suppress
from typing import Literal

from inkproof.answers import DemoUser, Key
from inkproof.inference.documents import Document, number_documents
from inkproof.services.container import ServiceContainer
from inkproof.services.enrollment.service import EnrollRequest, enroll_user
from inkproof.services.errors import ConflictError, NotFoundError

DemoKind = Literal["genuine", "forged"]

_SAMPLE_INDICES = range(5)
_PROBE_INDICES: dict[DemoKind, range] = {"genuine": range(5, 8), "forged": range(3)}
_USER_NUMBERS = range(1, 4)


def enroll_demo_users(service: ServiceContainer, actor: str) -> list[DemoUser]:
    demo_users = []
    for number in _USER_NUMBERS:
        paths = {
            kind: [f"/demo/{number}/{kind}/{index}" for index in indices] for kind, indices in _PROBE_INDICES.items()
        }
        user = DemoUser(user_id=f"made-up-{number}", genuine=paths["genuine"], forged=paths["forged"])
        documents = [
            Document(f"{index}.png", service.run_in_pool(_render_signature, number, "genuine", index))
            for index in _SAMPLE_INDICES
        ]
        with suppress(ConflictError):
            enroll_user(
                service, Key(name=actor, rights=["enroll"]), EnrollRequest(user.user_id, number_documents(documents))
            )
        demo_users.append(user)
    return demo_users


def render_demo_probe(service: ServiceContainer, number: int, kind: DemoKind, index: int) -> bytes:
    if number not in _USER_NUMBERS or index not in _PROBE_INDICES[kind]:
        raise NotFoundError("not_found", "There is no such demo image. POST /demo lists them.")
    return service.run_in_pool(_render_cheque, number, kind, index)


def _render_signature(number: int, kind: DemoKind, index: int) -> bytes:
    from inkproof.synthetic import specimens  # imported late, because most installations never use the demo

    render = specimens.render_genuine_png if kind == "genuine" else specimens.render_forged_png
    return render(specimens.DEMO_WRITERS[number - 1], index)


def _render_cheque(number: int, kind: DemoKind, index: int) -> bytes:
    from inkproof.synthetic.sample_documents import render_cheque

    return render_cheque([_render_signature(number, kind, index)], seed=10 * number + index).to_png()
