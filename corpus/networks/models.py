"""Tiny models of real architectures with random weights, and the calls that users make of them.

Each function imports its library, so a network needs only the libraries that it uses.
"""

import torch
from torch import nn

TOKENS = torch.tensor([[1, 5, 9, 2, 7, 3, 8, 4]])


def noise(*shape, device="cpu"):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(device)


def mlp():
    blocks = (nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout(0.3)) for _ in range(3))
    return nn.Sequential(*blocks).eval()


def on_vectors(model, device):
    return model(noise(3, 4, device=device))


def llama(**changes):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": 32}
    config = LlamaConfig(num_hidden_layers=2, num_attention_heads=2, **sizes, **changes)
    return LlamaForCausalLM(config).eval()


def distilgpt2():
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


def logits(model, device):
    return model(TOKENS.to(device)).logits


def generate(model, device):
    """It samples, and uses a key-value cache."""
    made = model.generate(
        TOKENS.to(device),
        max_new_tokens=3,
        do_sample=True,
        top_k=4,
        pad_token_id=0,
        output_scores=True,
        return_dict_in_generate=True,
    )
    return made.sequences, made.scores


def bert():
    from transformers import BertConfig, BertForMaskedLM

    sizes = {"hidden_size": 16, "intermediate_size": 32, "vocab_size": 32}
    return BertForMaskedLM(BertConfig(num_hidden_layers=2, num_attention_heads=2, **sizes)).eval()


def resnet():
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1])
    return ResNetForImageClassification(config).eval()


def resnet50():
    from transformers import AutoModelForImageClassification

    return AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")


def classify(model, device):
    return model(noise(2, 3, 32, 32, device=device)).logits


def flux():
    from diffusers import FluxTransformer2DModel

    return FluxTransformer2DModel(
        in_channels=4,
        num_layers=2,
        num_single_layers=2,
        attention_head_dim=8,
        num_attention_heads=2,
        joint_attention_dim=8,
        pooled_projection_dim=8,
        axes_dims_rope=(2, 2, 4),
    ).eval()


def flux_step(model, device, step=0):
    return model(
        hidden_states=noise(1, 6, 4, device=device) * (1 + step / 100),
        encoder_hidden_states=noise(1, 3, 8, device=device),
        pooled_projections=noise(1, 8, device=device),
        timestep=torch.tensor([0.5], device=device),
        img_ids=torch.zeros(6, 3, device=device),
        txt_ids=torch.zeros(3, 3, device=device),
    ).sample


def flux_steps(model, device):
    """One generation, made as a pipeline makes it, for the caches to act on."""
    try:
        with model.cache_context("cond"):
            return [flux_step(model, device, step) for step in range(4)]
    finally:
        model._reset_stateful_cache()
