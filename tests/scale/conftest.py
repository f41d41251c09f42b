import pytest
from distributed import LocalCluster

from posterity._engine import remote


@pytest.fixture(autouse=True)
def one_segment_a_task(monkeypatch):
    monkeypatch.setattr(remote, "TASK_SECONDS", 0)


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        yield cluster
