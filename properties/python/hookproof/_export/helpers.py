"""Definitions that scripts may need, whatever their library."""

import re

HELPERS = {
    **{name: f"import {name}" for name in ("contextlib", "copy", "gc", "pickle", "sys", "weakref")},
    "torch": "import torch",
    "nn": "from torch import nn",
    "log": "log = []",
    "failing": "failing = set()",
    "watched": "watched = []",
    "Planned": """
class Planned(Exception):
    pass
""",
    "first_time": """
def first_time(key, done=set()):
    return key not in done and not done.add(key)
""",
    "mix": """
def mix(number, factor):
    return (factor * number + factor + 1) % 65521
""",
    "watch": """
def watch(thing):
    watched.append(weakref.ref(thing))
    return thing
""",
    "renamed": """
def renamed(root):
    \"\"\"Marks a copy's modules, so that the log tells them from the originals.\"\"\"
    for module in root.modules():
        if isinstance(module, Layer):
            module.name = module.name[:-1] if module.name.endswith("'") else module.name + "'"
    return root
""",
    "unwinding": """
def unwinding():
    \"\"\"Whether the caller of the hook that asks is handling an exception.\"\"\"
    traceback = sys.exc_info()[2]
    return traceback is not None and traceback.tb_frame is sys._getframe(2)
""",
    "appearance": """
def appearance(*roots):
    plain = bool | int | float | str | tuple
    return [
        (
            {k: v for k, v in vars(module).items() if k[0] != "_" and isinstance(v, plain)},
            [(v.requires_grad, v.tolist()) for v in (*module.parameters(), *module.buffers())],
        )
        for module in nn.ModuleList(roots).modules()
    ]
""",
    "gradients": """
def gradients(output, x, module):
    assert output.requires_grad, "the output has no gradient"
    found = torch.autograd.grad(output.square().sum(), [x, *module.parameters()], allow_unused=True)
    assert None not in found, "a gradient is missing"
    return found
""",
    "Attention": """
class Attention(nn.MultiheadAttention):
    def forward(self, x):
        return super().forward(x, x, x, need_weights=False)[0]
""",
}

REAL_LAYERS = {
    "linear": "nn.Linear(4, 4)",
    "conv2d": "nn.Conv2d(2, 2, 3, padding=1)",
    "layernorm": "nn.LayerNorm(4)",
    "attention": "Attention(4, 2)",
}


def used_helpers(code: str, helpers: dict[str, str]) -> list[str]:
    """The definitions that the code needs, directly or not, in the order given."""
    used: set[str] = set()
    pending = [code]
    while pending:
        for word in re.findall(r"(?<![.\w\"])[A-Za-z_]\w*(?!\")", pending.pop()):
            if word in helpers and word not in used:
                used.add(word)
                pending.append(helpers[word])
    return [definition.strip() for name, definition in helpers.items() if name in used]
