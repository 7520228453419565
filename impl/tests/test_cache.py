"""hookchain's first_block_cache beside the installed diffusers', on the same weights and inputs."""

import subprocess

import pytest

torch = pytest.importorskip("torch")
hooks = pytest.importorskip("diffusers.hooks")


class Block(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight, self.runs = weight, 0

    def forward(self, hidden_states, encoder_hidden_states):
        self.runs += 1
        x, text = hidden_states, encoder_hidden_states
        return text + (x @ self.weight).sin(), x + ((x + text) @ self.weight).tanh()


class Net(torch.nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.blocks = torch.nn.ModuleList(map(Block, weights))

    def forward(self, x):
        text = x.flip(0)
        for block in self.blocks:
            text, x = block(x, text)
        return torch.stack([x, text])


def test_it_skips_the_same_steps_and_gives_the_same_outputs(build, tmp_path):
    from diffusers.hooks._helpers import TransformerBlockMetadata, TransformerBlockRegistry
    from diffusers.models.cache_utils import CacheMixin

    TransformerBlockRegistry.register(Block, TransformerBlockMetadata(1, 0))
    subprocess.run([build / "impl/tests/cache_record", tmp_path / "runs.pt"], check=True)
    computed = []
    for threshold, weights, steps in torch.load(tmp_path / "runs.pt"):
        net = Net(weights)
        hooks.apply_first_block_cache(net, hooks.FirstBlockCacheConfig(threshold))
        for resets, context, x, ran, output in steps:
            if resets:
                hooks.HookRegistry.check_if_exists_or_initialize(net).reset_stateful_hooks()
            before = net.blocks[-1].runs
            with CacheMixin.cache_context(net, context):
                assert torch.equal(net(x), output)
            assert (net.blocks[-1].runs > before) == ran
        computed.append(net.blocks[-1].runs)
    # The thresholds make a difference, so both decisions were compared.
    assert computed[0] == 200 > computed[1] > computed[2] > computed[3] > computed[4] > 0
