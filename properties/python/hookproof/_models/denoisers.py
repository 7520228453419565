"""Tiny models with random weights, and the calls that users make of them."""

import dataclasses
from typing import Any

import diffusers
import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from diffusers.hooks import group_offloading as groups
from diffusers.models.attention import BasicTransformerBlock
from diffusers.models.cache_utils import CacheMixin
from torch import nn

from hookproof._models.copying import noise

# A generation's timesteps, which pass in and out of each cache's default range, and how far its
# input has moved by each. Some moves are small enough for a cache to skip, and some are not.
TIMESTEPS = (1000, 850, 700, 600, 500, 400, 250, 50)
DRIFTS = (0, 0.01, 0.02, 1, 1.01, 1.02, 1.03, 1.04)


@dataclasses.dataclass
class Clock:
    """Where a generation stands."""

    step: int = 0

    def timestep(self) -> int:
        return TIMESTEPS[self.step]


class Scaled(nn.Linear):
    gain: torch.Tensor

    def __init__(self) -> None:
        super().__init__(4, 4)
        self.register_buffer("gain", torch.rand(4) + 0.5)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input) * self.gain


class Layer(nn.Module):
    shift: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.offset = nn.Parameter(torch.rand(4))
        self.register_buffer("shift", torch.rand(4))
        self.norm, self.linear = nn.LayerNorm(4), Scaled()

    def forward(self, x: torch.Tensor) -> Any:
        return self.linear(self.norm(x + self.offset + self.shift)).tanh()


class Stack(ModelMixin, ConfigMixin):
    """A model as users write one, with parameters and buffers at every level."""

    _skip_keys = ("note",)

    @register_to_config
    def __init__(self, is_eager: bool = False) -> None:
        super().__init__()
        self.offset = nn.Parameter(torch.rand(4))
        self.register_buffer("shift", torch.rand(4))
        self.proj_in, self.head = Scaled(), Scaled()
        self.blocks = nn.ModuleList(Layer() for _ in range(4))

    def forward(self, x: Any, extra: Any, note: Any = None, omitted: int = -1) -> Any:
        # An eager model uses a parameter of its own before any layer has run.
        x = x + self.offset if self.config.is_eager else x
        x = self.proj_in(x + extra) + self.offset + self.shift
        for index, block in enumerate(self.blocks):
            x = x if index == omitted else block(x)
        return self.head(x), note


def whole_stack(model: Any, device: Any) -> Any:
    """Group offloading takes inputs from the host, and leaves the `_skip_keys` there."""
    if groups._is_group_offload_enabled(model) and not model.config.is_eager:
        device = "cpu"
    note = noise("cpu", 2, 1) if hasattr(groups.GroupOffloadingConfig, "exclude_kwargs") else None
    output, note = model(noise(device, 0, 2, 4), extra=noise(device, 1, 2, 4), note=note)
    return output, note is None or note.is_cpu


def short_stack(model: Any, device: Any) -> Any:
    return model(noise(device, 2, 2, 4), extra=noise(device, 1, 2, 4), omitted=2)


class Blocks(ModelMixin, ConfigMixin, CacheMixin):
    """Has self-attention, cross-attention and temporal attention, on images."""

    @register_to_config
    def __init__(self, width: int = 4) -> None:
        super().__init__()
        spatial = (BasicTransformerBlock(width, 1, width, cross_attention_dim=8) for _ in range(2))
        self.transformer_blocks = nn.ModuleList(spatial)
        self.temporal_transformer_blocks = nn.ModuleList([BasicTransformerBlock(width, 1, width)])

    def forward(self, hidden_states: Any, encoder_hidden_states: Any, timestep: Any) -> Any:
        x = hidden_states.flatten(2).mT + timestep[:, None, None] / 1000
        for block in self.transformer_blocks:
            x = block(x, encoder_hidden_states=encoder_hidden_states)
        return self.temporal_transformer_blocks[0](x).mT.reshape(hidden_states.shape)


