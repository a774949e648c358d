"""The regression check's workloads, for pytest-benchmark to save and to compare.

The other benchmarks would not serve: their rounds include the time of the baselines.
"""

import contextlib

import pytest
import workloads

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("workloads")):
        yield


@pytest.mark.parametrize("name", workloads.WORKLOADS)
def test_workload(benchmark, name):
    workload = workloads.WORKLOADS[name]
    rounds = max(2, min(200, int(0.3 / workloads.seconds(workload))))
    benchmark.pedantic(workload, setup=workloads.cache_clearer(), rounds=rounds)
