"""Fixtures that the whole suite shares."""

import importlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

import caffeviz

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

if os.environ.get("CI"):  # CI installs everything, so there a missing module is a failure, not a skip.
    pytest.importorskip = importlib.import_module


@pytest.fixture(autouse=True, scope="session")
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAFFEVIZ_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _fresh_state():
    caffeviz.reset()
    yield
    caffeviz.reset()


@pytest.fixture(autouse=True)
def _hdf5_needs_its_extra(request):
    if "hdf5" in request.node.name.lower():
        pytest.importorskip("h5py")


@pytest.fixture(scope="session")
def reference():
    """The full set of results recorded from real Caffe, which lies outside the repository."""
    folder = Path(__file__).parents[2] / "shared" / "caffe-reference"
    if not folder.is_dir():
        pytest.skip("../shared/caffe-reference is absent")
    return folder


@pytest.fixture
def simulated():
    """Use the simulated device, whichever the suite runs on."""
    before = caffeviz.current_device()
    yield caffeviz.use_device("simulated")
    caffeviz.use_device(before.name)
