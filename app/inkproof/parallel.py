"""Runs long jobs in worker processes, with a progress bar."""

from collections.abc import Callable, Sequence

from joblib import Parallel, delayed
from rich.console import Console
from rich.progress import track


def map_with_progress[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], description: str, job_count: int
) -> list[Result]:
    """Apply `function` to `items` in `job_count` processes; 0 starts one for each core."""
    results = Parallel(n_jobs=job_count or -1, return_as="generator")(delayed(function)(item) for item in items)
    return list(track(results, description, total=len(items), console=Console(stderr=True)))
