"""Networks whose toggles compose. A finding on any of them is a false alarm, or a new bug."""

import models

import hookproof as hp
from hookproof import toggles


def steering(on):
    def shift(module, arguments, output):
        return (output[0] + 0.5, *output[1:]) if isinstance(output, tuple) else output + 0.5

    return toggles.torch.forward_hook(on, shift, changes_output=True)


def hooks(block, layer):
    return {
        "steer": steering(layer),
        "pre": toggles.torch.pre_hook(block),
        "backward": toggles.torch.backward_hook(layer),
    }


def offload(**options):
    return toggles.accelerate.cpu_offload(**options)


def lora(*targets, **options):
    # peft leaves the other weights frozen, and under checkpointing it leaves a hook too.
    return toggles.peft.lora(targets or None, leaves=["requires_grad", "hooks"], **options)


# transformers never removes the hook on the embeddings that this adds.
checkpointing = toggles.transformers.gradient_checkpointing(leaves=["hooks", "memory"])

dropout = hp.Network(
    models.mlp,
    {"forward": models.on_vectors},
    {
        **hooks("1", "1.0"),
        "checkpoint": toggles.torch.checkpointing("1"),
        "offload": offload(excludes=["checkpoint"]),
        # A compiled model does not notice a hook that is added after its first call.
        # A Sequential that was compiled while it was offloaded runs uncompiled once it is not.
        "compile": toggles.torch.compile(excludes=["steer", "offload"]),
    },
)
tied = hp.Network(
    models.bert,
    {"logits": models.logits},
    {
        **hooks("layer.0", "layer.1.output.dense"),
        "checkpoint": checkpointing,
        "inputs": toggles.transformers.input_gradients(excludes=["checkpoint"]),
    },
)
batch_norm = hp.Network(
    models.resnet,
    {"classify": models.classify},
    {**hooks("stages.0", "stages.1"), "offload": offload(buffers=True)},
)
llama = hp.Network(
    models.llama,
    {"logits": models.logits, "generate": models.generate},
    {
        **hooks("layers.0", "layers.1.mlp"),
        "lora": lora(),
        "merged": toggles.peft.merged(excludes=["disabled"]),
        "disabled": toggles.peft.disabled(),
        "checkpoint": checkpointing,
        "offload": offload(excludes=["lora"]),
    },
)
distilgpt2 = hp.Network(
    models.distilgpt2,
    {"logits": models.logits},
    {
        **hooks("h.0", "h.3.mlp"),
        "lora": lora(),
        "merged": toggles.peft.merged(),
        "checkpoint": checkpointing,
    },
)
resnet50 = hp.Network(
    models.resnet50,
    {"classify": models.classify},
    {**hooks("stages.0", "stages.2"), "offload": offload(buffers=True)},
)
