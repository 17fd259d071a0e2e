import os

from hypothesis import HealthCheck, settings

# An idle thread that spins would take its core from the other process of tests.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "thread_unsafe: on scikit-learn's tests, which we import")
