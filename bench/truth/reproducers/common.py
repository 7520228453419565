"""The tiny models and the checks that the reproducers share."""

import torch
from peft import LoraConfig
from transformers import LlamaConfig, LlamaForCausalLM

TOKENS = torch.tensor([[5, 9, 2, 7], [8, 3, 6, 4]])
TEXT_SIZES = {
    "vocab_size": 24,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
}


def llama(**options: object) -> LlamaForCausalLM:
    """Returns a model that has the same weights on every call."""
    torch.manual_seed(0)
    return LlamaForCausalLM(LlamaConfig(**TEXT_SIZES, **options)).eval()


def lora(*targets: str, **options: object) -> LoraConfig:
    """Returns the settings of a LoRA that changes the output without any training."""
    return LoraConfig(r=4, target_modules=list(targets), init_lora_weights=False, **options)


@torch.no_grad()
def logits(model: torch.nn.Module, **options: object) -> torch.Tensor:
    return model(input_ids=TOKENS, **options).logits


def assert_same(actual: torch.Tensor, expected: torch.Tensor, complaint: str) -> None:
    assert torch.allclose(actual.cpu(), expected.cpu(), atol=1e-5), complaint
