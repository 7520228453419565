"""Forwards in training mode and backward passes, on any number of ranks, and the line `train`."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from hookproof._network.blame import enters_the_subject
from hookproof._network.calls import call, checked_call, conclude
from hookproof._network.ranks import collectives, is_ddp, is_sharded
from hookproof._network.state import Pending, Side, State
from hookproof._network.updates import put_updates, take_updates
from hookproof._network.values import Held, dense, kept, mark_of, tensors_in
from hookproof._network.verifying import noting_entries, verify_now

Backward = Callable[[list[torch.Tensor]], None]


@contextlib.contextmanager
@enters_the_subject
def in_training_mode(side: Side, is_local: bool = False) -> Iterator[None]:
    """With `is_local`, DDP and FSDP leave each rank's gradients as they are."""
    modes: dict[Any, bool] = {module: module.training for _, module in side.modules()}
    roots = side.roots().values()
    for root in roots:
        root.train()
    try:
        with torch.set_grad_enabled(side.has_gradients), contextlib.ExitStack() as stack:
            for module in modes if is_local else ():
                if hasattr(type(module), "no_sync"):
                    stack.enter_context(module.no_sync())
                elif hasattr(type(module), "set_requires_gradient_sync"):
                    module.set_requires_gradient_sync(False)
                    stack.callback(module.set_requires_gradient_sync, True)
            yield
    finally:
        for root in roots:  # A module's own `train` may do more than set the flag.
            root.train(modes[root])
        for module, mode in modes.items():
            module.training = mode


def weighted_sum(output: torch.Tensor) -> torch.Tensor:
    """A plain sum would have no gradient through a softmax or a normalisation."""
    output = dense(output) if output.is_nested or output.layout != torch.strided else output
    output = output.full_tensor() if hasattr(output, "full_tensor") else output
    real = torch.view_as_real(output) if output.is_complex() else output.float()
    weights = torch.arange(real.numel()).remainder(1009).cos().reshape(real.shape)
    return (torch.where(real.isfinite(), real, 0) * weights.to(real.device)).sum()


@contextlib.contextmanager
def noting_inputs(state: State, pending: Pending) -> Iterator[None]:
    """Only a twin gets this hook, since it is the twin's inputs that must have gradients."""

    def note(module: nn.Module, *given: Any) -> None:
        pending.inputs += [each for _, each in tensors_in(given, "") if each.requires_grad]

    with contextlib.ExitStack() as stack:
        for root in state.side.roots().values() if state.is_twin else ():
            if not isinstance(root, torch.jit.ScriptModule):
                stack.enter_context(
                    root.register_forward_pre_hook(note, prepend=True, with_kwargs=True)
                )
        yield


def call_for_training(
    state: State, pending: Pending, name: str, inputs: int, term_of: Callable[[Any], Any]
) -> dict[str, Any]:
    """Adds to the loss of each rank that this process plays, and returns its own outputs.

    Each rank begins with what rank 0's calls have updated, as it does with DDP's buffers.
    """
    ranks = state.ranks

    def add_terms(outputs: dict[str, Any]) -> None:
        tensors = {k: v for k, v in outputs.items() if getattr(v, "requires_grad", 0) is True}
        # A toggle may rightly leave a cache empty in training, so what objects hold comes last.
        plain = [tensor for key, tensor in tensors.items() if not isinstance(key, Held)]
        with torch.enable_grad():
            pending.terms.setdefault(ranks.own, []).extend(map(term_of, plain or tensors.values()))

    if ranks.links and state.facts.updated:
        updates = ranks.gather(None if ranks.own else take_updates(state))[0]
        put_updates(state, updates if ranks.own else {})
    for rank in range(1, ranks.count) if ranks.are_played else ():
        updates, ranks.own = take_updates(state), rank
        add_terms(call(state, name, inputs, is_watched=False))
        put_updates(state, updates)
        ranks.own = 0
    with noting_entries(state, pending.entered), noting_inputs(state, pending):
        outputs = checked_call(state, name, inputs)
    add_terms(outputs)
    pending.bypasses_wrappers |= not state.facts.calls[name].calls_model
    return outputs


def nodes_behind(terms: list[torch.Tensor]) -> list[Any]:
    nodes: list[Any] = [*dict.fromkeys(term.grad_fn for term in terms if term.grad_fn)]
    seen = {None, *nodes}
    for node in nodes:
        for earlier, _ in node.next_functions:
            if earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    return nodes


def total(gradients: list[Any], ranks: int = 1) -> Any:
    """Returns their sum over the number of ranks, or None if there are none."""
    there = [each / ranks if ranks > 1 else each for each in gradients if each is not None]
    return functools.reduce(torch.add, there) if there else None


