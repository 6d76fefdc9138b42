"""Trials and their summary, with injected scores."""

import pytest

from inkproof.evaluation.datasets import DatasetWriter, StoredImage
from inkproof.evaluation.protocols import TrialPlan, run_writer_trials
from inkproof.evaluation.summary import summarize_trials
from inkproof.evaluation.systems import EngineSystem
from tests.support.fake_engine import (
    FakeEngine,
    copy_file,
    create_file,
    create_forged_file,
    create_genuine_file,
    create_sample_files,
)

SAMPLES = create_sample_files(count=8)


@pytest.fixture
def evaluate_files(tmp_path):
    def write_files(contents):
        paths = [tmp_path / str(hash(content)) for content in contents]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)
        return tuple(paths)

    def evaluate_files(genuine, forged=(), is_stored=False):
        load_files = (lambda contents: tuple(map(StoredImage, contents))) if is_stored else write_files
        writer = DatasetWriter("bank", "ann", load_files(genuine), load_files(forged))
        impostors = load_files([create_genuine_file("bob")])
        return summarize_trials(
            run_writer_trials(EngineSystem(FakeEngine()), TrialPlan(use_first=True), writer, impostors)
        )

    return evaluate_files


def test_frr_counts_every_rejection_of_the_service(evaluate_files):
    accepted = [create_genuine_file(), create_genuine_file(is_confident=False)]
    rejected = [copy_file(SAMPLES[0]), create_genuine_file(defects=["cut_off"]), create_file()]
    summary = evaluate_files([*SAMPLES, *accepted, *rejected], [create_forged_file(), create_forged_file(score=1)])
    row = summary.rows["bank"]
    assert (row["frr"], row["refused"], row["far_skilled"], row["far_random"]) == pytest.approx((60, 20, 50, 0))
    assert summary.limitations == []


def test_failed_enrollment_rejects_all_probes(evaluate_files):
    summary = evaluate_files([create_genuine_file("bob"), *SAMPLES, create_genuine_file()])
    assert summary.rows["bank"]["refused"] == 100


def test_summary_of_store_states_limitations(evaluate_files):
    summary = evaluate_files([*SAMPLES, create_genuine_file()], is_stored=True)
    assert summary.rows["bank"]["frr"] == 0
    store_note, forgery_note = summary.limitations
    assert "cannot be measured from the store" in store_note and "no forgeries" in forgery_note
