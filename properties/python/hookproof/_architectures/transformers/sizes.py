"""Makes any configuration of transformers' small, by rules on the names of its fields."""

import dataclasses
import inspect
from dataclasses import dataclass, field
from typing import Any

from transformers import PretrainedConfig, ResNetConfig

from hookproof._architectures.fitting import is_named
from hookproof._architectures.transformers.families import with_family_settings

VOCABULARY = 256
# The special tokens get the numbers at the end of the vocabulary.
MOST_SPECIAL_TOKENS = 48
WIDTH = 32
HEAD_WIDTH = 16
MOST_KINDS_OF_LAYER = 4
STAGED_IMAGE = 64

DEPTH = r"(^|_)(n|num)_(\w+_)?layers?$|^(\w*coder_|[lxr]_)?layers$|(^|_)depth$|^(n|num)_blocks$"
NOT_DEPTH = r"feat_extract|dense|shared|nextn|mtp|window|(max|min)_depth|conv_pos|per_|lqe"
WIDE = (
    r"hidden|intermediate|inner|(^|_)d_(model|ff|kv|head|state|ssm|embed|latents|proj)|ffn|units"
    r"|(^|_)dims?($|_)|dimension|channels|n_embd|embed(ding)?s?_size|width|rank$|proj\w*_size"
    r"|output_size|filters|upsample_initial|_feature_size$|state_size|(coordinate|shape)_size"
    r"|bottleneck_size|(^|_)dff$|head_size|num_pos_feats"
)
NOT_WIDE = (
    r"^(num|in|input|audio)_channels|image_(?!text|hidden)|(^|_)(input|mel)_dim|patch_w|layers$"
    r"|multipl|kernel|ratio"
)
# Such a field gives the numbers of some layers.
OF_LAYERS = r"ind(ic|ex)es$|layers?(_ids|_idx)?$"
# The most that a count with such a name may be.
COUNTS = {
    r"vocab\w*size|^num_embeddings|codebook_size|^n_words|hash_buckets": VOCABULARY,
    r"^max_((target_)?position|seq_len)|^n_positions|^n_ctx": 512,
    r"^max_source_positions|chunk_size$": 16,
    r"^(max_length|context_length)$": 64,
    r"experts?_per_tok|(?<!index_)top_?k$|moe_k$|selected_experts|_expert_num$": 2,
    r"(num|n)_(\w+_)?experts$|num_(queries|query_tokens|denoising)|query_num$|^sliding_window$": 4,
    r"^(attention_window|num_frames|max_text_length|num_global_tokens)$": 4,
    r"^(n|num|topk)_(expert_)?groups?$|mamba_n_groups|first_k_dense|num_dense_l|_sparse_step": 1,
    r"^depths$|layers_per_block|num_block_repeats|^block_sizes$|num_res_blocks": 2,
    r"(feature|timestamp|boundary)_layers?$": 1,
}
# Some configurations leave these to each checkpoint.
WHEN_MISSING = {
    r"^(num_experts_per_tok|top_k_experts)$": 2,
    r"^(n_routed|num)_experts$|^prediction_length$": 4,
    r"^n_shared_experts$": 1,
    r"^moe_intermediate_size$": WIDTH,
    r"^vocab_size$": VOCABULARY,
    r"^(image|audio)_token_(id|index)$": VOCABULARY - MOST_SPECIAL_TOKENS - 1,
}


def fields_of(config: Any) -> dict[str, Any]:
    """Returns what the constructor takes, with the values that this configuration has."""
    if dataclasses.is_dataclass(config):
        names = [each.name for each in dataclasses.fields(config)]
    else:
        bases = type(config).__mro__[: type(config).__mro__.index(PretrainedConfig)]
        names = [name for base in bases for name in inspect.signature(base).parameters]
    own = {name: vars(config).get(name) for name in names if not name.startswith("_")}
    parts = {k: v for k, v in vars(config).items() if isinstance(v, PretrainedConfig)}
    # The last of these gives sizes for single layers, by their numbers.
    unused = "self kwargs dtype torch_dtype architectures transformers_version per_layer_config"
    return {name: value for name, value in (own | parts).items() if name not in unused.split()}


