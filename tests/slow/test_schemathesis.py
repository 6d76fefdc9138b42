import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import render_genuine

pytestmark = pytest.mark.slow


def test_no_generated_call_gets_a_500_or_an_undocumented_answer(start_server, database_url, tmp_path):
    server = start_server(DATABASE_URL=database_url)
    server.enroll("0")  # an id that the generator tries
    server.verify(render_genuine(0), "0")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--checks", checks]
    options = ["--header", f"Authorization: Bearer {server.key}", "--max-examples", "50", "--seed", "1"]
    options += ["--request-timeout", "120", "--suppress-health-check", "all"]
    run = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert '"status": 500' not in server.output