def make_transformer(kind: str, layers: int = 0, text_length: int = 3) -> Any:
    heads = {"num_attention_heads": 1, "attention_head_dim": 12, "in_channels": 4}
    if kind == "flux":
        model = diffusers.FluxTransformer2DModel(
            **heads,
            num_layers=layers or 2,
            num_single_layers=1,
            joint_attention_dim=8,
            pooled_projection_dim=8,
            axes_dims_rope=(4, 4, 4),
        )
    elif kind == "wan":
        sizes = {"out_channels": 4, "text_dim": 8, "freq_dim": 8, "ffn_dim": 16}
        model = diffusers.WanTransformer3DModel(
            **heads, **sizes, num_layers=layers or 3, rope_max_seq_len=8
        )
    elif kind == "nucleus":
        model = diffusers.NucleusMoEImageTransformer2DModel(
            **heads,
            patch_size=1,
            num_layers=2,
            joint_attention_dim=8,
            axes_dims_rope=(4, 4, 4),
            mlp_ratio=16,
            moe_enabled=False,
        )
        model.pos_embed.pos_freqs = model.pos_embed.pos_freqs[:8].clone()  # It has 4,096 rows.
        model.pos_embed.neg_freqs = model.pos_embed.neg_freqs[-8:].clone()
    elif kind == "cosmos":
        model = diffusers.Cosmos3OmniTransformer(
            head_dim=12,
            hidden_size=12,
            intermediate_size=8,
            vocab_size=8,
            num_attention_heads=1,
            num_key_value_heads=1,
            num_hidden_layers=2,
            latent_channel=4,
            patch_latent_dim=16,
            rope_axes_dim=[2, 2, 2],
        )
    else:
        model = Blocks()
    # A text of another length than the image shows when the two are mixed up.
    model.clock, model.kind, model.text_length = Clock(), kind, text_length
    return model.eval()


def inputs_for(model: Any, device: Any, branch: str, text: Any) -> dict[str, Any]:
    """Returns the arguments of the present step. A batch of two serves for guidance."""
    clock, kind = model.clock, model.kind
    shapes = {"blocks": (2, 4, 6, 6), "wan": (2, 4, 2, 6, 6), "cosmos": (1, 4, 2, 4, 4)}
    shape = shapes.get(kind, (2, 4, 4))
    latents = noise(device, len(branch), *shape) + DRIFTS[clock.step] * noise(device, 0, *shape)
    # The models' own timestep moves with the input, or no two steps would be alike.
    timestep = torch.full((shape[0],), 1 - DRIFTS[clock.step] / 2, device=device)
    timestep = timestep / 1000 if kind == "flux" else timestep  # Flux multiplies it by that.
    if kind == "cosmos":
        places = torch.arange(10, device=device)
        return {
            "input_ids": places[:2],
            "text_indexes": places[:2],
            "position_ids": places.expand(3, 10),
            "und_len": 2,
            "sequence_length": 10,
            "vision_tokens": [latents],
            "vision_token_shapes": [(2, 2, 2)],
            "vision_noisy_frame_indexes": [places[:2]],
            **dict.fromkeys(("vision_sequence_indexes", "vision_mse_loss_indexes"), places[2:]),
            "vision_timesteps": timestep.expand(8),
        }
    inputs = {"hidden_states": latents, "encoder_hidden_states": text, "timestep": timestep}
    if kind == "flux":
        inputs["pooled_projections"] = noise(device, 3, 2, 8)
        inputs["img_ids"] = noise(device, 4, 4, 3)
        inputs["txt_ids"] = noise(device, 4, model.text_length, 3)
    return inputs | ({"img_shapes": [(1, 2, 2)]} if kind == "nucleus" else {})


def cache_context_for(model: Any, branch: str) -> Any:
    if not hasattr(diffusers.hooks.hooks, "CacheContext"):
        return model.cache_context(branch)
    step, sigma = model.clock.step, model.clock.timestep() / 1000
    return model.cache_context(
        branch, step_index=step, num_inference_steps=len(TIMESTEPS), sigma=sigma
    )


