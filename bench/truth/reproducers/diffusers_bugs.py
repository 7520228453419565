"""Reproducers of the bugs in diffusers."""

from types import SimpleNamespace
from unittest import mock

import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from diffusers import (
    AutoencoderKL,
    FirstBlockCacheConfig,
    FlowMatchEulerDiscreteScheduler,
    FluxPipeline,
    FluxTransformer2DModel,
    UNet2DConditionModel,
)
from diffusers.hooks import HookRegistry, ModelHook

from hookproof import virtual_device

from .common import assert_same, lora


def _flux() -> FluxTransformer2DModel:
    torch.manual_seed(0)
    return FluxTransformer2DModel(
        in_channels=4,
        num_layers=2,
        num_single_layers=2,
        num_attention_heads=2,
        attention_head_dim=8,
        axes_dims_rope=(2, 2, 4),
        joint_attention_dim=6,
        pooled_projection_dim=6,
    ).eval()


def _inputs(device: torch.device | str = "cpu") -> dict[str, torch.Tensor]:
    torch.manual_seed(1)
    shapes = {
        "hidden_states": (1, 6, 4),
        "encoder_hidden_states": (1, 2, 6),
        "pooled_projections": (1, 6),
        "timestep": (1,),
        "img_ids": (6, 3),
        "txt_ids": (2, 3),
    }
    return {name: torch.rand(shape).to(device) for name, shape in shapes.items()}


@torch.no_grad()
def _denoise(model: torch.nn.Module, device: torch.device | str = "cpu") -> torch.Tensor:
    return model(**_inputs(device), return_dict=False)[0].cpu()


def _pipeline() -> FluxPipeline:
    absent = dict.fromkeys(["vae", "text_encoder", "tokenizer", "text_encoder_2", "tokenizer_2"])
    return FluxPipeline(scheduler=FlowMatchEulerDiscreteScheduler(), transformer=_flux(), **absent)


def _lora_weights() -> dict[str, torch.Tensor]:
    layer = "transformer.transformer_blocks.1.attn.to_v"
    return {
        f"{layer}.lora_A.weight": torch.rand(4, 16),
        f"{layer}.lora_B.weight": torch.rand(16, 4),
    }


def _offload_with_stream(model: torch.nn.Module, **options: object) -> None:
    device = virtual_device()
    # Older releases can make only a CUDA or XPU stream, so they get the virtual device's as CUDA's.
    with (
        mock.patch("torch.cuda.is_available", return_value=True),
        mock.patch("torch.cuda.Stream", torch.npu.Stream),
    ):
        model.enable_group_offload(device, offload_type="leaf_level", use_stream=True, **options)


@torch.no_grad()
def block_offload_misses_vae_decode() -> None:
    device = virtual_device()
    vae = AutoencoderKL(block_out_channels=(8,), norm_num_groups=4).eval()
    latents = torch.rand(1, 4, 2, 2)
    expected = vae.decode(latents).sample
    vae.enable_group_offload(device, offload_type="block_level", num_blocks_per_group=1)
    assert_same(vae.decode(latents.to(device)).sample, expected, "offloading changed the image")


def model_offload_drops_context_parallel() -> None:
    # diffusers 0.35 does not have these modules.
    from diffusers.hooks.context_parallel import apply_context_parallel
    from diffusers.models._modeling_parallel import ContextParallelInput

    device = virtual_device()
    pipeline = _pipeline()
    pipeline.enable_model_cpu_offload(device=device)
    # This process acts as the first of two ranks. Splitting an input needs no communication.
    mesh = mock.Mock(**{"size.return_value": 2})
    config = SimpleNamespace(
        _mesh=mesh, _flattened_mesh=mesh, ring_anything=False, ulysses_anything=False
    )
    split = {"hidden_states": ContextParallelInput(1, 3), "img_ids": ContextParallelInput(0, 2)}
    apply_context_parallel(pipeline.transformer, config, {"": split})
    with mock.patch("torch.distributed.get_rank", return_value=0):
        first = _denoise(pipeline.transformer, device).shape[1]
        pipeline.maybe_free_model_hooks()  # Every pipeline call ends with this.
        second = _denoise(pipeline.transformer, device).shape[1]
    assert (first, second) == (3, 3), f"the rank got {first} of 6 tokens, and then {second}"


