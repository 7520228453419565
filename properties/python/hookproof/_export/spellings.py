"""How each library's hooks and operations are written.

In a callback, the module is `module`, the value is `x` and the keywords are `kwargs`.
"""

import json
from dataclasses import dataclass, field
from typing import ClassVar

from hookproof._export.reproducer import Operation

Lines = list[str]


def text(value: str | None) -> str:
    """A literal with double quotes."""
    return "None" if value is None else json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Method:
    point: str
    signature: str
    last: str
    first: Lines = field(default_factory=list)


class Spelling:
    imports: ClassVar[Lines] = []
    # Names, each with the code that defines it. A script gets those that it uses.
    helpers: ClassVar[dict[str, str]] = {}
    base = ""
    inward = ""

    def members(self, add: Operation) -> Lines:
        """What the hook's class has besides its callbacks."""
        return []

    def methods(self, add: Operation) -> list[Method]:
        raise NotImplementedError

    def statement(self, operation: Operation, module: str, hook: str) -> Lines:
        """`hook` makes the hook of an add."""
        raise NotImplementedError

    def names(self, module: str) -> str:
        """An expression for the listed names, oldest first."""
        raise NotImplementedError

    def scope(self, opener: Operation, module: str, hook: str) -> tuple[Lines, str]:
        """Statements, and then what the `with` takes."""
        raise NotImplementedError


class ModelHookSpelling(Spelling):
    """What diffusers and accelerate have in common."""

    attach = ""
    detach = ""

    def methods(self, add: Operation) -> list[Method]:
        callbacks = [
            Method("pre", "pre_forward(self, module, x, **kwargs)", "return (x,), kwargs"),
            Method("around", "new_forward(self, module, x, **kwargs)", ""),
            Method("post", "post_forward(self, module, x)", "return x"),
        ]
        resets = [Method("reset", "reset_state(self, module)", "self.states.reset()")]
        return [
            Method("attach", f"{self.attach}(self, module)", "return module"),
            *(method for method in callbacks if add.has(method.point)),
            Method("detach", f"{self.detach}(self, module)", "return module"),
            *(resets if add.has("state") else []),
        ]


class Diffusers(ModelHookSpelling):
    imports: ClassVar = ["from diffusers.hooks import hooks"]
    helpers: ClassVar = {
        "CacheMixin": "from diffusers.models.cache_utils import CacheMixin",
        "registry": "registry = hooks.HookRegistry.check_if_exists_or_initialize",
        "Uses": """
class Uses(hooks.BaseState):
    count = 0

    def reset(self):
        self.count = 0
""",
        "seen": """
def seen(states):
    try:
        uses = states.get_state()
    except ValueError:  # No context is set.
        return ""
    uses.count += 1
    name = states.context.name if hasattr(hooks, "CacheContext") else states._current_context
    return f" {name}#{uses.count}"
""",
        "set_context": """
def set_context(module, name):
    \"\"\"What cache_context() does on entry and exit.\"\"\"
    if hasattr(hooks, "CacheContext"):
        hooks._set_cache_context(module, name and hooks.CacheContext(name))
    else:
        hooks.HookRegistry.check_if_exists_or_initialize(module)._set_context(name)
""",
    }
    base = "(hooks.ModelHook)"
    attach = "initialize_hook"
    detach = "deinitalize_hook"
    inward = "self.fn_ref.original_forward"

    def members(self, add: Operation) -> Lines:
        if not add.has("state"):
            return []
        make = "    self.states = hooks.StateManager(Uses)"
        return ["_is_stateful = True", "", "def __init__(self):", "    super().__init__()", make]

    def statement(self, operation: Operation, module: str, hook: str) -> Lines:
        name, recurse = text(operation.name), f"recurse={operation.has('recurse')}"
        spelled = {
            "add": f"registry({module}).register_hook({hook}, {name})",
            "remove": f"registry({module}).remove_hook({name}, {recurse})",
            "reset": f"registry({module}).reset_stateful_hooks({recurse})",
            "context": f"set_context({module}, {name})",
        }
        return [spelled[operation.kind]]

    def names(self, module: str) -> str:
        return f"registry({module})._hook_order"

    def scope(self, opener: Operation, module: str, hook: str) -> tuple[Lines, str]:
        return [], f"CacheMixin.cache_context({module}, {text(opener.name)})"


