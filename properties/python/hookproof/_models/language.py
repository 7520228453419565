"""transformers' models, tiny and with random weights, and the calls that users make of them."""

from typing import Any

import torch
import transformers

from hookproof._models.copying import noise

TOKENS = torch.tensor([[5, 9, 2, 7], [8, 3, 6, 4], [2, 4, 9, 5]])
IMAGE_TOKEN = 11
SIZES = {
    "hidden_size": 8,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
VOCABULARY = {"vocab_size": 12, "pad_token_id": 0}
DECODER_SIZES = {**SIZES, "num_key_value_heads": 2, "head_dim": 4, "initializer_range": 0.3}


def make_model(kind: str) -> Any:
    tokens = {**VOCABULARY, "bos_token_id": 1, "eos_token_id": 1}
    decoder = {**DECODER_SIZES, **tokens}
    vision = {**SIZES, "image_size": 4, "patch_size": 2}
    experts = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 8}
    gpt2 = {"n_embd": 8, "n_layer": 2, "n_head": 2, "n_positions": 8}
    t5 = {"d_model": 8, "d_kv": 4, "d_ff": 16, "num_layers": 2, "num_heads": 2}
    hybrid = {
        "head_dim": 8,
        "layer_types": ["linear_attention", "full_attention"],
        "mlp_only_layers": [0, 1],
        **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 4),
        **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 1),
    }
    llava = {
        "vision_config": {"model_type": "clip_vision_model", **vision},
        "text_config": {"model_type": "llama", **decoder},
        "image_token_index": IMAGE_TOKEN,
    }
    models: dict[str, tuple[str, Any]] = {
        "llama": ("LlamaForCausalLM", {**decoder, "tie_word_embeddings": False}),
        "tied-llama": ("LlamaForCausalLM", {**decoder, "tie_word_embeddings": True}),
        "gemma": ("Gemma3ForCausalLM", {**decoder, "tie_word_embeddings": False}),
        "experts": ("Qwen3MoeForCausalLM", {**decoder, **experts}),
        "hybrid": ("Qwen3NextForCausalLM", {**decoder, **hybrid}),
        "gpt2": ("GPT2LMHeadModel", {**gpt2, **tokens}),
        "t5": ("T5ForConditionalGeneration", {**t5, "vocab_size": 12, "decoder_start_token_id": 0}),
        "bert": ("BertForMaskedLM", {**SIZES, **VOCABULARY, "max_position_embeddings": 8}),
        "vit": ("ViTForImageClassification", vision),
        "llava": ("LlavaForConditionalGeneration", llava),
    }
    name, settings = models[kind]
    model_class = getattr(transformers, name)
    return model_class(model_class.config_class(**settings)).eval()


def inputs_of(model: Any, device: Any, row: int) -> dict[str, Any]:
    """Each call has an input of its own, so that two calls at once can be told apart."""
    kind, tokens = model.config.model_type, TOKENS[row : row + 1].to(device)
    if kind == "vit":
        return {"pixel_values": noise(device, row, 1, 3, 4, 4)}
    if kind == "llava":
        tokens = torch.cat([torch.full_like(tokens, IMAGE_TOKEN), tokens], 1)
        return {"input_ids": tokens, "pixel_values": noise(device, row, 1, 3, 4, 4)}
    return {"input_ids": tokens} | ({"decoder_input_ids": tokens[:, :2]} if kind == "t5" else {})


def logits_of(model: Any, device: Any) -> Any:
    return model(**inputs_of(model, device, 0)).logits


def hidden_states_of(model: Any, device: Any) -> Any:
    output = model(**inputs_of(model, device, 1), output_hidden_states=True)
    return {name: value for name, value in output.items() if name.endswith("hidden_states")}


def generated_by(model: Any, device: Any) -> Any:
    """It samples, and uses the key-value cache from its second token on."""
    inputs = inputs_of(model, device, 2)
    inputs.pop("decoder_input_ids", None)
    options = {"do_sample": True, "output_logits": True, "return_dict_in_generate": True}
    made = model.generate(**inputs, min_new_tokens=3, max_new_tokens=3, **options)
    return made.sequences, made.logits


def batch_logits(model: Any, device: Any) -> Any:
    return model(input_ids=TOKENS.to(device)).logits


def random_logits(model: Any, device: Any) -> Any:
    return model(input_ids=torch.randint(2, IMAGE_TOKEN, (2, 4)).to(device)).logits


def make_uncached() -> Any:
    model = make_model("llama")
    model.config.use_cache = model.generation_config.use_cache = False  # X-LoRA demands this.
    return model


def halve_output(module: Any, args: Any, output: Any) -> Any:
    return (output[0] / 2, *output[1:]) if isinstance(output, tuple) else output / 2