def denoise(model: Any, device: Any, steps: int, branches: Any = ("cond",)) -> list[Any]:
    """Runs a generation in the way that a pipeline does, and returns each step's output."""
    outputs = []
    texts = {branch: noise(device, len(branch), 2, model.text_length, 8) for branch in branches}
    try:
        for model.clock.step in range(steps):
            for branch in branches:
                with cache_context_for(model, branch):
                    output = model(**inputs_for(model, device, branch, texts[branch]))
                outputs.append(output if isinstance(output, torch.Tensor) else output.sample)
    finally:
        model._reset_stateful_cache()
    return outputs


def one_step(model: Any, device: Any) -> Any:
    return denoise(model, device, 1)


@torch.no_grad()
def all_steps(model: Any, device: Any) -> Any:
    return denoise(model, device, len(TIMESTEPS))


@torch.no_grad()
def guided_steps(model: Any, device: Any) -> Any:
    return denoise(model, device, 3, ("cond", "uncond"))


def make_stack(is_eager: bool) -> Any:
    return Stack(is_eager).eval()


def make_unet() -> Any:
    return diffusers.UNet2DConditionModel(
        block_out_channels=(4,),
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        layers_per_block=1,
        norm_num_groups=2,
        cross_attention_dim=8,
        attention_head_dim=1,
        time_cond_proj_dim=4,
    ).eval()


def unet_step(model: Any, device: Any) -> Any:
    return model(noise(device, 0, 1, 4, 4, 4), 10, noise(device, 1, 1, 3, 8)).sample


def conditioned_unet_step(model: Any, device: Any) -> Any:
    inputs = noise(device, 2, 1, 4, 4, 4), 10, noise(device, 1, 1, 3, 8)
    return model(*inputs, timestep_cond=noise(device, 3, 1, 4)).sample


def make_vae(channels: int = 4) -> Any:
    sizes = {"block_out_channels": (4,), "norm_num_groups": 2, "latent_channels": channels}
    return diffusers.AutoencoderKL(**sizes, shift_factor=0.0, mid_block_add_attention=False).eval()


def make_video_vae() -> Any:
    sizes = {"base_dim": 4, "z_dim": 4, "dim_mult": [1], "num_res_blocks": 1}
    return diffusers.AutoencoderKLWan(**sizes, temperal_downsample=[]).eval()


def frames_of(model: Any) -> tuple[int, ...]:
    return (2,) if hasattr(model, "z_dim") else ()


def encoded(model: Any, device: Any) -> Any:
    return model.encode(noise(device, 0, 2, 3, *frames_of(model), 4, 4)).latent_dist.mean


def decoded(model: Any, device: Any) -> Any:
    return model.decode(noise(device, 1, 2, 4, *frames_of(model), 4, 4)).sample


def make_pipeline(kind: str) -> Any:
    if kind == "flux":
        absent = dict.fromkeys(("text_encoder", "tokenizer", "text_encoder_2", "tokenizer_2"))
        parts = {"vae": make_vae(1), "transformer": make_transformer("flux")}
        scheduler = diffusers.FlowMatchEulerDiscreteScheduler()
        pipeline = diffusers.FluxPipeline(scheduler, **parts, **absent)
    else:
        absent = dict.fromkeys(("text_encoder", "tokenizer", "safety_checker", "feature_extractor"))
        parts = {"vae": make_vae(), "unet": make_unet()}
        scheduler = diffusers.DDIMScheduler(steps_offset=1, clip_sample=False)
        pipeline = diffusers.StableDiffusionPipeline(
            scheduler=scheduler, **parts, **absent, requires_safety_checker=False
        )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def two_steps(model: Any, device: Any) -> Any:
    given = {"prompt_embeds": noise(device, 0, 1, 3, 8), "guidance_scale": 1.0, "output_type": "pt"}
    if hasattr(model, "transformer"):
        given["pooled_prompt_embeds"] = noise(device, 1, 1, 8)
        size, latents = 4, noise(device, 2, 1, 4, 4)
    else:
        size, latents = 8, noise(device, 2, 1, 4, 8, 8)
    return model(**given, latents=latents, height=size, width=size, num_inference_steps=2).images
