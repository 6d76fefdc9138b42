"""Signing rules, and the attribution of a document's signatures to signers. Pure; signers are internal ids."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import pairwise
from typing import Literal

from inkproof.answers import Reason, SigningRule
from inkproof.db.repositories.accounts import AccountRow, RuleRecord, SignerRow
from inkproof.db.repositories.verifications import Mandate
from inkproof.exceptions import InvalidInputError
from inkproof.inference.decision import (
    AttemptPenalty,
    BestMatch,
    DecisionContext,
    Policy,
    is_accepted_alone,
    is_signing_attempt,
    select_best_match,
)
from inkproof.inference.engine import ComparisonResult

NO_RULE = Reason(code="no_rule", message="No rule of this account covers the amount.")

Role = Literal[
    "attributed",  # it stands for the signer
    "repeated",  # the signer has a better signature
    "nearest",  # it resembles no signer, and is the best candidate for a signer who has no signature
    "unattributed",
    "other_page",
]


@dataclass(frozen=True)
class Attribution:
    """The role of one signature of the document."""

    signer: str  # the signer with the highest score
    role: Role
    match: BestMatch | None = None  # with the roles `attributed` and `nearest`


def validate_rules(signers: Sequence[str], rules: Sequence[SigningRule]) -> None:
    """Refuse a rule that can never be met or never apply: such a mistake may leave a weaker rule in force."""
    if len(set(signers)) < len(signers):
        raise InvalidInputError("invalid_rules", "signers: A user is named twice, and can sign only once.")
    for number, rule in enumerate(rules, 1):
        if message := _find_rule_error(rule, signers):
            raise InvalidInputError("invalid_rules", f"Rule {number} {message}")
    for number, (previous, rule) in enumerate(pairwise(rules), 2):
        if previous.up_to is None or (rule.up_to is not None and rule.up_to <= previous.up_to):
            raise InvalidInputError(
                "invalid_rules",
                f"Rule {number} would never apply. Order the rules by ascending `up_to`, and put one without it last.",
            )


def build_mandate(account: AccountRow, amount: Decimal) -> Mandate:
    """Return the account's signers with the first rule that covers `amount`."""
    rule = next((rule for rule in account.rules if rule.up_to is None or amount <= rule.up_to), None)
    return Mandate(signers=account.signers, rule=rule)


def describe_rule(rule: RuleRecord, signers: Sequence[SignerRow]) -> SigningRule:
    return SigningRule(
        **rule.model_dump(exclude={"required"}), required=[signers[index].user_id for index in rule.required]
    )


def get_rule_violations(mandate: Mandate, accepted_signers: Collection[str]) -> list[Reason]:
    """Return why the `accepted_signers` do not meet the rule. An empty list means that they do."""
    if mandate.rule is None:
        return [NO_RULE]
    reasons, rule = [], mandate.rule
    signer_count = len({signer.owner for signer in mandate.signers if signer.owner in accepted_signers})
    if signer_count < rule.signatures:
        message = f"Signers accepted: {signer_count}. This amount needs {rule.signatures}."
        reasons.append(Reason(code="too_few_signatures", message=message))
    required_signers = [mandate.signers[index] for index in rule.required]
    if missing_ids := [signer.user_id for signer in required_signers if signer.owner not in accepted_signers]:
        message = f"This amount needs an accepted signature of {', '.join(map(repr, missing_ids))}."
        reasons.append(Reason(code="required_signer_missing", message=message))
    return reasons


def attribute_signatures(
    comparisons: Sequence[Mapping[str, ComparisonResult]],
    pages: Sequence[int],
    mandate: Mandate,
    policy: Policy,
    penalty: AttemptPenalty,
) -> list[Attribution]:
    """Return the attribution of each signature, given its comparison with each signer and its page.

    A signature stands only for the signer with its highest score, so that one person cannot pass for two. Only the
    page that comes closest to meeting the rule counts. Every (signature, signer) pair that is a signing attempt, on
    any page, is a trial for a forger: scores are reduced by `penalty(trials - required signatures + 1)`.
    """
    nearest = [max(row.items(), key=lambda pair: pair[1].score) for row in comparisons]
    trial_count = sum(is_signing_attempt(result, policy) for row in comparisons for result in row.values())
    is_attempt = [is_signing_attempt(result, policy) for _, result in nearest]
    is_passed = [is_accepted_alone(result, policy) for _, result in nearest]
    indices = range(len(nearest))
    has_failed_attempts = any(is_attempt[index] and not is_passed[index] for index in indices)
    shared_penalty = penalty(trial_count - (mandate.rule.signatures if mandate.rule else 1) + 1)

    def rank_page(page: int) -> tuple[bool, int, int]:
        signers = {nearest[index][0] for index in indices if pages[index] == page and is_passed[index]}
        attempt_count = sum(is_attempt[index] for index in indices if pages[index] == page)
        return not get_rule_violations(mandate, signers), len(signers), attempt_count

    counted_page = max(sorted(set(pages)), key=rank_page, default=None)
    attributions = []
    for index, (signer, result) in enumerate(nearest):
        if pages[index] != counted_page:
            attributions.append(Attribution(signer, "other_page"))
            continue
        signer_indices = [other for other in indices if nearest[other][0] == signer]
        on_page = [other for other in signer_indices if pages[other] == counted_page]
        candidates = [other for other in on_page if is_attempt[other]] or on_page
        match = select_best_match([nearest[other][1] for other in candidates], policy, penalty)
        if match.comparison is not result:
            attributions.append(Attribution(signer, "repeated" if is_attempt[index] else "unattributed"))
            continue
        other_attempts = [other for other in signer_indices if is_attempt[other] and other != index]
        # Never less than the penalty of verifying this signer alone on the same document.
        context = DecisionContext(max(shared_penalty, penalty(1 + len(other_attempts))), has_failed_attempts)
        passed = [nearest[other][1] for other in other_attempts if is_passed[other]]
        failed = [nearest[other][1] for other in other_attempts if not is_passed[other]]
        match = replace(match, context=context, passed=passed, failed=failed)
        attributions.append(Attribution(signer, "attributed" if is_attempt[index] else "nearest", match))
    return attributions


def _find_rule_error(rule: SigningRule, signers: Sequence[str]) -> str | None:
    if rule.signatures > len(signers):
        return f"needs {rule.signatures} signatures, and the account has fewer signers."
    if unknown_ids := [user_id for user_id in rule.required if user_id not in signers]:
        return f"requires {unknown_ids[0]!r}, who is not among the signers."
    if len(set(rule.required)) < len(rule.required):
        return "requires a signer twice."
    if len(rule.required) > rule.signatures:
        return f"requires {len(rule.required)} signers, so `signatures` must be at least that."
    return None