def delete_adapter_breaks_group_offload() -> None:
    device = virtual_device()
    model = _flux()
    expected = _denoise(model)
    model.add_adapter(lora("to_v"), "extra")
    _offload_with_stream(model)
    _denoise(model, device)
    model.delete_adapters("extra")
    assert_same(_denoise(model, device), expected, "the output is not the base model's")


def lora_load_offloads_aligned_model() -> None:
    device = virtual_device()
    pipeline = _pipeline()
    add_hook_to_module(pipeline.transformer, AlignDevicesHook(device, place_submodules=True))
    # diffusers does not detect the virtual device when it chooses an accelerator.
    with mock.patch("diffusers.pipelines.pipeline_utils.get_device", return_value=device.type):
        pipeline.load_lora_weights(_lora_weights())
    devices = {weight.device for weight in pipeline.transformer.parameters()}
    assert devices == {device}, f"the weights moved to {devices}"


def record_stream_names_copy_stream() -> None:
    device = virtual_device()
    model = _flux()
    _offload_with_stream(model, record_stream=True)
    compute, record, right = torch.npu.current_stream(), torch.Tensor.record_stream, []

    def note(tensor: torch.Tensor, stream: torch.Stream) -> None:
        right.append(stream == compute)
        record(tensor, stream)

    with mock.patch.object(torch.Tensor, "record_stream", note):
        _denoise(model, device)
    assert set(right) == {True}, "weights were not recorded for the stream that computes"


@torch.no_grad()
def skipped_layer_breaks_prefetch() -> None:
    device = virtual_device()
    unet = UNet2DConditionModel(
        block_out_channels=(8,),
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=8,
        attention_head_dim=2,
        time_cond_proj_dim=4,
    ).eval()
    inputs = [torch.rand(1, 4, 4, 4), torch.ones(1), torch.rand(1, 2, 8)]
    expected = unet(*inputs).sample
    _offload_with_stream(unet)
    inputs = [tensor.to(device) for tensor in inputs]
    # The first call puts the condition's layer in the prefetch order, and the second skips it.
    unet(*inputs, timestep_cond=torch.rand(1, 4).to(device))
    assert_same(unet(*inputs).sample, expected, "offloading changed the output")


def cache_after_warmup_has_no_context() -> None:
    model = _flux()
    with model.cache_context("cond"):
        expected = _denoise(model)
    model.enable_cache(FirstBlockCacheConfig(threshold=0.1))
    with model.cache_context("cond"):
        assert_same(_denoise(model), expected, "the first cached step changed the output")


def hook_hides_signature_from_export() -> None:
    model = _flux()
    inputs = {**_inputs(), "return_dict": False}
    HookRegistry.check_if_exists_or_initialize(model).register_hook(ModelHook(), "idle")
    exported = torch.export.export(model, (), inputs).module()
    assert_same(exported(**inputs)[0], _denoise(model), "the exported model's output differs")


def lora_after_layerwise_casting_stays_float8() -> None:
    pipeline = _pipeline()
    pipeline.transformer.enable_layerwise_casting(torch.float8_e4m3fn, torch.float32)
    before = _denoise(pipeline.transformer)
    pipeline.load_lora_weights(_lora_weights())
    assert not torch.equal(_denoise(pipeline.transformer), before), "the LoRA has no effect"


def unfuse_qkv_discards_training() -> None:
    model = _flux()
    model.fuse_qkv_projections()
    model(**_inputs()).sample.square().sum().backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    trained = _denoise(model)
    model.unfuse_qkv_projections()
    assert_same(_denoise(model), trained, "unfusing brought back the weights from before training")
