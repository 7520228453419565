"""Fixes for the libraries' real faults, and new faults to put beside them."""

import functools
import importlib
import inspect
import os
import sys
import textwrap
from pathlib import Path


def rewrite(owner, name, *changes):
    """Edits a function's source. Each change is a piece of it, and what takes its place."""
    function = inspect.unwrap(getattr(owner, name))
    source = getattr(function, "source", None) or textwrap.dedent(inspect.getsource(function))
    for old, new in changes:
        assert old in source, f"{name} no longer has {old!r}"
        source = source.replace(old, new)
    made = {}
    exec(source, function.__globals__, made)
    function.__code__, function.source = inspect.unwrap(made[name]).__code__, source


def registry():
    from diffusers.hooks.hooks import HookRegistry

    return HookRegistry


def accelerate():
    import accelerate.hooks

    return accelerate.hooks


def module():
    import torch

    return torch.nn.Module


def show_errors():
    """Sends the command's errors to its output."""
    os.dup2(1, 2)


def hide_hookproof():
    """Makes hookproof impossible to import, as it is where an exported script is meant to run."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "hookproof"]:
        del sys.modules[name]
    sys.modules["hookproof"] = None


def use_other_known_lists():
    """Reads the subjects' own known bugs from the folder $KNOWN_LISTS in place of corpus/known."""
    entry = importlib.import_module("hookproof._catalogue").Entry
    usual, top = entry.known_folders, Path(os.environ["KNOWN_LISTS"])
    entry.known_folders = lambda self: [str(top / Path(folder).name) for folder in usual(self)]


def change_dialect(library, field, value):
    module = importlib.import_module(f"hookproof._registries.{library}.adapter")
    getattr(module, library.title()).dialect |= {field: value}


def flip_word(library, index, word):
    """Adds the word to the dialect of one of the library's profiles, or takes it out."""
    statements = importlib.import_module(f"hookproof._registries.{library}.statements")
    performer = statements.PERFORMERS[index]
    performer.dialect = {*performer.dialect} ^ {word}


def fix_splice():
    """Removing a hook relinks the next newer hook, and leaves its around callback in place."""
    splice_only_if("True")


def splice_only_if(condition):
    """Applies the right fix only where the condition holds, and leaves the fault elsewhere."""
    outer = "self._fn_refs[index + 1]"
    name = f"'original_' * bool({outer}.original_forward and ({condition})) + 'forward'"
    link = f"setattr({outer}, {name}, old_forward)"
    rewrite(registry(), "remove_hook", (f"{outer}.forward = old_forward", link))


def fix_splice_at_the_start():
    splice_only_if("index == 0")


def fix_splice_past_the_start():
    splice_only_if("index > 0")


def fix_splice_before_the_end():
    splice_only_if("index < num_hooks - 2")


def fix_splice_far_along():
    splice_only_if("index > 3")


def fix_splice_in_short_chains():
    splice_only_if("num_hooks < 20")


def fix_splice_wrongly():
    """An around hook is left alone, so it still calls the hook that was removed."""
    link = "self._fn_refs[index + 1].forward = old_forward"
    guard = "if self._fn_refs[index + 1].original_forward is None: "
    rewrite(registry(), "remove_hook", (link, guard + link))


def fix_child_cache():
    rewrite(registry(), "_get_child_registries", ("cache is not None", "cache is ..."))


def fix_detach():
    """The detach callback runs after the registry has forgotten the hook, and not before."""
    callback = "self._module_ref = hook.deinitalize_hook(self._module_ref)"
    last = "self._fn_refs.pop(index)"
    rewrite(registry(), "remove_hook", (callback, "pass"), (last, f"{last}; {callback}"))


def run_layer(link, module, *args, **kwargs):
    args, kwargs = link.pre_forward(module, *args, **kwargs)
    return link.post_forward(module, link.forward(*args, **kwargs))


def fix_copy():
    """The links are passed as arguments, because a deep copy follows those but no closure."""
    sys.modules[registry().__module__].run_layer = run_layer
    rewrite(
        registry(), "register_hook", ("partial(rewritten_forward,", "partial(run_layer, fn_ref,")
    )


def fix_no_grad():
    accelerate().SequentialHook.no_grad = property(lambda self: any(h.no_grad for h in self.hooks))


def fix_replace():
    first = "    if append and "
    rewrite(
        accelerate(),
        "add_hook_to_module",
        (first, f"    if not append: remove_hook_from_module(module)\n{first}"),
    )


def fix_failed_append():
    saved = "{k: v for k, v in vars(module).items() if append and k.endswith(('forward', '_hook'))}"
    attach = "    module = hook.init_hook(module)\n"
    undo = "    except Exception:\n        vars(module).update(before)\n        raise\n"
    rewrite(
        accelerate(),
        "add_hook_to_module",
        ("    if append and ", f"    before = {saved}\n    if append and "),
        (attach, f"    try:\n    {attach}{undo}"),
    )


