import pytest
from engine_runs import copy_sample_engines
from threadpoolctl import threadpool_limits

from fpcheck.conformance import large


@pytest.fixture(autouse=True)
def no_spinning_threads(monkeypatch):
    """Between small products, the idle threads of BLAS and OpenMP would take whole cores."""
    monkeypatch.setenv("OMP_WAIT_POLICY", "PASSIVE")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture
def few_large_trials(monkeypatch):
    """For engines that are slow, and whose faults are not of size."""
    monkeypatch.setattr(large, "SECONDS_OF_A_RUN", 0.5)


@pytest.fixture
def suite(pytester):
    """Runs the conformance tests on an engine, as a user does."""
    copy_sample_engines(pytester.path)

    def run(engine, *options):
        selection = "--pyargs", "fpcheck.props", f"--fpcheck-engine={engine}", "--fpcheck-seed=0"
        return pytester.runpytest_subprocess(*selection, *options)

    return run
