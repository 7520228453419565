"""A user's tests, after a backward pass on an accelerator. No fork can run another."""

import dataclasses
import functools
import sys
import threading
import types
from typing import Generic, TypeVar
from unittest import mock

import pytest
import registry
import torch

import hookproof

CALLS = []
T = TypeVar("T")


@pytest.fixture(autouse=True)
def _earlier_backward():
    torch.ones(1, device=hookproof.virtual_device(), requires_grad=True).sum().backward()


@functools.cache
def count_fields(cls):
    return len(dataclasses.fields(cls))


@dataclasses.dataclass
class CountingHook(registry.Hook, Generic[T]):
    probe: T

    def __call__(self, module, args, output):
        CALLS[:] = [count_fields(type(self))]
        return super().__call__(module, args, output)


class Counting(registry.Ours):
    hook = CountingHook


def test_autograd_passes_in_a_fresh_interpreter(capsys):
    hookproof.check("torch", profile="autograd", device="virtual", programs=150)
    output = capsys.readouterr().out
    assert "fresh interpreter, because a fork cannot run a backward pass" in output
    assert "these patches" not in output


def test_a_check_that_needs_no_backward_pass_still_forks(capsys):
    hookproof.check(Counting, profile="core", programs=100)
    assert "fresh interpreter" not in capsys.readouterr().out


def test_the_tests_own_classes_are_carried_and_a_patch_that_is_not_is_named(monkeypatch, capsys):
    monkeypatch.setattr(registry, "lock", threading.Lock(), raising=False)
    with (
        mock.patch("registry.log", create=True),
        pytest.warns(RuntimeWarning, match=r"does not see these patches: .*registry\.lock"),
    ):
        hookproof.check(Counting, programs=200)
    output = capsys.readouterr().out
    assert "registry.log (a Mock cannot be copied" in output
    assert "no findings" in output


def test_a_local_adapter_and_each_kind_of_patch_are_carried(monkeypatch):
    """The fault shows only if every one of the patches is there."""
    original = registry.unhook

    @functools.wraps(original)
    def unhook(handle):
        settings = registry.SETTINGS
        seen = [not registry.REMOVES, not settings["removes"], "more" in settings]
        seen += [registry.Hook.marked(), registry.extra == 1, not hasattr(registry, "SPARE")]
        if not all(seen):
            handle.remove()
        original(handle)

    class Local(registry.Ours):
        features = ("post", "grad")

        def remove(self, module, name, recurse):
            super().remove(module, name, recurse)

    monkeypatch.setattr(registry, "unhook", unhook)
    monkeypatch.setattr(registry, "REMOVES", False)
    monkeypatch.setitem(registry.SETTINGS, "removes", False)
    monkeypatch.delattr(registry, "SPARE")
    registry.Hook.marked = staticmethod(lambda: True)
    try:
        with (
            mock.patch.object(registry, "extra", 1, create=True),
            mock.patch.dict(registry.SETTINGS, more=1),
            pytest.raises(AssertionError, match=r"(?s)fresh interpreter.*Law `gone` is broken"),
        ):
            hookproof.check(Local, programs=100)
    finally:
        del registry.Hook.marked


def test_a_wrapper_calls_the_librarys_own_function_and_a_stub_module_is_carried(monkeypatch):
    original = registry.unhook

    @functools.wraps(original)
    def unhook(handle):
        import stub

        assert original.__globals__ is vars(registry)
        stub.call(original, handle)

    stub = types.ModuleType("stub")
    stub.call = lambda function, argument: function(argument)
    monkeypatch.setitem(sys.modules, "stub", stub)
    monkeypatch.setattr(registry, "unhook", unhook)
    hookproof.check(registry.Ours, programs=200)


class PlainHook(registry.Hook):
    pass


def test_a_program_can_pickle_a_hook_whose_class_is_in_the_tests_file(monkeypatch):
    monkeypatch.setattr(registry.Ours, "hook", PlainHook)
    hookproof.check(registry.Ours, programs=200)


def test_a_patch_that_would_load_as_the_original_is_named(monkeypatch):
    monkeypatch.setattr(registry, "unhook", functools.lru_cache(maxsize=0)(registry.unhook))
    with pytest.warns(RuntimeWarning, match=r"does not see these patches: registry\.unhook"):
        hookproof.check(registry.Ours, programs=200)


def test_an_adapter_that_cannot_be_carried_is_an_error():
    class Locked(registry.Ours):
        lock = threading.Lock()

    with pytest.raises(RuntimeError, match="Locked cannot be sent there"):
        hookproof.check(Locked)
