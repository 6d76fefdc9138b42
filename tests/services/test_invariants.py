"""A seeded, stateful property test: random sequences of requests never accept a cheque wrongly or lose a document."""

import random
from collections import Counter
from dataclasses import dataclass, replace

import pytest

from inkproof.services.backup import create_backup, restore_backup
from tests.support.fake_engine import (
    FakeSignature,
    copy_file,
    create_file,
    create_sample_files,
)
from tests.support.workflows import (
    post_cheque,
    save_account,
)

WRITERS = ("ann", "bob", "cy")
USER_IDS = ("1", "2", "3", "4")
SLOW_RUNS = [pytest.param(seed, 150, marks=pytest.mark.slow) for seed in range(1, 7)]


@dataclass
class Cheque:
    """A submitted document, with the rule that applied to it in terms of writers."""

    content: bytes
    signatures: list
    amount: str
    reference: str
    rule: tuple = None  # (signer writers, signature count, required writers)
    verification_id: str = None


class Bank:
    """Sends random requests, and models the users and the account apart from the service."""

    def __init__(self, api, seed, directory):
        self.api, self.rng, self.directory = api, random.Random(seed), directory
        self.writers = {}  # by user id; a person who enrolls again after an erasure is a new writer
        self.rules = {}  # by amount
        self.erased_writers, self.cheques, self.signatures = set(), [], []
        self.vouched_writers, self.paying_ids = {}, {}  # by verification id; by act of signing
        self.snapshot, self.statuses = None, Counter()
        for _ in WRITERS:
            self.enroll_user()
        self.save_account()

    def enroll_user(self):
        if free_ids := [user_id for user_id in USER_IDS if user_id not in self.writers]:
            self.writers[free_ids[0]] = writer = f"writer {self.rng.random()}"
            self.api.enroll(free_ids[0], create_sample_files(writer, 1)).raise_for_status()

    def rename_user(self):
        old_id, new_id = self.rng.choice(USER_IDS), self.rng.choice(USER_IDS)
        if self.api.patch(f"/users/{old_id}", json={"user_id": new_id}).is_success:
            self.writers[new_id] = self.writers.pop(old_id)

    def erase_user(self):
        user_id = self.rng.choice(USER_IDS)
        if len(self.writers) > 2 and self.api.delete(f"/users/{user_id}").is_success:
            self.erased_writers.add(self.writers.pop(user_id))

    def save_account(self):
        signers = self.rng.sample(sorted(self.writers), min(len(self.writers), 3))
        if len(signers) < 2:
            return
        rules = [{"up_to": "10", "signatures": 1, "required": signers[: self.rng.randint(0, 1)]}]
        rules.append({"signatures": 2, "required": signers[: self.rng.randint(0, 2)]})
        save_account(self.api, *rules, signers=signers).raise_for_status()
        for amount, rule in zip(("10", "20"), rules, strict=True):
            signer_writers, required = (
                {self.writers[user_id] for user_id in ids} for ids in (signers, rule["required"])
            )
            self.rules[amount] = signer_writers, rule["signatures"], required

    def verify_new_cheque(self):
        signatures = []
        for _ in range(self.rng.choice([0, 1, 1, 2, 2, 2, 3])):
            if self.signatures and self.rng.random() < 0.3:
                signatures.append(self.rng.choice(self.signatures[-6:]))
                continue
            writer = self.rng.choice([*self.writers.values(), "impostor"])
            self.signatures.append(
                FakeSignature(writer, self.rng.choice([8, 8, 8, 0.3, -0.3, -6]), page=self.rng.choice([1] * 9 + [2]))
            )
            signatures.append(self.signatures[-1])
        self.cheques.append(
            Cheque(create_file(*signatures), signatures, self.rng.choice(["10", "20"]), self.rng.choice("ab"))
        )
        self.send_cheque(self.cheques[-1])

    def replay_paid_cheque(self):
        """Send a rescan of a paid cheque, and have a reviewer call it genuine."""
        if paid := [cheque for cheque in self.cheques if id(cheque) in self.paying_ids.values()]:
            original = self.rng.choice(paid)
            self.cheques.append(replace(original, content=copy_file(original.content), verification_id=None))
            self.send_cheque(self.cheques[-1])
            self.post_verdict(f"/outcomes/{self.cheques[-1].verification_id}/overrule", ["genuine"])

    def repeat_cheque(self):
        if self.cheques:
            self.send_cheque(self.rng.choice(self.cheques))

    def send_cheque(self, cheque):
        queue = self.rng.choice(["doubtful", "rejections", "all"])
        result = post_cheque(self.api, cheque.content, cheque.amount, reference=cheque.reference, queue=queue).json()
        verification_id = result.get("id") or result["verification_id"]
        assert result.get("repeat", False) == (verification_id == cheque.verification_id)
        if not result.get("repeat"):
            cheque.verification_id, cheque.rule = verification_id, self.rules[cheque.amount]

    def submit_verdict(self):
        if reviews := self.api.list_items("/reviews"):
            self.post_verdict(f"/reviews/{self.rng.choice(reviews)['id']}/verdict")

    def correct_verdict(self):
        if events := self.api.list_items("/audit", action="review"):
            self.post_verdict(f"/reviews/{self.rng.choice(events)['details']['verification']}/correction")

    def overrule_outcome(self):
        if cheques := [cheque for cheque in self.cheques if cheque.verification_id]:
            self.post_verdict(f"/outcomes/{self.rng.choice(cheques).verification_id}/overrule")

    def post_verdict(self, path, verdicts=("genuine", "genuine", "genuine", "cured", "forged", "mismatch")):
        body = {
            "verdict": self.rng.choice(verdicts),
            "note": "-",
        }
        if self.rng.random() < 0.3:
            body["signers"] = self.rng.sample(sorted(self.writers), min(2, len(self.writers)))
        response = self.api.post(path, json=body)
        assert response.status_code in (200, 404, 409, 422), response.text
        self.statuses[response.json().get("code")] += 1
        if response.is_success:
            case = self.api.get_json(f"/outcomes/{path.split('/')[2]}/case")
            vouched = self.vouched_writers.setdefault(case["id"], set())
            vouched |= {self.writers[user_id] for user_id in body.get("signers", [])}
            # A reviewer who calls a signature genuine vouches for the signer whom it is shown beside.
            accepted_items = [item for item in case["items"] if item["verdict"] in ("genuine", "cured")]
            vouched |= {self.writers[item["current_user_id"]] for item in accepted_items if item["current_user_id"]}

    def create_backup(self):
        path = self.directory / f"backup {self.rng.random()}"
        create_backup(self.api.service, path, lambda _: None)
        records = [(cheque, cheque.verification_id, cheque.rule) for cheque in self.cheques]
        self.snapshot = path, dict(self.writers), dict(self.rules), records

    def restore_backup(self):
        if self.snapshot:
            path, writers, rules, records = self.snapshot
            restore_backup(self.api.service, path, True, lambda _: None)
            self.writers = {user_id: writer for user_id, writer in writers.items() if writer not in self.erased_writers}
            self.rules = dict(rules)
            for cheque in self.cheques:
                cheque.verification_id = None
            for cheque, verification_id, rule in records:
                cheque.verification_id, cheque.rule = verification_id, rule

    def check_invariants(self):
        outcomes = {outcome["id"]: outcome for outcome in self.api.list_items("/outcomes", limit=500)}
        cheques = [cheque for cheque in self.cheques if cheque.verification_id]
        assert sorted(outcomes) == sorted(cheque.verification_id for cheque in cheques), "one outcome per document"
        waiting_ids = {review["document_id"] for review in self.api.list_items("/reviews", limit=500)}
        assert waiting_ids == {outcome["id"] for outcome in outcomes.values() if outcome["status"] == "waiting"}
        for cheque in cheques:
            if outcomes[cheque.verification_id]["final_decision"] == "accept":
                self.check_accepted_cheque(cheque, outcomes[cheque.verification_id])

    def check_accepted_cheque(self, cheque, outcome):
        signers, signature_count, required = cheque.rule
        front = [signature for signature in cheque.signatures if signature.page == 1 and signature.writer in signers]
        if outcome["status"] == "automatic":
            front = [signature for signature in front if signature.score >= 0]
        vouched = self.vouched_writers.get(cheque.verification_id, set())
        writers = {signature.writer for signature in front} | (vouched & signers)
        assert len(writers) >= signature_count and writers >= required, "the rule is met by distinct signers"
        self.statuses["accepted"] += 1
        case = self.api.get_json(f"/outcomes/{cheque.verification_id}/case") if outcome["status"] == "decided" else None
        for signature in front:
            is_best = signature is max(
                (other for other in front if other.writer == signature.writer), key=lambda other: other.score
            )
            if is_best and self.is_counted(signature, case):
                assert self.paying_ids.setdefault(signature.act, id(cheque)) == id(cheque), (
                    "no act of signing pays twice"
                )

    def is_counted(self, signature, case):
        """An erased signer's fingerprints are gone, so only a reviewer can still accept a copy of their signature."""
        if case is None:
            return True
        user_id = next((user_id for user_id, writer in self.writers.items() if writer == signature.writer), None)
        items = [item for item in case["items"] if user_id and item["current_user_id"] == user_id]
        is_accepted = any(
            item["verdict"] in ("genuine", "cured") or (item["status"], item["decision"]) == ("automatic", "accept")
            for item in items
        )
        return bool(items) and (user_id in case["confirmed_signers"] or (is_accepted and not case["overruled"]))


OPERATION_WEIGHTS = {
    Bank.verify_new_cheque: 8,
    Bank.replay_paid_cheque: 3,
    Bank.repeat_cheque: 3,
    Bank.submit_verdict: 8,
    Bank.correct_verdict: 3,
    Bank.overrule_outcome: 3,
    Bank.enroll_user: 1,
    Bank.rename_user: 2,
    Bank.erase_user: 0.5,
    Bank.save_account: 1,
    Bank.create_backup: 0.5,
    Bank.restore_backup: 0.5,
}


@pytest.mark.parametrize("seed, step_count", [(0, 80), *SLOW_RUNS])
def test_random_operations_keep_invariants(open_fake_api, database_url, tmp_path, seed, step_count):
    bank = Bank(
        open_fake_api(database_url=database_url, max_rejects_per_hour=6), f"{seed} {database_url[:6]}", tmp_path
    )
    for operation in bank.rng.choices(list(OPERATION_WEIGHTS), list(OPERATION_WEIGHTS.values()), k=step_count):
        operation(bank)
        bank.check_invariants()
    assert bank.statuses["accepted"] and bank.statuses[None], "the sequence accepts cheques and applies verdicts"
