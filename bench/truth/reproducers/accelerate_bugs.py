"""Reproducers of the bugs in accelerate."""

from tempfile import TemporaryDirectory

import torch
from accelerate import cpu_offload, dispatch_model, init_empty_weights
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from accelerate.utils.modeling import get_state_dict_offloaded_model
from transformers import BertConfig, BertForMaskedLM, LlamaForCausalLM

from hookproof import virtual_device

from .common import TEXT_SIZES, assert_same, llama, logits


def align_hook_breaks_fullgraph() -> None:
    block = llama().model.layers[0].mlp
    states = torch.rand(2, 16)
    add_hook_to_module(block.up_proj, AlignDevicesHook("cpu"))
    expected = block(states)
    compiled = torch.compile(block, fullgraph=True, backend="eager")
    assert_same(compiled(states), expected, "compiling changed the output")


def all_disk_map_is_refused() -> None:
    model = llama()
    expected = logits(model)
    with TemporaryDirectory() as folder:
        dispatch_model(model, {"model": "disk", "lm_head": "disk"}, offload_dir=folder)
        assert_same(logits(model), expected, "offloading changed the logits")


def empty_init_unties_weights() -> None:
    with init_empty_weights():
        model = llama()
        model.lm_head.weight = model.model.embed_tokens.weight
    assert model.lm_head.weight is model.model.embed_tokens.weight, "the weights are not tied"


def empty_init_rejects_marked_parameter() -> None:
    with TemporaryDirectory() as folder:
        llama(tie_word_embeddings=True).save_pretrained(folder)
        with init_empty_weights():
            # Recent releases pick kernels by default, which is an unrelated error on meta weights.
            LlamaForCausalLM.from_pretrained(folder, use_kernels=False)


def tied_weight_is_released_twice() -> None:
    virtual_device()
    # BERT's prediction head shares its bias with its own child, the decoder. The device must be
    # a number: the hooks then miss the copy that is stored under its name, and both release it.
    model = BertForMaskedLM(BertConfig(**TEXT_SIZES)).eval()
    expected = logits(model)
    dispatch_model(model, {"bert": 0, "cls": "cpu"})
    assert_same(logits(model), expected, "offloading changed the logits")


def nested_preload_class_is_ignored() -> None:
    device = virtual_device()
    model = llama()
    expected = logits(model)
    places = {"model": "cpu", "lm_head": str(device)}
    dispatch_model(model, places, preload_module_classes=["LlamaMLP"])
    assert_same(logits(model), expected, "offloading changed the logits")


def offloaded_state_dict_fails_when_nested() -> None:
    model = cpu_offload(llama(), torch.device("cpu"))
    weights = get_state_dict_offloaded_model(model)
    for name, expected in llama().state_dict().items():
        assert_same(weights[name], expected, f"{name} has another value")