@dataclass
class Shrinker:
    """With a `divisor`, widths keep their ratios. Without one, they all become the same."""

    divisor: int = 0
    keeps_heads: bool = False
    # A special token has one number in all parts of a model.
    tokens: dict[int, int] = field(default_factory=dict)

    def width(self, key: str, value: int) -> int:
        is_of_a_head = is_named(key, "head|d_kv|kv_chan", "head_(hid|out|in)|^head_chan|mlp")
        if self.divisor:
            is_kept = value % self.divisor or (is_of_a_head and not self.keeps_heads)
            return value if is_kept else value // self.divisor
        if is_named(key, "[nr]ope_head|rotary|rope_dim"):
            return HEAD_WIDTH // 2
        return min(value, HEAD_WIDTH if is_of_a_head else WIDTH)

    def token(self, value: int) -> int:
        if value < VOCABULARY - MOST_SPECIAL_TOKENS:
            return value
        free = VOCABULARY - 1 - len(self.tokens) % MOST_SPECIAL_TOKENS
        return self.tokens.setdefault(value, free)

    def number(self, key: str, value: int) -> int:
        if is_named(key, r"token_(ids?|index)$|(?<!per)_token$|patch_id$|(pad|[be]os|unk)_index"):
            return self.token(value)
        for pattern, most in COUNTS.items():
            if is_named(key, pattern):
                return max(min(value, most), -2)
        if is_named(key, DEPTH, NOT_DEPTH):
            return min(value, 2)
        if is_named(key, "heads?$|heads_per_layer", "d_head|dim_head|per_head"):
            if not self.divisor:
                return min(value, WIDTH // HEAD_WIDTH)
            return value if self.keeps_heads else max(value // self.divisor, 1)
        is_wide = is_named(key, WIDE, NOT_WIDE) and value > HEAD_WIDTH
        return self.width(key, value) if is_wide else value

    def value(self, key: str, value: Any) -> Any:
        if isinstance(value, PretrainedConfig):
            if value.model_type == "timm_backbone":  # Any backbone will do, and this needs no timm.
                value = ResNetConfig(out_indices=value.out_indices)
            return {"model_type": value.model_type, **self.keywords(value)}
        if type(value) is int:
            return self.number(key, value)
        if isinstance(value, dict):
            return {name: self.value(str(name), part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(key, part) for part in value]
        if key.endswith("layerdrop"):  # Of two layers, none can be spared.
            return 0.0
        if value is None:
            return next((its for name, its in WHEN_MISSING.items() if is_named(key, name)), None)
        return value

    def keywords(self, config: Any) -> dict[str, Any]:
        """Returns the arguments for a small configuration of the same class."""
        old = fields_of(config)
        new = {key: self.value(key, value) for key, value in old.items()}
        new = {key: value for key, value in new.items() if value is not None}
        if "depths" not in old:
            keep_each_kind_of_layer(old, new)
        if not self.divisor:
            fit_the_heads(config, old, new)
            shrink_images(new)
        keep_stages(config, new)
        return with_family_settings(config.model_type, new)


def keep_each_kind_of_layer(old: dict[str, Any], new: dict[str, Any]) -> None:
    """A list with an item for each layer is cut down to one layer of each kind."""
    lists = {key: value for key, value in old.items() if isinstance(value, list | tuple) and value}
    depths = {k: v for k, v in old.items() if type(v) is int and is_named(k, DEPTH, NOT_DEPTH)}
    for depth in dict.fromkeys(value for value in depths.values() if value > 2):
        wanted = "layer|types|heads|limit|window|intermediate_size" if depth < 8 else ""
        rows = [k for k, v in lists.items() if len(v) == depth and is_named(k, wanted, "indices")]
        words = [lists[key] for key in rows if isinstance(lists[key][0], str)]
        kinds = [[each[index] for each in words] for index in range(depth)]
        kept = sorted({*map(kinds.index, kinds)})[:MOST_KINDS_OF_LAYER]
        kept = kept if len(kept) > 1 else [0, 1]
        new |= {key: [new[key][index] for index in kept] for key in rows}
        new |= {key: len(kept) for key, value in depths.items() if value == depth and rows}
        for key in lists.keys() - rows:
            if type(lists[key][0]) is int and is_named(key, OF_LAYERS, "feature_layer"):
                new[key] = [min(index, 1) for index in lists[key]]
                if "deepstack" in key:  # Each of these goes to a layer of the text model.
                    new[key] = [0, 1]


def fit_the_heads(config: Any, old: dict[str, Any], new: dict[str, Any]) -> None:
    for key, value in (("head_dim", HEAD_WIDTH), ("num_key_value_heads", 2)):
        if key in old and old[key] is None:
            new[key] = value
    # A model with positions in several dimensions gives each of them a section of a head.
    has_sections = "mrope_section" in (getattr(config, "ignore_keys_at_rope_validation", ()) or ())
    for rope in (new.get("rope_parameters"), new.get("rope_scaling")):
        if rope and ("mrope_section" in rope or (has_sections and "rope_type" in rope)):
            sections = [3, 3, 2] if len(rope.get("mrope_section", "...")) == 3 else [2, 2, 2, 2]
            rope |= {"mrope_section": sections, "partial_rotary_factor": 1.0}


def shrink_images(new: dict[str, Any]) -> None:
    """A model with stages halves an image several times. Any other needs only a few patches."""
    patch = new.get("patch_size") or (new.get("tubelet_size") or [None])[-1]
    most = 4 * patch if type(patch) is int and "depths" not in new else STAGED_IMAGE
    for key in ("image_size", *(["input_size"] if patch else [])):
        if type(new.get(key)) is int:
            new[key] = min(new[key], most)
        elif isinstance(new.get(key), list) and len(new[key]) == 2:
            new[key] = [min(side, most) for side in new[key]]


def keep_stages(config: Any, new: dict[str, Any]) -> None:
    """A backbone whose stages are its layers needs one for each output."""
    outputs = getattr(config, "out_indices", None) if hasattr(config, "stage_names") else None
    if not outputs:
        return
    new["out_indices"] = [*outputs]
    new.pop("out_features", None)
    if "num_hidden_layers" in new and len(config.stage_names) == config.num_hidden_layers + 1:
        new["out_indices"] = [*range(1, len(outputs) + 1)]
        new["num_hidden_layers"] = max(2, len(outputs))
