"""Reproducers of the bugs in unread.toml. Each imports what only some releases have."""

import importlib
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest import mock

import diffusers
import peft
import torch
import transformers
from accelerate import dispatch_model
from accelerate.utils import modeling
from diffusers.loaders import lora_conversion_utils
from peft import get_peft_model
from torch import nn

from hookproof import virtual_device

from .common import TEXT_SIZES, TOKENS, assert_same, llama, lora
from .diffusers_bugs import _flux


def hotswap_misnames_lora_b() -> None:
    layer = "transformer.transformer_blocks.0.attn.to_v"
    weights = {
        f"{layer}.lora_B.weight": torch.rand(16, 4),
        f"{layer}.lora_A.weight": torch.rand(4, 16),
    }
    model = _flux()
    model.load_lora_adapter({**weights}, adapter_name="one")
    model.load_lora_adapter({**weights}, adapter_name="one", hotswap=True)


def move_to_meta_flushes_the_cache() -> None:
    with mock.patch.object(modeling, "clear_device_cache") as flush:
        modeling.set_module_tensor_to_device(nn.Linear(2, 2), "weight", "meta")
    assert not flush.called, "offloading a weight of the host flushed the accelerator's cache"


def flux2_lora_needs_other_names() -> None:
    layer = "diffusion_model.single_blocks.0.linear1"
    weights = {f"{layer}.lora_{way}.weight": torch.rand(2, 2) for way in ("down", "up")}
    lora_conversion_utils._convert_non_diffusers_flux2_lora_to_diffusers(weights)


def helios_decodes_on_the_offloaded_device() -> None:
    from diffusers.modular_pipelines.helios.decoders import HeliosDecodeStep

    device, seen = virtual_device(), []

    def decode(latents: torch.Tensor, **_: object) -> None:
        seen.append(latents.device.type)
        raise StopIteration

    config = SimpleNamespace(latents_mean=[0.0], latents_std=[1.0], z_dim=1)
    vae = SimpleNamespace(config=config, device="cpu", dtype=torch.float32, decode=decode)
    chunks = SimpleNamespace(latent_chunks=[torch.rand(1, 1, 1, 2, 2).to(device)])
    step = HeliosDecodeStep()
    with mock.patch.object(step, "get_block_state", return_value=chunks):
        try:
            step(SimpleNamespace(vae=vae, _execution_device=device), None)
        except StopIteration:
            assert seen == [device.type], "the latents were decoded on the host"


def modular_pipeline_misses_group_offload() -> None:
    model, device = _flux(), virtual_device()
    model.enable_group_offload(device, offload_type="leaf_level")
    pipeline = SimpleNamespace(
        components={"transformer": model}, device=model.proj_out.weight.device
    )
    found = diffusers.ModularPipeline._execution_device.fget(pipeline)
    assert found.type == device.type, f"the pipeline would put its inputs on {found}"


def z_image_lora_needs_an_alpha() -> None:
    layer = "diffusion_model.layers.0.attention.to_q"
    weights = {f"{layer}.lora_{way}.weight": torch.rand(2, 2) for way in ("down", "up")}
    lora_conversion_utils._convert_non_diffusers_z_image_lora_to_diffusers(weights)


def tie_of_a_multimodal_model_is_missed() -> None:
    text = transformers.LlamaConfig(**TEXT_SIZES, tie_word_embeddings=True)
    vision = transformers.CLIPVisionConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    config = transformers.LlavaConfig(vision_config=vision, text_config=text)
    config.tie_word_embeddings = False
    model = transformers.LlavaForConditionalGeneration(config)
    assert modeling.check_tied_parameters_in_config(model), "its text configuration ties them"


