"""A user's tests, after others have used a GPU."""

import pytest
import registry
import torch

import hookproof


def test_the_gpu_can_be_checked_after_it_has_been_used():
    torch.ones(1, device="cuda")
    hookproof.check(registry.Ours, device="cuda", programs=200)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_autograd_passes_after_a_backward_pass_on_the_gpu(device):
    torch.ones(1, device="cuda", requires_grad=True).sum().backward()
    hookproof.check("torch", profile="autograd", device=device, programs=150)
