"""What the Python tests in every folder share."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build() -> Path:
    if "HOOKPROOF_BUILD" not in os.environ:
        pytest.fail("run these tests with ci/test, or set HOOKPROOF_BUILD to a build folder")
    return Path(os.environ["HOOKPROOF_BUILD"])
