"""One Chromium and one JupyterLab for all browser tests. They skip without Chromium, except in CI.

``lab`` is JupyterLab and ``saved`` shows saved pages; ``place`` runs a test in each. A test fails if our code
logs an error. With CAFFEVIZ_BROWSER=firefox, the tests of saved pages alone run, in Firefox.
See harness.py for what they offer.
"""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

_IN_FIREFOX = os.environ.get("CAFFEVIZ_BROWSER") == "firefox"
_MISSING = [name for name in ("playwright", "jupyterlab", "anywidget") if not find_spec(name)]
if _MISSING and not os.environ.get("CI"):
    collect_ignore_glob = ["test_*.py"]
else:
    from tests.browser import harness


def _is_of_a_saved_page(item):
    place = item.callspec.params.get("place") if hasattr(item, "callspec") else None
    return place == "saved" or ("saved" in item.fixturenames and "lab" not in item.fixturenames)


def pytest_collection_modifyitems(items):
    if _IN_FIREFOX:
        items[:] = filter(_is_of_a_saved_page, items)
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="session")
def browser():
    if not (harness.find_firefox() if _IN_FIREFOX else harness.find_chromium()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the browser is not on PATH")
    with harness.firefox() if _IN_FIREFOX else harness.chromium() as running:
        yield running


@pytest.fixture(scope="session")
def _lab(browser):
    with harness.jupyterlab(browser) as running:
        yield running


@pytest.fixture(scope="session")
def _saved(browser, tmp_path_factory):
    return harness.Saved(browser, tmp_path_factory.mktemp("saved"))


def _checked(place):
    place.errors.clear()
    place.page.bring_to_front()
    yield place
    place.page.emulate_media(reduced_motion="no-preference")
    place.page.set_viewport_size(harness.VIEWPORT)
    place.theme("light")
    assert not place.errors


@pytest.fixture
def lab(_lab):
    yield from _checked(_lab)


@pytest.fixture
def saved(_saved):
    yield from _checked(_saved)


@pytest.fixture(params=["lab", "saved"])
def place(request):
    return request.getfixturevalue(request.param)
