"""Compiles a model, and checks that the compiled code is what runs."""

from collections.abc import Iterator
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import is_compiled

# torch documents that it runs a function as it is, once it has compiled it this often.
MOST_COMPILATIONS = 8


class CountingBackend:
    """A backend for torch.compile that passes each graph on to the named one."""

    def __init__(self, backend: Any) -> None:
        import torch

        torch.compiler.reset()  # Otherwise earlier programs would use up the limit on recompiling.
        self.backend, self.graphs, self.runs = backend, 0, 0

    def __call__(self, graph: Any, inputs: Any) -> Any:
        from torch._dynamo import lookup_backend

        compiled = lookup_backend(self.backend)(graph, inputs)
        self.graphs += 1

        def run(*arguments: Any) -> Any:
            self.runs += 1
            return compiled(*arguments)

        return run


def _runs_compiled_code(model: Any, calls_model: bool) -> Iterator[None]:
    """torch leaves the compiled code out of a copy of a model."""
    backends = [
        vars(m)["_counting_backend"] for m in model.modules() if "_counting_backend" in vars(m)
    ]
    before = sum(backend.runs for backend in backends)
    yield
    if (
        calls_model
        and is_compiled(model)
        and all(each.graphs < MOST_COMPILATIONS for each in backends)
    ):
        assert sum(backend.runs for backend in backends) > before, (
            "no compiled code ran in the call"
        )


def _compile(model: Any, backend: str, fullgraph: bool) -> Any:
    model._counting_backend = CountingBackend(backend)
    model.compile(backend=model._counting_backend, fullgraph=fullgraph)
    return model


def _stop_compiling(model: Any, handle: Any) -> None:
    handle._compiled_call_impl = None
    del handle._counting_backend


def compile(backend: str = "eager", fullgraph: bool = False, **options: Any) -> Toggle:
    """Compiles the model in place. The default backend traces as any does, and is the quickest."""
    rtol = 0.0 if backend == "eager" else 1e-4
    return toggle(_compile, _stop_compiling, locals(), rtol=rtol, verify=_runs_compiled_code)


def _compile_regions(model: Any, backend: str) -> Any:
    from accelerate.utils import compile_regions

    counting = CountingBackend(backend)
    compiled = compile_regions(model, backend=counting)
    vars(compiled)["_counting_backend"] = counting
    return compiled


def regional_compile(backend: str = "eager", **options: Any) -> Toggle:
    """Compiles each repeated block, with accelerate's `compile_regions`. It is one-way."""
    more = {
        "wraps": True,
        "rtol": 0.0 if backend == "eager" else 1e-4,
        "verify": _runs_compiled_code,
    }
    return toggle(_compile_regions, None, locals(), "regional-compile", **more)
