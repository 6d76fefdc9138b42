"""The public `SignatureVerifier` and `Template`, with the shipped model."""

import csv
import io
import os
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from inkproof import InkproofError, Picture, SignatureVerifier, Template
from inkproof.inference import verifier as verifier_module
from inkproof.inference.bundle import TRAINING_FILE, write_manifest
from inkproof.resources import get_resource_directory

ROOT = Path(__file__).parents[2]
CARD, CHEQUE, CROP = (ROOT / "examples" / name for name in ("card.png", "cheque.jpg", "genuine.png"))
MANUAL = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def verifier():
    return SignatureVerifier()


@pytest.fixture(scope="module")
def template(verifier):
    return verifier.enroll([CARD])


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    return tmp_path


def run_command(arguments, directory):
    environment = os.environ | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
    completed = subprocess.run(arguments, cwd=directory, env=environment, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr
    return completed.stdout


def copy_bundle_with_new_id(directory):
    shutil.copytree(get_resource_directory("models"), directory, dirs_exist_ok=True)
    with (directory / TRAINING_FILE).open("a") as file:
        file.write("\n")
    write_manifest(directory)
    return directory


def test_verify_matches_service(verifier, template, api):
    enrollment = api.enroll("ann", [CARD.read_bytes()]).json()
    assert template.stability.predicted_eer == enrollment["stability"]["predicted_eer"]
    assert template.stability.entropy == enrollment["stability"]["entropy"]
    fields = {"score", "threshold", "decision", "review", "reasons", "page", "region", "reliability", "model"}
    for path in (CHEQUE, ROOT / "examples" / "forged-cheque.jpg", CARD):
        response = api.verify(path.read_bytes()).json()
        expected = {name: response[name] for name in fields}
        assert verifier.verify(template, path).model_dump(mode="json", include=fields) == expected


def test_compare_equals_enroll_and_verify(verifier, template):
    result = verifier.compare([CARD, CARD], CHEQUE)
    assert result.score == pytest.approx(verifier.verify(template, CHEQUE).score, abs=0.5)
    assert [warning.code for warning in result.warnings].count("duplicate_sample") == len(template.samples)


def test_verify_accepts_every_source_type(verifier, template):
    with CROP.open("rb") as file, Image.open(CROP) as image:
        sources = [CROP, str(CROP), CROP.read_bytes(), file, image, np.asarray(image), Picture(CROP, page=1)]
        assert len({verifier.verify(template, source).score for source in sources}) == 1


@pytest.mark.parametrize(
    ("image", "error_type", "message"),
    [
        (b"%!PS", InkproofError, "^image: "),
        (Picture(CHEQUE, page=2), InkproofError, r"^cheque\.jpg: .*page"),
        (ROOT / "missing.png", FileNotFoundError, r"missing\.png"),
        (Picture(CHEQUE, region=(10, 20, 300, 90)), ValueError, "fractions"),
        (7, TypeError, "got int"),
    ],
)
def test_verify_raises_picklable_error(verifier, template, image, error_type, message):
    with pytest.raises(error_type, match=message) as error:
        verifier.verify(template, image)
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


def test_invalid_arguments_are_named(verifier):
    with pytest.raises(InkproofError, match="at least 1 image"):
        verifier.enroll([])
    with pytest.raises(TypeError, match="expected a Template"):
        verifier.verify([CARD], CHEQUE)
    with pytest.raises(InkproofError, match="operating_point: Choose one of lenient, balanced"):
        SignatureVerifier(operating_point="harsh")


def test_operating_point_sets_threshold(verifier, template):
    strict = SignatureVerifier(operating_point="strict")
    assert strict.verify(template, CROP).threshold > verifier.verify(template, CROP).threshold


def test_template_round_trip_keeps_score_and_images(verifier, template):
    restored = Template.from_bytes(template.to_bytes())
    assert restored == template and verifier.verify(restored, CROP).score == verifier.verify(template, CROP).score
    assert [Image.open(io.BytesIO(image)).format for image in restored.images] == ["JPEG"] * 6


def test_corrupt_template_is_refused_or_intact(template):
    content, rng = template.to_bytes(), np.random.default_rng(0)
    with zipfile.ZipFile(empty_archive := io.BytesIO(), "w"):
        pass
    for invalid in (b"", CROP.read_bytes(), content[:-100], empty_archive.getvalue(), pickle.dumps("text")):
        with pytest.raises(InkproofError, match=r"not the output of Template\.to_bytes"):
            Template.from_bytes(invalid)
    for index in [*rng.integers(len(content), size=50), *rng.integers(-800, 100, size=400)]:
        mutated = bytearray(content)
        mutated[index] ^= int(rng.integers(1, 256))
        try:
            assert Template.from_bytes(bytes(mutated)) == template
        except InkproofError as error:
            assert error.code == "invalid_template"


def test_template_of_other_bundle_is_refused_until_reenrolled(verifier, template, tmp_path):
    other = SignatureVerifier(copy_bundle_with_new_id(tmp_path))
    with pytest.raises(InkproofError, match=f"{template.model}.*{other.model_id}.*reenroll") as error:
        other.verify(template, CROP)
    assert error.value.code == "model_mismatch"
    converted = other.reenroll(template)
    assert len(converted.samples) == len(template.samples)
    assert other.verify(converted, CROP).score == pytest.approx(verifier.verify(template, CROP).score, abs=1.5)


def test_pickled_objects_share_one_engine(verifier, template, monkeypatch):
    result = verifier.verify(template, CROP)
    assert max(len(pickle.dumps(verifier)), len(pickle.dumps(result))) < 2000
    monkeypatch.setattr(verifier_module, "Engine", None)  # a second load would fail
    verifier_copy, template_copy, result_copy = pickle.loads(pickle.dumps((verifier, template, result)))
    assert result_copy == result and verifier_copy.verify(template_copy, CROP).score == result.score


def test_unpickled_verifier_refuses_changed_bundle(tmp_path):
    pickled = pickle.dumps(SignatureVerifier(copy_bundle_with_new_id(tmp_path)))
    shutil.copytree(get_resource_directory("models"), tmp_path, dirs_exist_ok=True)
    verifier_module._load_engine.cache_clear()  # as in a new process
    with pytest.raises(InkproofError, match="same bundle on every worker") as error:
        pickle.loads(pickled).detect(CROP)
    assert pickle.loads(pickle.dumps(error.value)).code == "bad_bundle"


def test_result_html_shows_evidence_and_escapes_file_names(verifier, template):
    file = io.BytesIO(CROP.read_bytes())
    file.name = "<script>.png"
    page = verifier.compare([file, file], CHEQUE)._repr_html_()
    assert page.count('<img src="data:image/png') == 4 and "&lt;script&gt;" in page and "<script>" not in page
    explained = verifier.verify(template, CROP, explain=True)
    assert explained.evidence.heat_map in pickle.loads(pickle.dumps(explained))._repr_html_()


def test_manual_recipe_runs_without_server_libraries(workspace):
    (recipe,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    check = "import sys; print({'fastapi', 'starlette', 'sqlalchemy', 'torch', 'httpx2'} & set(sys.modules))"
    enrolled, genuine, forged, detected, error, modules = run_command(
        [sys.executable, "-c", recipe + check], workspace
    ).splitlines()
    assert enrolled.startswith("6 0.") and detected.startswith("1 (0.") and error.startswith("no_signature ")
    assert (genuine.split()[1], forged.split()[1], modules) == ("accept", "reject", "set()")


def test_manual_dask_recipe_runs_on_local_cluster(verifier, template, workspace):
    pytest.importorskip("distributed", reason="the dask extra is not installed")
    (recipe,) = re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)
    extra_rows = "004,documents.csv,examples/cheque.jpg\n005,examples/card.png,documents.csv\n006,,\nEND\n"
    run_command(["sh", "-ec", recipe.replace("\nEND\n", "\n" + extra_rows)], workspace)
    with (workspace / "results.csv").open(newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["id"])
    assert [(row["id"], row["decision"], row["error"]) for row in rows] == [
        ("001", "accept", ""),
        ("002", "reject", ""),
        ("003", "error", "unreadable_file"),
        ("004", "error", "not_a_picture"),
        ("005", "error", "not_a_picture"),
        ("006", "error", "unreadable_file"),
    ]
    assert float(rows[0]["score"]) == pytest.approx(verifier.verify(template, CHEQUE).score)
