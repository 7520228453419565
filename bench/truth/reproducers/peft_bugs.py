"""Reproducers of the bugs in peft."""

import contextlib
from tempfile import TemporaryDirectory

import torch
from peft import PeftModel, XLoraConfig, get_peft_model
from transformers import Gemma3ForCausalLM, Gemma3TextConfig, LlamaForCausalLM

from .common import TEXT_SIZES, TOKENS, assert_same, llama, logits, lora


def xlora_generate_leaves_hooks() -> None:
    with TemporaryDirectory() as folder:
        get_peft_model(llama(), lora("v_proj")).save_pretrained(folder)
        adapters = {"0": folder, "1": folder}
        config = XLoraConfig(task_type="CAUSAL_LM", hidden_size=16, adapters=adapters)
        model = get_peft_model(llama(use_cache=False), config).eval()
    before = [len(module._forward_pre_hooks) for module in model.modules()]
    model.generate(input_ids=TOKENS[:1], max_new_tokens=4, min_new_tokens=4)
    after = [len(module._forward_pre_hooks) for module in model.modules()]
    assert after == before, f"generate() left {sum(after) - sum(before)} hooks behind"


def failed_mixed_batch_leaves_hooks() -> None:
    model = get_peft_model(llama(), lora("v_proj")).eval()
    expected = logits(model)
    with contextlib.suppress(IndexError):  # These tokens are not in the vocabulary.
        model(input_ids=TOKENS + 100, adapter_names=["__base__", "default"])
    assert_same(logits(model), expected, "a later call used the failed call's adapter names")


def deleted_merged_adapter_stays_in_weights() -> None:
    model = get_peft_model(llama(), lora("v_proj"))
    model.add_adapter("other", lora("v_proj"))
    model.merge_adapter(["default"])
    with contextlib.suppress(ValueError):  # Refusing is the upstream fix.
        model.delete_adapter("default")
    model.unmerge_adapter()
    assert_same(logits(model.unload()), logits(llama()), "the merge can no longer be undone")


def unload_fails_on_inactive_saved_module() -> None:
    model = get_peft_model(llama(), lora("v_proj", modules_to_save=["lm_head"]))
    model.add_adapter("other", lora("v_proj"))
    model.set_adapter("other")
    assert_same(logits(model.unload()), logits(llama()), "the result is not the base model")


def set_scale_forgets_rslora() -> None:
    model = get_peft_model(llama(), lora("v_proj", use_rslora=True))
    expected = logits(model)
    for module in model.modules():
        if hasattr(module, "set_scale"):
            module.set_scale("default", 1.0)
    assert_same(logits(model), expected, "a scale of 1 changed the logits")


def embedding_lora_misses_scale() -> None:
    torch.manual_seed(0)
    base = Gemma3ForCausalLM(Gemma3TextConfig(**TEXT_SIZES, head_dim=8, tie_word_embeddings=False))
    model = get_peft_model(base, lora("embed_tokens")).eval()
    expected = logits(model)
    assert_same(logits(model.merge_and_unload()), expected, "merging changed the logits")


def merge_into_head_changes_tied_embedding() -> None:
    model = get_peft_model(llama(tie_word_embeddings=True), lora("lm_head"))
    expected = logits(model)
    assert_same(logits(model.merge_and_unload()), expected, "merging changed the logits")


def disable_adapter_unfreezes_adapter() -> None:
    model = get_peft_model(llama(), lora("v_proj", inference_mode=True))
    before = sum(weight.requires_grad for weight in model.parameters())
    with model.disable_adapter():
        logits(model)
    after = sum(weight.requires_grad for weight in model.parameters())
    assert after == before, f"{before} weights were trainable before, and {after} are now"


def adapter_load_fails_on_disk_offload() -> None:
    resident = ["model.embed_tokens", "model.layers.0", "model.norm", "model.rotary_emb", "lm_head"]
    places = {"model.layers.1": "disk", **dict.fromkeys(resident, "cpu")}
    original = get_peft_model(llama(), lora("v_proj"))
    with TemporaryDirectory() as folder:
        llama().save_pretrained(f"{folder}/base")
        original.save_pretrained(f"{folder}/adapter")
        options = {"device_map": places, "offload_folder": f"{folder}/offload"}
        base = LlamaForCausalLM.from_pretrained(f"{folder}/base", **options)
        model = PeftModel.from_pretrained(
            base, f"{folder}/adapter", offload_folder=f"{folder}/offload", max_memory={"cpu": 16000}
        )
        assert_same(logits(model), logits(original), "offloading changed the logits")
