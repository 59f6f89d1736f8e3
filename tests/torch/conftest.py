"""These tests need torch, so they run only when asked for by their path, as ``make test-torch`` does."""

from pathlib import Path

import pytest


def pytest_ignore_collect(config):
    folder = config.invocation_params.dir
    asked = ((folder / name.partition("::")[0]).resolve() for name in config.args)
    return None if any(path.is_relative_to(Path(__file__).resolve().parent) for path in asked) else True


@pytest.fixture
def card():
    from caffeviz.torch import install

    with install() as installed:
        yield installed


@pytest.fixture
def shapes_only():
    from caffeviz.torch import install

    with install("A100", values=False) as installed:
        yield installed
