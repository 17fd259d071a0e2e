"""Which worker takes each partition in a pass over data that a cluster holds.

Left alone, the scheduler moves a partition whenever that looks a little quicker for one task. Over
many passes the moving costs more than it saves, and each pass waits for the worker with the most.
"""

from collections.abc import Collection, Sequence

from dask.task_spec import TaskRef

from .graph import Graph


def deal(
    rows: Sequence[int], holders: Sequence[Collection[str]], threads: dict[str, int]
) -> list[str]:
    """Each partition's worker. That is one which holds it, until it has its share of the rows."""
    per_thread = sum(rows) / sum(threads.values())
    room = {worker: per_thread * count for worker, count in threads.items()}
    dealt, left_over = {}, []
    for index in sorted(range(len(rows)), key=lambda index: -rows[index]):
        worker = max(sorted(room.keys() & holders[index]), key=room.__getitem__, default=None)
        if worker is None or room[worker] < rows[index] / 2:
            left_over.append(index)
        else:
            dealt[index] = worker
            room[worker] -= rows[index]
    for index in left_over:
        dealt[index] = max(room, key=room.__getitem__)
        room[dealt[index]] -= rows[index]
    return [dealt[index] for index in range(len(rows))]


def workers_for(
    graph: Graph, partitions: list[TaskRef], rows: Sequence[int]
) -> Sequence[str | None]:
    client = graph.client
    if client is None or not (threads := client.nthreads()):
        return [None] * len(partitions)
    futures = list(map(graph.nearest_futures, partitions))
    held = client.who_has([future for own in futures for future in own])
    holders = [{worker for future in own for worker in held.get(future.key, ())} for own in futures]
    return deal(rows, holders, threads)
