import json
import re
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from inkproof.cli.main import app
from inkproof.inference.bundle import InvalidBundleError
from inkproof.inference.engine import Engine
from tests.support.model import get_engine


def run_command(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments), "--jobs", "1"])


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dataset") / "synthetic"
    assert (
        run_command("synth", directory, "--writers", 5, "--genuine", 10, "--forged", 3, "--first", 300).exit_code == 0
    )
    return directory


def run_evaluation(dataset, *options):
    result = run_command("evaluate", dataset, "--json", "--trials", 1, *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_evaluate_compares_systems_and_writes_one_self_contained_page(dataset, tmp_path):
    names = ["inkproof", "inkproof-no-svm", "inkproof-no-matching", "geometric-hmm", "lbp-svm", "lbp-ldp-lssvm"]
    systems = [word for name in names for word in ("--system", name)]
    results = run_evaluation(dataset, *systems, "--first", "--report", tmp_path / "report.html")
    for name in names:
        row = results[name]["rows"]["mean"]
        assert row["eer_random"] < 35 and row["eer_low"] <= row["eer"] <= row["eer_high"], name
    assert results["inkproof"]["rows"]["synthetic"]["far_random"] == 0
    page = (tmp_path / "report.html").read_text()
    assert all(f"Scores of {name}" in page for name in names)
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) == {"data"}


def test_evaluate_counts_a_refusal_as_an_error(dataset, tmp_path):
    corrupted = shutil.copytree(dataset, tmp_path / "corrupted")
    for path in corrupted.glob("*/genuine/09.jpg"):
        path.write_bytes(b"not an image")
    row = run_evaluation(corrupted, "--first")["inkproof"]["rows"]["mean"]
    assert row["refused"] == 50 and row["frr"] >= 50


def test_calibrate_puts_the_default_threshold_at_the_equal_error_point(dataset, tmp_path):
    assert run_command("calibrate", dataset, "--out", tmp_path).exit_code == 0
    calibrated = Engine(tmp_path)
    balanced = calibrated.calibration.operating_points["balanced"]
    assert calibrated.model_id != get_engine().model_id and calibrated.calibration.writers == 5
    assert balanced.frr == pytest.approx(balanced.far_skilled, abs=0.02)
    assert "already holds a bundle" in run_command("calibrate", dataset, "--out", tmp_path).output


def test_calibrate_without_forgeries_says_what_it_could_set(dataset, tmp_path):
    genuine = shutil.copytree(dataset, tmp_path / "genuine-only", ignore=shutil.ignore_patterns("forged"))
    assert "skilled forgeries is unknown" in run_command("calibrate", genuine, "--out", tmp_path / "bundle").stdout
    calibrated, shipped = Engine(tmp_path / "bundle").calibration, get_engine().calibration
    assert calibrated.scorers == shipped.scorers and calibrated.operating_points["balanced"].far_skilled is None
    assert calibrated.operating_points["balanced"].frr == pytest.approx(
        shipped.operating_points["balanced"].frr, abs=0.02
    )


def test_three_genuine_signatures_a_person_are_enough_to_evaluate_and_calibrate(dataset, tmp_path):
    few = shutil.copytree(dataset, tmp_path / "few", ignore=shutil.ignore_patterns("forged", "0[3-9].jpg"))
    result = run_command("evaluate", few, "--json", "--report", tmp_path / "report.html")
    assert "with 2 references" in result.stderr and "far_skilled and the forecast cannot be measured" in result.stderr
    assert set(json.loads(result.stdout)["inkproof"]["rows"]["mean"]) == {"eer_random", "frr", "far_random", "refused"}
    assert "with 2 references each" in run_command("calibrate", few, "--out", tmp_path / "bundle").stdout


def test_evaluate_and_calibrate_read_the_store(dataset, api, tmp_path, monkeypatch):
    for writer in sorted(dataset.iterdir()):
        images = [("images", (path.name, path.read_bytes())) for path in sorted(writer.glob("genuine/*"))[:4]]
        api.post("/enroll", data={"user_id": writer.name}, files=images).raise_for_status()
    monkeypatch.setenv("INKPROOF_DATA_DIR", str(tmp_path / "data"))
    result = run_command("evaluate", "--store", "--json", "--trials", 2)
    assert json.loads(result.stdout)["inkproof"]["rows"]["store"]["refused"] == 0
    assert "cannot be measured from the store" in result.stderr
    assert "Calibrated on 5 writers" in run_command("calibrate", "--store", "--out", tmp_path / "bundle").stdout


@pytest.mark.parametrize(("bundle_format", "shipped_threshold"), [(2, 0.05), (3, 0.0)])
def test_convert_model_keeps_stricter_thresholds(bundle_format, shipped_threshold, tmp_path):
    # Calibrated by that release. Its networks are not read, so the fixture omits them.
    source = Path(__file__).with_name(f"bundle-{bundle_format}")
    with pytest.raises(InvalidBundleError, match="inkproof convert-model"):
        Engine(source)
    assert CliRunner().invoke(app, ["convert-model", str(source), "--out", str(tmp_path)]).exit_code == 0
    source_threshold = json.loads((source / "calibration.json").read_text())["operating_points"]["balanced"][
        "threshold"
    ]
    converted, shipped = (engine.calibration.operating_points for engine in (Engine(tmp_path), get_engine()))
    increases = {name: converted[name].threshold - shipped[name].threshold for name in shipped}
    assert increases["balanced"] == pytest.approx(max(source_threshold - shipped_threshold, 0), abs=0.051)
    assert min(increases.values()) >= 0 < max(increases.values())


def test_calibrate_rejects_small_dataset(dataset, tmp_path):
    result = run_command("calibrate", dataset / "00300", "--out", tmp_path)
    assert result.exit_code == 1 and "Calibration needs 5 writers" in result.output
