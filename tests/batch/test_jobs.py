import csv
import io
import random
import time
import tracemalloc
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inkproof.batch.jobs import InvalidJobError, open_results, run_job
from inkproof.spreadsheets import escape_csv_formula
from tests.batch.tables import read_table


class CountingJob:
    """A job whose results are the numbers below `row_count`, finished out of order."""

    columns = ("number", "status")

    def __init__(self, row_count, stop_at=None, fingerprint="counting", jitter=0.002):
        self.row_count, self.stop_at, self.fingerprint, self.jitter = row_count, stop_at, fingerprint, jitter

    def iter_tasks(self, run, skip_count):
        self.run_id, self.skip_count = run.id, skip_count
        return (partial(self.compute_result, number) for number in range(skip_count, self.row_count))

    def compute_result(self, number):
        if number == self.stop_at:
            raise ConnectionError
        if self.jitter:
            time.sleep(random.Random(number).uniform(0, self.jitter))
        return [{"number": number, "status": "done"}]


def run_counting_job(job, output_path, restart=False):
    return run_job(job, output_path, 4, restart, lambda done: None)


@pytest.fixture
def interrupted_path(tmp_path):
    with pytest.raises(ConnectionError):
        run_counting_job(CountingJob(50, stop_at=20), tmp_path / "out.csv")
    return tmp_path / "out.csv"


@pytest.mark.parametrize(("lost_bytes", "expected_row_count"), [(0, 20), (1, 19), (5, 19), (10_000, 0)])
def test_run_job_resumes_after_last_complete_row(interrupted_path, lost_bytes, expected_row_count):
    interrupted_path.write_bytes(interrupted_path.read_bytes()[: -lost_bytes or None])
    job = CountingJob(50)
    assert run_counting_job(job, interrupted_path) == {"done": 50}
    assert job.skip_count == expected_row_count
    assert [int(row["number"]) for row in read_table(interrupted_path)] == list(range(50))
    assert list(interrupted_path.parent.iterdir()) == [interrupted_path]


def test_run_job_refuses_unfinished_results_of_other_job(interrupted_path):
    other = CountingJob(3, fingerprint="other")
    with pytest.raises(InvalidJobError, match="--restart"):
        run_counting_job(other, interrupted_path)
    assert len(read_table(interrupted_path)) == 20
    assert run_counting_job(other, interrupted_path, restart=True) == {"done": 3}


def test_run_job_replaces_finished_results_only_with_restart(tmp_path):
    first, second, output_path = CountingJob(5), CountingJob(3), tmp_path / "out.csv"
    output_path.touch()  # as mktemp leaves it
    run_counting_job(first, output_path)
    with pytest.raises(InvalidJobError, match="exists already"):
        run_counting_job(second, output_path)
    assert len(read_table(output_path)) == 5
    run_counting_job(second, output_path, restart=True)
    assert len(read_table(output_path)) == 3 and second.run_id != first.run_id


def test_resumed_job_keeps_run_id(tmp_path):
    stopped, resumed = CountingJob(5, stop_at=0), CountingJob(5)
    with pytest.raises(ConnectionError):
        run_counting_job(stopped, tmp_path / "out.csv")
    run_counting_job(resumed, tmp_path / "out.csv")
    assert resumed.run_id == stopped.run_id


def test_run_job_refuses_concurrent_writer(tmp_path):
    def start_second_job(done):
        with pytest.raises(InvalidJobError, match="Another command"):
            run_counting_job(CountingJob(2), tmp_path / "out.csv")

    assert run_job(CountingJob(2), tmp_path / "out.csv", 1, False, start_second_job) == {"done": 2}


def test_run_job_memory_is_independent_of_row_count(tmp_path):
    tracemalloc.start()
    try:
        run_counting_job(CountingJob(5000, jitter=0), tmp_path / "out.csv")
        assert tracemalloc.get_traced_memory()[1] < 600_000
    finally:
        tracemalloc.stop()


def test_results_escape_text_and_keep_numbers(tmp_path):
    with open_results(tmp_path / "out.csv", ["status", "user_id", "score", "@debit"], "job", restart=False) as results:
        results.write_row({"status": "0042", "user_id": "=1+1", "score": -2.5, "@debit": "-12,50"})
    assert read_table(tmp_path / "out.csv") == [
        {"status": "0042", "user_id": "'=1+1", "score": "-2.5", "'@debit": "-12,50"}
    ]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text('=+-@;,"\t\r\n a', max_size=8), st.sampled_from(",;\t"))
def test_escape_csv_formula_is_safe_with_any_delimiter(text, delimiter):
    table = io.StringIO()
    csv.writer(table).writerow(["1", escape_csv_formula(text), "2"])
    (cells,) = csv.reader(table.getvalue().splitlines(), delimiter=delimiter)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
