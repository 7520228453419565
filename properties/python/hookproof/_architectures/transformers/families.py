"""What the general rules cannot know of some families of models: how their sizes must agree.

Each pattern matches model types, and its settings go over those of the rules. No entry is here
because of a bug.
"""

import re
from typing import Any

STAGES = {"num_queries": 4, "group_detr": 1}
HIERA = {
    "embed_dim_per_stage": [8, 16, 32, 64],
    "num_attention_heads_per_stage": [1, 1, 2, 2],
    "blocks_per_stage": [1, 2, 2, 2],
    "global_attention_blocks": [4],
    "hidden_size": 8,
    "image_size": [128, 128],
}
SAM_OUTPUTS = {
    "backbone_channel_list": [64, 32, 16, 8],
    "backbone_feature_sizes": [[32, 32], [16, 16], [8, 8]],
}
NARROW_CONVOLUTIONS = {"width_coefficient": 0.25, "depth_coefficient": 0.25, "hidden_dim": 320}
IMAGE_WORDS = {f"IMGIMG{letter}Z": 200 + number for number, letter in enumerate("AB")}
VISUAL_WORDS = {f"<|visual token {number:06}|>": 200 + number for number in range(2)}
SPECIAL_WORDS = {"<image>": 199, "<|extra_200|>": 198}
HYBRID = {"attn_layer_period": 2, "attn_layer_offset": 1}

