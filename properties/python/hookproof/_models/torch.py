"""torch's networks, which are for its features for training."""

import torch
from torch import nn

from hookproof._models.copying import copies_of
from hookproof._models.declaring import Toggles, is_met, network
from hookproof._models.training import adamw, for_training, quantisers
from hookproof._network.declaration import Network
from hookproof.toggles import torch as features

USES = ()
WIDTH = 8


class Branches(nn.Module):
    """Its last layer runs only if it is asked for."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.GELU()) for _ in range(2)
        )
        self.head, self.second_head = nn.Linear(WIDTH, 4), nn.Linear(WIDTH, 4)

    def forward(self, x: torch.Tensor, both: bool = False) -> torch.Tensor:
        for block in self.blocks:
            x = x + block(x)
        output: torch.Tensor = self.head(x) + (self.second_head(x) if both else 0)
        return output


def one_head(model: nn.Module, device: torch.device) -> object:
    return model(torch.randn(4, WIDTH).to(device))


def both_heads(model: nn.Module, device: torch.device) -> object:
    return model(torch.randn(4, WIDTH).to(device), both=True)


def branches(toggles: Toggles) -> Network:
    calls = {"one-head": one_head, "both-heads": both_heads}
    return network(
        copies_of(Branches), calls, toggles, blocks=("root", "blocks.0"), optimizer=adamw
    )


def in_mixed_precision() -> Toggles:
    from torch.distributed.fsdp import MixedPrecisionPolicy

    policy = MixedPrecisionPolicy(torch.bfloat16, torch.float32)
    return {
        "mixed-fsdp": features.fsdp(
            mp_policy=policy,
            kinds=["training", "spreading"],
            excludes=["spreading", "quantising", "autocast"],
        )
    }


def networks() -> dict[str, Network]:
    toggles = quantisers() | {"checkpoint": features.checkpointing("blocks.0")} | for_training()
    toggles.pop("prepare", None)
    return {"branches": branches(toggles | (in_mixed_precision() if is_met("torch 2.6") else {}))}