def play_each_rank(state: State, pending: Pending, backward: Backward, inputs: list[Any]) -> None:
    """Rank 0 comes last, so that the inputs are left with its gradients."""
    weights = state.side.weights()
    before, each_ranks = [weight.grad for weight in weights], []
    for rank in reversed(range(state.ranks.count)):
        for tensor in (*weights, *inputs):
            tensor.grad = None
        backward(pending.terms[rank])
        each_ranks.append([weight.grad for weight in weights])
    for weight, earlier, *its in zip(weights, before, *each_ranks, strict=True):
        weight.grad = total([earlier, total(its, state.ranks.count)])


def is_left_to_us(state: State, pending: Pending) -> bool:
    """Whether no toggle averages the gradients over the ranks."""
    side = state.side
    on = [state.net.toggles[name].synchronises for name in side.handles]
    modules = [module for _, module in side.modules()]
    if any(map(is_ddp, modules)):
        return pending.bypasses_wrappers
    has_collectives = None in on and side.synchronised_with == [*side.handles]
    return not (any(on) or has_collectives or any(map(is_sharded, modules)))


def average_over_ranks(state: State) -> None:
    """The process group is quicker than our pipes, but needs a plain tensor from every rank."""
    weights, ranks = state.side.weights(), state.ranks
    are_plain = [w.grad is not None and w.grad.is_cpu and not w.grad.is_sparse for w in weights]
    others = []
    for weight, *its in zip(weights, *ranks.gather(are_plain), strict=True):
        if weight.grad is not None and all(its):
            weight.grad = weight.grad / ranks.count
            torch.distributed.all_reduce(weight.grad)
        else:
            others.append(weight)
    each_ranks = ranks.gather([None if w.grad is None else w.grad.cpu() for w in others])
    for weight, *its in zip(others, *each_ranks, strict=True):
        if (mean := total(its, ranks.count)) is not None:
            weight.grad = mean.to(weight.device if weight.grad is None else weight.grad.device)


def backpropagate(state: State, pending: Pending, backward: Backward) -> bool:
    """Keeps the gradients, and returns whether some part ran a backward pass of its own."""
    side, ranks = state.side, state.ranks
    nodes = nodes_behind(pending.terms[ranks.own])
    # The subject keeps the gradient of every leaf, since a toggle may have replaced an input.
    behind = nodes_behind(pending.inputs) if state.is_twin else nodes
    leaves = [node.variable for node in behind if node.name() == "torch::autograd::AccumulateGrad"]
    leaves += [each for each in pending.inputs if each.is_leaf]
    weights = {*side.weights()}
    inputs = [each for each in leaves if not isinstance(each, nn.Parameter) and each not in weights]
    for each in inputs:
        each.grad = None
    begun = collectives() if ranks.links else 0
    with torch.enable_grad(), noting_entries(state, pending.entered):
        if ranks.are_played:
            play_each_rank(state, pending, backward, inputs)
        else:
            backward(pending.terms[ranks.own])
    if ranks.links and collectives() > begun:
        side.synchronised_with = [*side.handles]
    if ranks.links and is_left_to_us(state, pending):
        average_over_ranks(state)
    state.results["input"] = {repr(mark_of(each)): kept(each.grad) for each in inputs}
    if not pending.is_local:
        keep_gradients(state)
    # A toggle that has come or gone since the forward cannot answer for what that entered.
    for name in side.handles if pending.toggles == [*side.handles] else ():
        verify_now(state, name, pending.entered, follows=True)
    return any(node.name() == "CheckpointFunctionBackward" for node in nodes)


def verify_after_backward(state: State) -> None:
    """These checks are made as after a `run`: without gradients, and in the model's own mode."""
    with torch.no_grad():
        for name in state.side.handles:
            verify_now(state, name, None, follows=False)


def keep_gradients(state: State) -> None:
    weights = state.side.tensors("_parameters")
    # The subject's are compared before its next line, which may add to them in place.
    is_lasting = bool(state.net.is_edited or (state.side.training and state.is_twin))
    gradients = {w: kept(w.grad, copy=is_lasting) for w in state.side.weights()}
    gradients = {w: None if isinstance(found, str) else found for w, found in gradients.items()}
    state.results["gradient"] = {key: gradients[weight] for key, weight in weights.items()}
    state.results["trainable"] = {key: weight.requires_grad for key, weight in weights.items()}
    state.results["mark"] = {key: mark_of(weight) for key, weight in weights.items()}


@enters_the_subject
def plain_backward(terms: list[torch.Tensor]) -> None:
    if terms:
        torch.autograd.backward(terms)


def train(state: State, name: str, inputs: int = 0) -> None:
    """In an edited network, the gradients add up until a `step`."""
    side, pending = state.side, Pending([*state.side.handles])
    if not state.net.is_edited:
        side.clear_gradients()
    with in_training_mode(side):
        outputs = call_for_training(state, pending, name, inputs, weighted_sum)
        backpropagate(state, pending, plain_backward)
    verify_after_backward(state)
    if not state.net.is_edited:
        side.clear_gradients()
    conclude(state, outputs)