class Accelerate(ModelHookSpelling):
    imports: ClassVar = [
        "from accelerate.hooks import ModelHook, add_hook_to_module, remove_hook_from_module"
    ]
    helpers: ClassVar = {
        "names_in": """
def names_in(hook):
    if hasattr(hook, "hooks"):
        return [name for member in hook.hooks for name in names_in(member)]
    return [hook.name] if hook else []
"""
    }
    base = "(ModelHook)"
    attach = "init_hook"
    detach = "detach_hook"

    def members(self, add: Operation) -> Lines:
        return [f"name = {text(add.name)}", *(["no_grad = True"] if add.has("nograd") else [])]

    def statement(self, operation: Operation, module: str, hook: str) -> Lines:
        if operation.kind == "add":
            return [f"add_hook_to_module({module}, {hook}, append={not operation.has('replace')})"]
        return [f"remove_hook_from_module({module}, recurse={operation.has('recurse')})"]

    def names(self, module: str) -> str:
        return f'names_in(getattr({module}, "_hf_hook", None))'


class Torch(Spelling):
    helpers: ClassVar = {
        "keep": """
def keep(module, name, handle):
    vars(module).setdefault("handles", {}).setdefault(name, []).append(handle)
    return handle
""",
        "global_handles": "global_handles = {}",
        "keep_global": """
def keep_global(module, name, handle):
    global_handles.setdefault((module, name), []).append(handle)
    return handle
""",
        "remove": """
def remove(name, *modules):
    for module in modules:
        own = getattr(module, "handles", {}).pop(name, [])
        for handle in own + global_handles.pop((module, name), []):
            handle.remove()
""",
        "close": """
def close(*roots):
    for module, name in list(global_handles):
        if any(module in root.modules() for root in roots):
            remove(name, module)
""",
    }

    def methods(self, add: Operation) -> list[Method]:
        kwargs = ", kwargs" if add.has("kwargs") else ""
        if kwargs and not add.has("global"):
            pre = Method("pre", "pre(self, module, args, kwargs)", "return (x,), kwargs")
        else:
            pre = Method("pre", "pre(self, module, args)", "return (x,)")
        pre.first.append("(x,) = args")
        post = Method("post", f"post(self, module, args{kwargs}, x)", "return x")
        return [pre] * add.has("pre") + [post] * (add.has("post") or add.has("always"))

    def registrations(self, add: Operation, module: str) -> Lines:
        is_global = add.has("global")
        found = []
        for method in self.methods(add):
            is_pre = method.point == "pre"
            options = {
                "prepend": add.has("prepend"),
                "with_kwargs": "kwargs" in method.signature,
                "always_call": add.has("always") and not is_pre,
            }
            owner = "nn.modules.module.register_module" if is_global else f"{module}.register"
            given = "".join(f", {option}=True" for option, on in options.items() if on)
            call = f"{owner}_forward{'_pre' * is_pre}_hook(hook.{method.point}{given})"
            found.append(f"keep{'_global' * is_global}({module}, {text(add.name)}, {call})")
        return found

    def statement(self, operation: Operation, module: str, hook: str) -> Lines:
        if operation.kind == "add":
            return [f"hook = {hook}", *self.registrations(operation, module), "del hook"]
        reached = f"*{module}.modules()" if operation.has("recurse") else module
        return [f"remove({text(operation.name)}, {reached})"]

    def scope(self, opener: Operation, module: str, hook: str) -> tuple[Lines, str]:
        managers = ", ".join(self.registrations(opener, module))
        return [f"hook = {hook}"], managers or "contextlib.nullcontext()"


SPELLINGS = {"diffusers": Diffusers(), "accelerate": Accelerate(), "torch": Torch()}
