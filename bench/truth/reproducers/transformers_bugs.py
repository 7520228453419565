"""Reproducers of the bugs in transformers."""

import threading
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import torch
from accelerate import cpu_offload
from transformers import (
    CLIPVisionConfig,
    LlamaConfig,
    LlamaForCausalLM,
    LlavaConfig,
    LlavaForConditionalGeneration,
    Qwen3MoeConfig,
    Qwen3MoeForCausalLM,
    Qwen3NextConfig,
    Qwen3NextForCausalLM,
)

from .common import TEXT_SIZES, TOKENS, assert_same, llama, logits, lora

# This timeout is only for a thread whose partner has died.
MEETING_SECONDS = 30


def threads_mix_hidden_states() -> None:
    model = llama()

    @torch.no_grad()
    def hidden_states(row: torch.Tensor) -> torch.Tensor:
        return torch.cat(model(row[None], output_hidden_states=True).hidden_states)

    expected = [hidden_states(row) for row in TOKENS]
    # Both calls have started to capture before either runs a layer.
    both_inside = threading.Barrier(2, timeout=MEETING_SECONDS)

    def wait(*_: object) -> None:
        both_inside.wait()

    model.model.embed_tokens.register_forward_hook(wait)
    model.model.norm.register_forward_hook(wait)
    with ThreadPoolExecutor(2) as pool:
        for actual, alone in zip(pool.map(hidden_states, TOKENS), expected, strict=True):
            assert len(actual) == len(alone), f"got {len(actual)} hidden states, not {len(alone)}"
            assert_same(actual, alone, "a thread got the other thread's hidden states")


def child_cannot_disable_input_grads() -> None:
    vision = CLIPVisionConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=8, patch_size=4
    )
    config = LlavaConfig(vision_config=vision, text_config=LlamaConfig(**TEXT_SIZES))
    model = LlavaForConditionalGeneration(config).requires_grad_(False)
    model.enable_input_require_grads()
    model.model.vision_tower.disable_input_require_grads()
    features = model.model.vision_tower(torch.rand(1, 3, 8, 8)).last_hidden_state
    assert not features.requires_grad, "the frozen vision tower still builds a graph"


def post_init_resets_resized_head() -> None:
    model = llama(tie_word_embeddings=False)
    model.resize_token_embeddings(32, mean_resizing=False)
    expected = logits(model)
    model.post_init()
    assert_same(logits(model), expected, "post_init() overwrote the resized head")


def delete_adapter_keeps_saved_module() -> None:
    model = llama()
    model.add_adapter(lora("q_proj"), "kept")
    model.add_adapter(lora("q_proj", modules_to_save=["lm_head"]), "deleted")
    model.delete_adapter("deleted")
    left = [name for name in model.state_dict() if "deleted" in name]
    assert not left, f"the model still has {left}"


def offloaded_experts_cannot_be_saved() -> None:
    config = Qwen3MoeConfig(
        **TEXT_SIZES, num_experts=4, num_experts_per_tok=2, moe_intermediate_size=8
    )
    original = Qwen3MoeForCausalLM(config).eval()
    resident = ["model.embed_tokens", "model.norm", "model.rotary_emb", "lm_head"]
    places = {"model.layers": "disk", **dict.fromkeys(resident, "cpu")}
    with TemporaryDirectory() as folder:
        original.save_pretrained(f"{folder}/first")
        model = Qwen3MoeForCausalLM.from_pretrained(
            f"{folder}/first", device_map=places, offload_folder=f"{folder}/offload"
        )
        model.save_pretrained(f"{folder}/second")
        loaded = Qwen3MoeForCausalLM.from_pretrained(f"{folder}/second")
        assert_same(logits(loaded), logits(original), "the saved model has other weights")


def tied_head_on_disk_is_not_loaded() -> None:
    original = llama(tie_word_embeddings=True)
    places = {"model.embed_tokens": "disk", "lm_head": "disk"}
    places |= dict.fromkeys(["model.layers", "model.norm", "model.rotary_emb"], "cpu")
    with TemporaryDirectory() as folder:
        original.save_pretrained(folder)
        model = LlamaForCausalLM.from_pretrained(
            folder, device_map=places, offload_folder=f"{folder}/offload"
        )
        assert_same(logits(model), logits(original), "offloading changed the logits")


def linear_attention_bypasses_offload_hook() -> None:
    config = Qwen3NextConfig(
        **TEXT_SIZES,
        layer_types=["linear_attention", "full_attention"],
        mlp_only_layers=[0, 1],
        head_dim=8,
        linear_key_head_dim=8,
        linear_value_head_dim=8,
        linear_num_key_heads=2,
        linear_num_value_heads=2,
        initializer_range=0.5,
    )
    model = Qwen3NextForCausalLM(config).eval()

    @torch.no_grad()
    def second_step() -> torch.Tensor:
        cache = model(TOKENS, use_cache=True).past_key_values
        return model(TOKENS[:, :1], past_key_values=cache, use_cache=True).logits

    expected = second_step()
    cpu_offload(model, torch.device("cpu"))
    assert_same(second_step(), expected, "offloading changed the logits of a decoding step")
