"""hookchain's saved-tensor scopes, in one process with Python's."""

import contextlib
import ctypes

import pytest


def test_the_innermost_scope_wins_and_pythons_go_on_working(build):
    torch = pytest.importorskip("torch")
    library = ctypes.CDLL(str(build / "impl/tests/libsaved_scope.so"))
    packed = []

    def python():
        return torch.autograd.graph.saved_tensors_hooks(
            lambda tensor: packed.append(1) or tensor.detach(), lambda tensor: tensor
        )

    @contextlib.contextmanager
    def ours():
        library.enter()
        yield
        library.leave()

    def packs():
        """By hookchain, and by Python."""
        packed.clear()
        x = torch.zeros((), requires_grad=True)
        x.register_hook(lambda gradient: gradient * 2)
        x.exp().backward()
        assert x.grad == 2
        return library.take_count(), len(packed)

    with ours():
        assert packs() == (1, 0)
        with python():
            assert packs() == (0, 1)
        assert packs() == (1, 0)
    with python():
        with ours():
            assert packs() == (1, 0)
        assert packs() == (0, 1)
    assert packs() == (0, 0)
