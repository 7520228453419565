"""Sound networks on real libraries' models, which are run with `--accept all`."""

import diffusers
import torch
import transformers

from hookproof import Network, toggles

SMALL = {"vocab_size": 40, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 8}


def tokens(device):
    return torch.randint(3, 40, (2, 5)).to(device)


def whole_output(model, device):
    return model(tokens(device))


def generated(model, device):
    return model.generate(tokens(device), max_new_tokens=2, do_sample=True, pad_token_id=0)


def usual(*targets):
    return {
        "recompute": toggles.transformers.gradient_checkpointing(rtol=1e-5),
        "adapter": toggles.peft.lora(targets, leaves=["requires_grad"]),
    }


def decoder(kind, more, **settings):
    config = transformers.AutoConfig.for_model(kind, **SMALL, **settings)
    calls = {"forward": whole_output, "generate": generated}
    return Network(lambda: transformers.AutoModelForCausalLM.from_config(config), calls, more)


def bart():
    sizes = {"d_model": 16, "encoder_layers": 1, "decoder_layers": 2, "vocab_size": 40}
    widths = {"encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    return transformers.BartForConditionalGeneration(transformers.BartConfig(**sizes, **widths))


def wav2vec2():
    convolutions = {"conv_dim": [8, 8], "conv_stride": [4, 4], "conv_kernel": [8, 8]}
    config = transformers.Wav2Vec2Config(**SMALL, **convolutions, num_attention_heads=2)
    return transformers.Wav2Vec2ForCTC(config).eval()


def resnet():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1])
    return transformers.ResNetModel(config)


def autoencoder():
    return diffusers.AutoencoderKL(block_out_channels=(4,), norm_num_groups=2)


def images(model, device):
    return model(torch.randn(2, 3, 16, 16).to(device))


offload = {"offload": toggles.accelerate.cpu_offload()}
sliding_cache = decoder("mistral", usual("v_proj") | offload, **HEADS, sliding_window=3)
state_space = decoder("mamba", usual("in_proj"), state_size=4)
experts = decoder("qwen3_moe", usual("v_proj"), **HEADS, num_experts=4, num_experts_per_tok=2)
dynamic_rotary = decoder(
    "llama",
    usual("v_proj"),
    **HEADS,
    max_position_embeddings=4,
    rope_parameters={"rope_type": "dynamic", "factor": 2.0},
)
encoder_decoder = Network(
    lambda: bart().eval(), {"forward": whole_output}, usual("v_proj") | offload
)
speech = Network(
    wav2vec2, {"forward": lambda m, device: m(torch.randn(2, 800).to(device))}, usual("v_proj")
)
batch_norms = Network(resnet, {"forward": images}, {"watch": toggles.torch.forward_hook()})
latents = Network(
    lambda: autoencoder().eval(),
    {"encode": lambda m, device: m.encode(torch.randn(2, 3, 8, 8).to(device)), "forward": images},
    {
        "slices": toggles.diffusers.slicing(),
        "recompute": toggles.diffusers.gradient_checkpointing(),
        "groups": toggles.diffusers.group_offload(level="leaf_level"),
    },
)
