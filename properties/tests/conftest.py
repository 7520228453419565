from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def regressions():
    return Path(__file__).parents[2] / "corpus/regressions"


@pytest.fixture(scope="session")
def known():
    return Path(__file__).resolve().parents[2] / "corpus/known"


@pytest.fixture(scope="session")
def gpu():
    """Skips the test unless torch can use a GPU."""
    # Looking for NVIDIA's driver first saves importing torch on a machine that has none.
    has_driver = any(Path(file).exists() for file in ("/dev/nvidiactl", "/dev/dxg"))
    if not has_driver or not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