def parameter_lora_is_not_cached() -> None:
    class Twice(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.table = nn.Parameter(torch.rand(4, 4))

        def forward(self) -> bool:
            return self.table is self.table

    config = peft.LoraConfig(r=2, target_modules=[], target_parameters=["0.table"])
    model = get_peft_model(nn.Sequential(Twice()), config)
    with model.base_model.model[0]._activate_lora(["default"]):
        assert model.base_model.model[0].base_layer(), "each use computed the weight again"


def attention_check_reads_the_wrong_axis() -> None:
    dispatch = importlib.import_module("diffusers.models.attention_dispatch")
    states = torch.rand(1, 5, 2, 4)
    dispatch._check_shape(states, states, states, attn_mask=torch.ones(5, 5))


def dare_merge_is_not_rescaled() -> None:
    pruned = peft.utils.merge_utils.random_pruning(torch.ones(100), density=0.5, rescale=True)
    assert pruned.max() == 2, "the weights that stay were not scaled up"


def _with_prefix(model: nn.Module, task: str) -> nn.Module:
    return get_peft_model(model, peft.PrefixTuningConfig(task_type=task, num_virtual_tokens=2))


def prefix_tuning_breaks_t5() -> None:
    config = transformers.T5Config(
        vocab_size=24,
        d_model=16,
        d_kv=8,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=0,
    )
    model = transformers.T5ForConditionalGeneration(config)
    _with_prefix(model, "SEQ_2_SEQ_LM")(input_ids=TOKENS, labels=TOKENS)


def ia3_unmerge_scales_the_bias_again() -> None:
    config = peft.IA3Config(target_modules=["0"], feedforward_modules=[], init_ia3_weights=False)
    model, image = get_peft_model(nn.Sequential(nn.Conv2d(2, 2, 1)), config), torch.rand(1, 2, 2, 2)
    expected = model(image)
    model.merge_adapter()
    model.unmerge_adapter()
    assert_same(model(image), expected, "merging and unmerging changed the output")


def adapter_ties_an_untied_model() -> None:
    config = lora("v_proj", modules_to_save=["embed_tokens"], ensure_weight_tying=True)
    model = get_peft_model(llama(tie_word_embeddings=False), config)
    head = model.get_output_embeddings().weight
    assert head is not model.get_input_embeddings().weight, "the head has become the embedding"


def image_encoder_lacks_its_ties() -> None:
    name = "diffusers.pipelines.paint_by_example.image_encoder"
    if not importlib.util.find_spec("diffusers.pipelines.paint_by_example"):
        name = name.replace("pipelines", "pipelines.deprecated")
    config = transformers.CLIPVisionConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    model = importlib.import_module(name).PaintByExampleImageEncoder(config, 8)
    with TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        type(model).from_pretrained(folder, proj_size=8)


def prefix_tuning_breaks_a_device_map() -> None:
    virtual_device()
    rest = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.norm", "lm_head"], 0)
    model = dispatch_model(llama(), rest | {"model.layers.0": 0, "model.layers.1": 1})
    _with_prefix(model, "CAUSAL_LM")(input_ids=TOKENS.to(model.device))


def saving_takes_an_adapter_of_a_longer_name() -> None:
    model = get_peft_model(llama(), lora("v_proj"), "foo")
    model.add_adapter("foobar", lora("q_proj"))
    state = peft.get_peft_model_state_dict(model, adapter_name="foo")
    assert not any("q_proj" in key for key in state), "the other adapter was saved too"


def mha_merge_stays_in_bfloat16() -> None:
    plain = nn.Sequential(nn.MultiheadAttention(64, 2)).bfloat16()
    layer = get_peft_model(plain, lora("0"), autocast_adapter_dtype=False).base_model.model[0]
    with torch.profiler.profile(record_shapes=True) as profile:
        layer.get_delta_weight("default")
    product = next(
        event for event in profile.profiler.kineto_results.events() if event.name() == "aten::mm"
    )
    assert product.dtypes()[0] == "float", "the product was computed in bfloat16"


def unload_leaves_its_configuration() -> None:
    model = get_peft_model(llama(), lora("v_proj")).unload()
    assert not hasattr(model, "peft_config"), "the unloaded model still has `peft_config`"


def auto_guidance_refuses_a_dropout() -> None:
    config = diffusers.LayerSkipConfig(
        [0], fqn="transformer_blocks", dropout=0.5, skip_attention_scores=False
    )
    diffusers.AutoGuidance(auto_guidance_config=config, dropout=0.5)


def second_adapters_saved_module_is_active() -> None:
    model = get_peft_model(llama(), lora("v_proj"))
    model.add_adapter("other", lora("v_proj", modules_to_save=["lm_head"]))
    assert "other" not in model.base_model.model.lm_head.active_adapters, "its head is in use"
