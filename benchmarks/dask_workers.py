"""Times examples/verify_with_dask.py on one worker and on two: `python -m benchmarks.dask_workers`."""

import csv
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer
from dask.distributed import Client

from examples.verify_with_dask import create_local_cluster, verify_table
from inkproof.synthetic.sample_documents import render_cheque, render_signature_card
from inkproof.synthetic.specimens import render_genuine_png

_FIRST_WRITER = 500  # none that training, the demo or the tests use
_REFERENCE_COUNT = 5


def write_table(directory: Path, writers: range, cheque_count: int) -> Path:
    """Write a card and `cheque_count` distinct 200 dpi JPEG cheques for each writer, and the table that lists them."""
    rows = [("card", "document")]
    for writer in writers:
        card = render_signature_card([render_genuine_png(writer, index) for index in range(_REFERENCE_COUNT)], writer)
        card.image.save(directory / f"{writer}.jpg", quality=90)
        for index in range(_REFERENCE_COUNT, _REFERENCE_COUNT + cheque_count):
            cheque = render_cheque([render_genuine_png(writer, index)], seed=index)
            cheque.image.save(directory / f"{writer}-{index}.jpg", quality=90)
            rows.append((f"{writer}.jpg", f"{writer}-{index}.jpg"))
    path = directory / f"table-{writers.start}.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def main(
    writers: Annotated[int, typer.Option(min=1)] = 16,
    cheques: Annotated[int, typer.Option(min=1, help="For each writer.")] = 20,
) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory, rates = Path(name), []
        warmup_table = write_table(directory, range(_FIRST_WRITER - 4, _FIRST_WRITER), 2)
        table = write_table(directory, range(_FIRST_WRITER, _FIRST_WRITER + writers), cheques)
        output_path = directory / "results.csv"
        for worker_count in (1, 2):
            with create_local_cluster(worker_count) as cluster, Client(cluster) as client:
                verify_table(client, warmup_table, output_path)  # each worker loads the model
                start = time.perf_counter()
                verify_table(client, table, output_path)
                rates.append(writers * cheques / (time.perf_counter() - start))
            with output_path.open(newline="") as file:
                error_count = sum(bool(row["error"]) for row in csv.DictReader(file))
            print(
                f"{worker_count} worker(s): {rates[-1]:.1f} cheques/s with enrollment, {error_count} error rows; "
                f"a million in {1e6 / rates[-1] / 3600:.1f} h"
            )
        print(f"Speedup: {rates[1] / rates[0]:.2f}x")


if __name__ == "__main__":
    typer.run(main)
