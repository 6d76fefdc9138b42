"""Runs docs/recipes.md from top to bottom, on synthetic documents."""

import re
import shlex
from functools import cache
from pathlib import Path

import pytest

from inkproof.synthetic.sample_documents import (
    render_ballot_envelope,
    render_cheque,
    render_letter,
    render_signature_card,
    to_pdf,
)
from inkproof.synthetic.specimens import FIRST_EASY_WRITER, render_genuine_png
from tests.batch.tables import read_table
from tests.support.servers import Server

RECIPES = (Path(__file__).parents[3] / "docs/recipes.md").read_text(encoding="utf-8")
# A manifest or an account definition follows the sentence that names its file.
EMBEDDED_FILE = re.compile(r"`(\w+\.(?:csv|json))`[^`]*```(?:csv|json)\n(.*?)```", re.DOTALL)
COMMAND = re.compile(r"^inkproof (.*)", re.MULTILINE)


def render_signature(writer, index):
    return render_genuine_png(FIRST_EASY_WRITER + writer, index)


@cache
def generate_files():
    cards = {"cards/0042.png": 0, "cards/0043.png": 1, "forms/1001.png": 2, "forms/1002.png": 3}
    documents = {
        name: render_signature_card([render_signature(writer, index) for index in range(4)])
        for name, writer in cards.items()
    } | {
        "cheques/100231.png": render_cheque([render_signature(0, 4), render_signature(1, 4)]),
        "cheques/100232.png": render_cheque([render_signature(1, 5)], amount="80.00"),
        "cheques/100233.png": render_cheque([render_signature(0, 5)]),
        "envelopes/17.png": render_ballot_envelope(render_signature(2, 4)),
        "envelopes/18.png": render_ballot_envelope(None),
        "letter.png": render_letter([render_signature(0, 6)]),
    }
    contract = to_pdf([render_letter([]), render_letter([render_signature(0, 7), render_signature(4, 0)], seed=1)])
    embedded_files = {name: text.encode() for name, text in EMBEDDED_FILE.findall(RECIPES)}
    return (
        {name: document.to_png() for name, document in documents.items()} | {"contract.pdf": contract} | embedded_files
    )


@pytest.fixture(scope="module")
def recipe_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("recipes") / "data") as server:
        yield server


@pytest.fixture
def run_recipe(inkproof, recipe_server, tmp_path, monkeypatch):
    """Run the commands under `headings`. Return the output of each, by its first word."""
    monkeypatch.chdir(tmp_path)

    def run_commands(*headings):
        stdout_by_command, review_id = {}, ""
        sections = [section for section in RECIPES.split("\n## ") if section.startswith(headings)]
        for command in COMMAND.findall("".join(sections)):
            completed = inkproof(*shlex.split(command.replace("$ID", review_id)), url=recipe_server.url)
            assert completed.exit_code in (0, 1, 3), f"{command}: {completed.stderr}"
            stdout_by_command[command.split()[0]] = completed.stdout
            if command == "reviews claim":
                review_id = read_table(Path("checked.csv"))[0]["id"]  # the rows of a batch are queued in any order
        return stdout_by_command

    for name, content in generate_files().items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    return run_commands


def test_cheque_and_contract_recipes(run_recipe):
    stdout_by_command = run_recipe("Cheques", "Contracts")
    cleared = [(row["Payee"], row["error"]) for row in read_table(Path("cleared.csv"))]
    assert cleared == [("Acme Ltd", ""), ("J. Okafor", "")]
    assert stdout_by_command["detect"].count("- page 2") == 2 and "on page 2" in stdout_by_command["compare"]
    assert "- 0042:" in stdout_by_command["search"]


def test_ballot_envelope_recipe(run_recipe):
    run_recipe("Ballot envelopes")
    assert [row["status"] for row in read_table(Path("enrolled.csv"))] == ["enrolled"] * 2
    signed, unsigned = read_table(Path("checked.csv"))
    assert (signed["page"], signed["review"], signed["status"], signed["verdict"]) == ("1", "true", "accepted", "cured")
    assert (unsigned["status"], unsigned["error"], unsigned["review"]) == ("error", "no_signature", "true")
    assert [row["reference"] for row in read_table(Path("cure-list.csv"))] == ["E-000017"]
    assert "review" in {row["action"] for row in read_table(Path("audit.csv"))}


def test_cash_letter_recipe(run_recipe):
    queue = run_recipe("Cash letters")["reviews"]
    rows = read_table(Path("day.csv"))
    assert [row["error"] or row["decision"] for row in rows] == [
        *("accept", "accept", "reject", "reject"),
        *("no_image", "unreadable_micr", "unknown_account", "duplicate_item"),
    ]
    assert [rows[0][name] for name in ("account", "reference", "amount")] == ["0000420017", "001001", "125.50"]
    assert all(row["review"] == "true" and row["id"] for row in rows[2:])
    assert rows[4]["id"] in queue and rows[7]["id"] in queue
