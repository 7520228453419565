"""A user's tests, after a backward pass on the CPU. A fork can still do the work."""

import pytest
import torch

import hookproof

pytestmark = pytest.mark.skipif(
    torch.cuda.is_available(), reason="with a GPU, any backward pass starts autograd's threads"
)


@pytest.fixture(autouse=True)
def _earlier_backward():
    torch.ones(1, requires_grad=True).sum().backward()


def test_autograd_passes_on_the_virtual_device_in_a_fork(capsys):
    hookproof.check("torch", profile="autograd", device="virtual", programs=150)
    assert "fresh interpreter" not in capsys.readouterr().out


def test_a_patch_is_seen_there(monkeypatch):
    monkeypatch.setattr(torch.utils.hooks.RemovableHandle, "remove", lambda self: None)
    with pytest.raises(AssertionError, match="unwatch"):
        hookproof.check("torch", profile="autograd", device="virtual", programs=40)
