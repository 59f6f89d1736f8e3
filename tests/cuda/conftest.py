"""These tests need CuPy, and are left out without it. ``make test-cuda`` runs them."""

import pytest

import caffeviz

collect_ignore_glob = [] if caffeviz.current_device().name == "cuda" else ["test_*.py"]


@pytest.fixture(scope="session")
def cupy():
    return caffeviz.current_device().kernels