def fix_kwargs_table():
    """Removing a hook no longer deletes the record that the hook takes keyword arguments."""
    rewrite(
        module(),
        "register_forward_pre_hook",
        ("extra_dict=self._forward_pre_hooks_with_kwargs", "extra_dict=None"),
    )
    rewrite(module(), "register_forward_hook", ("self._forward_hooks_with_kwargs,\n", "\n"))


def fix_global_always():
    call = "hook(self, args, result)  # type: ignore[possibly-undefined]"
    choice = "hook(self, args, *[kwargs] * (hook_id in _global_forward_hooks_with_kwargs), result)"
    rewrite(module(), "_call_impl", (call, choice))


def fix_unwinding():
    for table in ("_global_forward_hooks", "self._forward_hooks"):
        rewrite(module(), "_call_impl", (f"in {table}.items():", f"in tuple({table}.items()):"))


def break_reset():
    """Reset forgets the context but keeps the states."""
    from diffusers.hooks.hooks import StateManager

    StateManager.reset = lambda self: self.set_context(None)


def break_weights():
    """Registering a hook nudges the module's weights."""
    register_hook = registry().register_hook

    @functools.wraps(register_hook)
    def broken(self, hook, name):
        register_hook(self, hook, name)
        for parameter in self._module_ref.parameters():
            parameter.data.mul_(1.001)

    registry().register_hook = broken


def break_mode():
    """Registering a hook puts the module in evaluation mode."""
    last = "self._fn_refs.append(fn_ref)"
    rewrite(registry(), "register_hook", (last, f"{last}; self._module_ref.training = False"))


def break_gradient():
    """A hooked module's output is cut off from its input."""
    cut = "(output[0].detach(), output[1]) if isinstance(output, tuple) else output.detach()"
    rewrite(registry(), "register_hook", ("(module, output)", f"(module, {cut})"))


def break_replace():
    """A hook that replaces another never runs."""
    first = "module._hf_hook = hook"
    rewrite(
        accelerate(), "add_hook_to_module", (first, "vars(module).setdefault('_hf_hook', hook)")
    )


def break_chained_no_grad():
    """Every chain of hooks runs without gradients."""
    accelerate().SequentialHook.no_grad = True


def break_copy():
    """A copy's registry forgets the order of its hooks."""
    registry().__getstate__ = lambda self: {**vars(self), "_hook_order": self._hook_order[::-1]}


def break_virtual_device():
    from hookproof import _errors, _virtual

    def library():
        raise _errors.Unavailable("it has been unplugged")

    _virtual.library = library


def break_release():
    """A table of all registries keeps their modules alive."""
    start, table = registry().__init__, []
    registry().__init__ = lambda self, module: table.append(self) or start(self, module)


def break_listing():
    """A hook leaves one table before its detach, and the other after it."""
    callback = "self._module_ref = hook.deinitalize_hook"
    forget = "del self.hooks[name]"
    rewrite(registry(), "remove_hook", (forget, "pass"), (callback, f"{forget}; {callback}"))


def break_scope():
    """An exception leaves the context set."""
    from diffusers.models.cache_utils import CacheMixin

    rewrite(CacheMixin, "cache_context", ("finally:", "except ():\n        pass\n    else:"))


def break_recursion():
    """A recursive removal stops at the children."""
    rewrite(accelerate(), "remove_hook_from_module", ("(child, recurse)", "(child)"))


def break_always_call():
    """An always_call hook that has run is run again on a later hook's exception."""
    rewrite(module(), "_call_impl", ("called_always_called_hooks.add(hook_id)", "pass"))


def break_casting():
    """The hooks are added, and no weight is ever stored in the smaller type."""
    from diffusers.hooks.layerwise_casting import LayerwiseCastingHook

    rewrite(LayerwiseCastingHook, "post_forward", ("self.storage_dtype", "self.compute_dtype"))


def break_prefetching():
    """Each group loads itself, so the results are right and the stream does nothing."""
    from diffusers.hooks.group_offloading import GroupOffloadingHook

    rewrite(GroupOffloadingHook, "pre_forward", ("self.next_group.onload_()", "pass"))


def break_cache():
    """The cache never skips."""
    from diffusers.hooks.pyramid_attention_broadcast import PyramidAttentionBroadcastHook

    rewrite(
        PyramidAttentionBroadcastHook, "new_forward", ("if should_compute_attention:", "if True:")
    )


def break_buffer_offloading():
    rewrite(accelerate().AlignDevicesHook, "__init__", ("= offload_buffers", "= False"))


def keep_loaded_weights():
    """The weights leave the module after its forward, but stay in the device's memory."""
    kept = "self.kept = [*module.parameters(recurse=False)]\n        self._offload_weights(module)"
    rewrite(accelerate().AlignDevicesHook, "post_forward", ("self._offload_weights(module)", kept))


def keep_removed_hooks():
    rewrite(registry(), "remove_hook", ("del self.hooks[name]", "self.last = self.hooks.pop(name)"))