SETTINGS: dict[str, dict[str, Any]] = {
    # Noise has thousands of key points, and a matcher compares each with all others.
    "superpoint": {"max_keypoints": 16},
    # State-space layers, alone or among layers of attention.
    "mamba2": {"num_heads": 4},
    "bamba": {"mamba_d_head": 32, "attn_layer_indices": [1]},
    "granitemoehybrid": {"mamba_d_head": 32, "layer_types": ["linear_attention", "full_attention"]},
    "jamba": HYBRID,
    "zamba": HYBRID
    | {
        "num_hidden_layers": 6,
        "layers_block_type": None,
        "attention_hidden_size": 64,
        "attention_head_dim": 32,
    },
    "recurrent_gemma": {"block_types": ["recurrent", "attention"]},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"]},
    # Layers that are described in some other way than by a list.
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 4},
    "big_?bird.*": {"attention_type": "original_full"},  # It turns to that for any short text.
    "dory": {
        "n_input_layers": 1,
        "n_recurrent_layers": 1,
        "n_output_layers": 1,
        "num_hidden_layers": 3,
        "layer_types": None,
    },
    "hrm_text": {"num_layers_per_stack": 1, "num_hidden_layers": 8},
    "kolibri1_1": {"index_layers": [1], "kv_source_layers": [0, 1], "mlp_only_layers": [0]},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense", "sparse"]},
    "step3p5": {"sliding_window": 4},
    "longcat_flash": {"head_dim": 8},
    "hy_v4_vl_text": {"qk_rope_head_dim": 16},
    "qwen4_exp_text": {
        "indexer_n_heads": 2,
        "indexer_kv_heads": 1,
        "indexer_head_dim": 16,
        "indexer_budget": 4,
        "indexer_compress_ratio": 2,
    },
    "blt": {"encoder_hash_byte_group_vocab": 32},
    "xmod": {"default_language": "en_XX"},
    "esm": {"pad_token_id": 1, "mask_token_id": 30},
    "moonshine_streaming": {"num_key_value_heads": 2},
    "t5gemma2_text": {"dropout_rate": 0.0},
    "layoutlmv3": {"coordinate_size": 6, "shape_size": 4},
    "nllb-moe": {"num_experts": 2},
    # Towers that see.
    "gemma3|shieldgemma2|t5gemma2_encoder": {"mm_tokens_per_image": 4},
    "aria": {"projector_patch_to_query_dict": {16: 4}},
    "llama4_vision_model": {"intermediate_size": 128, "projector_input_dim": 32},
    "llava_(next|next_video|onevision)|granite4_vision": {"image_grid_pinpoints": [[56, 56]]},
    "mllama_vision_model": {"intermediate_layers_indices": [0], "vision_output_dim": 64},
    "mllama_text_model": {"cross_attention_layers": [1]},
    "chameleon": {"vocabulary_map": IMAGE_WORDS | SPECIAL_WORDS},
    "emu3": {"vocabulary_map": VISUAL_WORDS | SPECIAL_WORDS},
    "qwen(2_5_omni|3_omni_moe)_thinker": {"vision_start_token_id": 197},
    "efficientnet|align_vision_model": NARROW_CONVOLUTIONS,
    "sam2_hiera_det_model": HIERA,
    "sam2_vision_model": SAM_OUTPUTS,
    "sam2_prompt_encoder": {"image_size": 128},
    "sam(_hq)?_vision_model": {"num_pos_feats": 16, "window_size": 2},
    "rf_detr": STAGES,
    "lw_detr": STAGES | {"projector_scale_factors": [1.0]},
    "lw_detr_vit": {"num_windows": 4, "window_block_indices": [0]},
    "pp_lcnet_v4": {"stem_channels": [3, 48, 96]},
    "seggpt": {"merge_index": 0, "image_size": [64, 32]},
    "depth_pro": {"patch_size": 56, "intermediate_hook_ids": [1, 0], "merge_padding_value": 0},
    "chmv2": {"backbone_config": {"return_class_token": True}},
    "tvp": {"max_img_size": 64, "visual_prompt_size": 8, "num_frames": 2},
    "(donut-|maskformer-)?swin(v2)?|focalnet": {"embed_dim": 8, "window_size": 2},
    "swin2sr": {"image_size": 8, "depths": [2, 2], "num_heads": [2, 2]},
    "pegasus_x": {"block_size": 4},
    "shieldgemma2": {"yes_token_index": 3, "no_token_index": 4},
    "cvt": {"depth": [1, 2, 3]},
    # Sound.
    "encodec|mimi.*|pocket_tts_audio.*": {"num_filters": 2, "upsample_groups": 32},
    "mimi.*": {"num_quantizers": 8},
    "vibevoice_acoustic_tokenizer.*": {"num_filters": 2},
    "dac": {"encoder_hidden_size": 2, "n_codebooks": 2},
    "xcodec2|neucodec": {"encoder_hidden_size": 2, "quantization_dim": 64},
    "univnet": {"model_hidden_channels": 4, "kernel_predictor_hidden_channels": 4},
    "clap_audio_model": {"patch_embeds_hidden_size": 4, "spec_size": 256},
    "fastspeech2_conformer_hifigan": {"model_in_dim": 80},
    "qwen3_asr_encoder": {"n_window": 16, "n_window_infer": 32},
    "semantic|(coarse|fine)_acoustics": {"block_size": 64},
}
# These models generate by settings that only a checkpoint has, and that name tokens.
GENERATION: dict[str, dict[str, Any]] = {
    "bark": {
        "codebook_size": 64,
        "semantic_config": {
            **{"semantic_vocab_size": 16, "eos_token_id": 16, "text_encoding_offset": 32},
            **{"text_pad_token": 200, "semantic_infer_token": 201},
            **{"max_input_semantic_length": 6, "max_new_tokens": 2, "min_new_tokens": 2},
        },
        "coarse_acoustics_config": {
            **{"coarse_semantic_pad_token": 200, "coarse_infer_token": 201},
            **{"max_coarse_input_length": 8, "max_coarse_history": 6, "sliding_window_len": 8},
        },
        "fine_acoustics_config": {
            **{"max_fine_history_length": 4, "max_fine_input_length": 8, "n_fine_codebooks": 8}
        },
    }
}


def merged(settings: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    inner = {k: v for k, v in more.items() if k.endswith("_config") and k in settings}
    return settings | more | {key: settings[key] | value for key, value in inner.items()}


def with_family_settings(kind: str, settings: dict[str, Any]) -> dict[str, Any]:
    for pattern, more in SETTINGS.items():
        if re.fullmatch(pattern, kind):
            settings = merged(settings, more)
    return settings
