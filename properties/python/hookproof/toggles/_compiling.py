"""Compiles a model, and checks that the compiled code is what runs."""

from collections.abc import Generator
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle

# torch documents that it runs a function as it is, once it has compiled it this often.
MOST_COMPILATIONS = 8


class CountingBackend:
    """A backend for torch.compile that passes each graph on to the named one. torch shares compiled
    code among all models of a class, so the counts are those of the whole process."""

    graphs = runs = 0

    def __init__(self, backend: Any) -> None:
        import torch

        torch.compiler.reset()  # Otherwise earlier programs would use up the limit on recompiling.
        torch._dynamo.utils.counters["graph_break"].clear()
        self.backend, CountingBackend.graphs = backend, 0

    def __call__(self, graph: Any, inputs: Any) -> Any:
        from torch._dynamo import lookup_backend

        compiled = lookup_backend(self.backend)(graph, inputs)
        CountingBackend.graphs += 1

        def run(*arguments: Any) -> Any:
            CountingBackend.runs += 1
            return compiled(*arguments)

        return run


def _runs_compiled_code(model: Any, calls_model: bool) -> Generator[None, None, Any]:
    """After a graph break in one of its own containers, torch may run the whole model as it is,
    even if it had compiled it before."""
    from torch._dynamo.utils import counters

    before = CountingBackend.runs
    yield
    if not calls_model or CountingBackend.runs > before:
        return None
    may_have_given_up = counters["graph_break"] or CountingBackend.graphs >= MOST_COMPILATIONS
    assert may_have_given_up, "no compiled code ran in the call"
    return NotImplemented


def _runs_compiled_in_place(
    model: Any, handle: Any, calls_model: bool
) -> Generator[None, None, Any]:
    """torch leaves the compiled code out of a copy, and a wrapper that has gone takes it along."""
    module, address = handle
    is_there = id(module) == address and module in model.modules()
    return (yield from _runs_compiled_code(model, calls_model and is_there))


def _compile(model: Any, backend: str, fullgraph: bool) -> Any:
    model.compile(backend=CountingBackend(backend), fullgraph=fullgraph)
    return model, id(model)


def _stop_compiling(model: Any, handle: Any) -> None:
    handle[0]._compiled_call_impl = None


def compile(backend: str = "eager", fullgraph: bool = False, **options: Any) -> Toggle:
    """Compiles the model in place. The default backend traces as any does, and is the quickest."""
    rtol = 0.0 if backend == "eager" else 1e-4
    return toggle(_compile, _stop_compiling, locals(), rtol=rtol, verify=_runs_compiled_in_place)


def _compile_regions(model: Any, backend: str) -> Any:
    from accelerate.utils import compile_regions

    return compile_regions(model, backend=CountingBackend(backend))


def regional_compile(backend: str = "eager", **options: Any) -> Toggle:
    """Compiles each repeated block, with accelerate's `compile_regions`. It is one-way."""
    more = {
        "wraps": True,
        "rtol": 0.0 if backend == "eager" else 1e-4,
        "verify": _runs_compiled_code,
    }
    return toggle(_compile_regions, None, locals(), "regional-compile", **more)
