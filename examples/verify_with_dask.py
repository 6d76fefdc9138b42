"""Verifies a table of documents on a Dask cluster. Needs `pip install ".[dask]"`.

    python examples/verify_with_dask.py documents.csv results.csv --workers 2

The table has the columns `card`, a file with the signer's reference signatures, and `document`. Paths are relative to
the table, and every worker must be able to read them. Other columns are copied to the results, whose order differs.
"""

import argparse
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
from dask.distributed import Client, LocalCluster

from inkproof import InkproofError, SignatureVerifier, Template

RESULT_DTYPES = {
    "decision": "string",
    "review": "boolean",
    "score": "Float64",
    "reasons": "string",
    "error": "string",
    "detail": "string",
}
MAX_PARTITION_ROWS = 1000
MIN_PARTITIONS_PER_WORKER = 4  # so that no worker idles while another finishes


def format_error(error: InkproofError | OSError | ValueError) -> dict[str, object]:
    code = error.code if isinstance(error, InkproofError) else "unreadable_file"
    return {"decision": "error", "error": code, "detail": str(error)}


def verify_document(verifier: SignatureVerifier, template: Template, path: Path) -> dict[str, object]:
    try:
        result = verifier.verify(template, path)
    except (InkproofError, OSError, ValueError) as error:
        return format_error(error)
    reasons = " ".join(reason.code for reason in result.reasons)
    return {"decision": result.decision, "review": result.review, "score": result.score, "reasons": reasons}


def verify_partition(rows: pd.DataFrame, verifier: SignatureVerifier, directory: Path) -> pd.DataFrame:
    """Enroll each card of the partition once, and verify its documents."""
    rows, results = rows.reset_index(drop=True), {}
    for card, documents in rows.groupby("card")["document"]:
        try:
            template = verifier.enroll(directory / card)
        except (InkproofError, OSError, ValueError) as error:
            results |= dict.fromkeys(documents.index, format_error(error))
        else:
            results |= {
                index: verify_document(verifier, template, directory / name) for index, name in documents.items()
            }
    table = pd.DataFrame([results[index] for index in rows.index], columns=list(RESULT_DTYPES))
    return rows.join(table.astype(RESULT_DTYPES))


def verify_table(client: Client, table_path: Path, output_path: Path) -> None:
    table = pd.read_csv(table_path, dtype="string", keep_default_na=False).fillna("")
    if missing := {"card", "document"} - set(table.columns):
        raise SystemExit(f"{table_path} lacks the columns {', '.join(sorted(missing))}.")
    table = table.drop(columns=list(RESULT_DTYPES), errors="ignore")
    # Sorted by card, so that a card is enrolled in as few partitions as possible.
    table = table.sort_values("card", kind="stable", ignore_index=True)
    worker_count = max(len(client.nthreads()), 1)
    partition_count = max(len(table) // MAX_PARTITION_ROWS + 1, MIN_PARTITIONS_PER_WORKER * worker_count)
    verifier, directory = SignatureVerifier(), table_path.resolve().parent
    results = dd.from_pandas(table, npartitions=partition_count).map_partitions(
        verify_partition, verifier, directory, meta=verify_partition(table[:0], verifier, directory)
    )
    client.compute(results).result().to_csv(output_path, index=False)


def create_local_cluster(worker_count: int | None) -> LocalCluster:
    """Start processes of one thread each: threads in one process would contend for the GIL."""
    return LocalCluster(n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--workers", type=int, help="processes of a local cluster; by default one for each core")
    parser.add_argument("--scheduler", help="address of an existing cluster, instead of a local one")
    arguments = parser.parse_args()
    if arguments.scheduler:
        with Client(arguments.scheduler) as client:
            verify_table(client, arguments.table, arguments.output)
    else:
        with create_local_cluster(arguments.workers) as cluster, Client(cluster) as client:
            verify_table(client, arguments.table, arguments.output)


if __name__ == "__main__":
    main()
