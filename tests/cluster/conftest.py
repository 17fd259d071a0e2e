import logging

import dask
import pytest
from distributed import Client, LocalCluster

from support import WAIT_SECONDS


@pytest.fixture(scope="session")
def cluster():
    # With no address for its dashboard, a scheduler would still claim port 8787.
    arguments = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "silence_logs": logging.CRITICAL,
    }
    # Workers get two OpenMP threads, so that the limit under test is ours and not Dask's.
    with dask.config.set({"distributed.nanny.pre-spawn-environ.OMP_NUM_THREADS": 2}):
        started = LocalCluster(n_workers=2, threads_per_worker=1, **arguments)
    # By default a cluster gives up a killed worker after 15 s, before a busy machine restarts it.
    with started, dask.config.set({"distributed.deploy.lost-worker-timeout": WAIT_SECONDS}):
        yield started


@pytest.fixture
def client(cluster):
    """Two worker processes of one thread each."""
    with Client(cluster) as connected:
        connected.wait_for_workers(2, WAIT_SECONDS)
        yield connected


@pytest.fixture(params=["threads", "cluster"])
def any_scheduler(request):
    if request.param == "cluster":
        request.getfixturevalue("client")
