"""A fine-tuning stack on tiny language models, under DDP and under FSDP2. It needs torchao."""

import functools

import torch
import transformers

from hookproof import Network, Toggle, toggles

SIZES = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
MODELS = {
    "llama": ("LlamaForCausalLM", SIZES),
    "bert": ("BertForMaskedLM", SIZES),
    "gpt2": ("GPT2LMHeadModel", {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 8}),
}


def build(kind: str) -> object:
    name, sizes = MODELS[kind]
    model_class = getattr(transformers, name)
    return model_class(
        model_class.config_class(vocab_size=32, bos_token_id=1, eos_token_id=1, **sizes)
    )


def stack(kind: str, last: Toggle) -> Network:
    return Network(
        build=functools.partial(build, kind),
        calls={"loss": lambda model: model(ids := torch.randint(32, (2, 6)), labels=ids).loss},
        optimizer=lambda model: torch.optim.AdamW(model.parameters()),
        toggles={
            "int8": toggles.torchao.quantize("int8"),
            "lora": toggles.peft.lora(),
            "checkpoint": toggles.transformers.gradient_checkpointing(),
            "bf16": toggles.torch.autocast("bfloat16"),
            "ranks": last,
        },
    )


llama_ddp, bert_ddp, gpt2_ddp = (stack(kind, toggles.torch.ddp()) for kind in MODELS)
llama_fsdp, bert_fsdp, gpt2_fsdp = (stack(kind, toggles.torch.fsdp()) for kind in MODELS)
