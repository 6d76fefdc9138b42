"""The commands of the manual, run in order as a reader would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def commands(page):
    return "".join(re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL))


def run(script, folder, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "no_proxy": "*"} | variables
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_readme_enrolls_a_card_and_judges_two_cheques(start_server):
    server = start_server()
    calls = re.findall(r"^curl .*", commands("README.md") + commands("docs/pictures.md"), re.MULTILINE)
    answers = [
        json.loads(run(call.replace("http://127.0.0.1:8000", server.url), ROOT, KEY=server.key)) for call in calls
    ]
    enrolled, genuine, forged, stability, detected = answers
    assert (len(enrolled["samples"]), genuine["decision"], forged["decision"]) == (6, "accept", "reject")
    assert stability["user_id"] == "0042" and detected["signatures"][0]["region"] == genuine["region"]


@pytest.mark.slow
def test_the_commands_about_models_run_in_order(tmp_path):
    pytest.importorskip("torch", reason="torch is not installed")
    (tmp_path / "models").symlink_to(ROOT / "models")
    output = run(commands("docs/models.md"), tmp_path)
    assert "INKPROOF_MODEL=trained" in output and "Scores of lbp-svm" in (tmp_path / "report.html").read_text()


def test_monitoring_commands_report_a_verification(start_server, tmp_path):
    server = start_server()
    server.enroll("ann", [(ROOT / "examples/card.png").read_bytes()]).raise_for_status()
    server.verify((ROOT / "examples/cheque.jpg").read_bytes(), queue="all").raise_for_status()
    variables = {"URL": server.url, "KEY": server.key, "INKPROOF_URL": server.url, "INKPROOF_API_KEY": server.key}
    *table, report = run(commands("docs/monitoring.md"), tmp_path, **variables).splitlines()
    assert table[-1].startswith("Reviews waiting: 1;") and table[-3].split()[:2] == ["total", "1"]
    assert len(json.loads(report)["by_week"]) == 8
    assert "<svg" in (tmp_path / "monitoring.html").read_text(encoding="utf-8")
