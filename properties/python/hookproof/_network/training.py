"""The lines of a training loop, and the laws of a step that need no twin."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch

from hookproof._network.blame import Refused, enters_the_subject, is_on_purpose, refusal_for
from hookproof._network.calls import conclude
from hookproof._network.checksums import Checksum, checksum_of
from hookproof._network.gradients import (
    backpropagate,
    call_for_training,
    in_training_mode,
    keep_gradients,
    verify_after_backward,
    weighted_sum,
)
from hookproof._network.ranks import is_sharded
from hookproof._network.state import Pending, Side, State, Training
from hookproof._network.switching import disable_all, enable_with
from hookproof._network.updates import put_updates, take_updates
from hookproof._network.values import dense, has_values, kept

# With powers of two, every device rounds the update alike.
RATE, MOMENTUM = 1 / 256, 1 / 2
LARGEST_NORM = 1 / 4


@enters_the_subject
def reshard(state: State) -> None:
    """FSDP keeps its root whole after a forward that has no backward pass. torch documents that a
    script must shard it again before it touches the parameters."""
    side = state.side
    may_shard = state.ranks.count > 1 or any(state.facts.toggles[n].shards for n in side.handles)
    if may_shard and not side.pending:
        sharded: list[Any] = [module for _, module in side.modules() if is_sharded(module)]
        for module in sharded:
            module.reshard()


def weights_in(optimizer: Any) -> list[torch.Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def default_optimizer(weights: list[torch.Tensor]) -> Any:
    leaves = [weight for weight in weights if weight.is_leaf]
    return torch.optim.SGD([{"params": leaves}], RATE, MOMENTUM, foreach=False)


def prepared(state: State, optimizer: Any) -> Any:
    for loop in state.side.loops.values():
        optimizer = state.invoke(loop.prepare, optimizer)
    return optimizer


def training_of(state: State, plain: bool = False) -> Training:
    """Makes the optimizer if there is none. With `plain`, the default replaces a declared one."""
    side, declared = state.side, state.net.optimizer
    if not side.training:
        named = sorted(side.tensors("_parameters").items(), reverse=True)
        names = {weight: name for name, weight in named}
        with torch.enable_grad():
            made = (
                state.invoke(declared, side.model, device=state.model_device())
                if declared
                else default_optimizer([*names])
            )
        held = [names.get(weight) for weight in weights_in(made)]
        side.training = Training(prepared(state, made), held, not declared)
    if plain and not side.training.is_default:
        side.training.optimizer = prepared(
            state, default_optimizer(weights_in(side.training.optimizer))
        )
        side.training.is_default = True
    return side.training


@enters_the_subject
def through_loops(side: Side, method: str, value: Any, last: Callable[[Any], Any]) -> None:
    for loop in side.loops.values():
        last = functools.partial(getattr(loop, method), proceed=last)
    last(value)


def term_of(output: torch.Tensor) -> torch.Tensor:
    """Divides by about the root of its size, so that a step does not wreck the weights."""
    return weighted_sum(output) / (1 << output.numel().bit_length() // 2)


def count_firings(side: Side, pending: Pending) -> None:
    def count(weight: torch.Tensor) -> None:
        firings[weight] += 1

    firings = pending.firings
    for weight in side.weights():
        if weight.requires_grad and weight.is_leaf:
            firings[weight] = 0
            pending.hooks.append(weight.register_post_accumulate_grad_hook(count))  # type: ignore[no-untyped-call]


def forward(state: State, name: str, nosync: bool = False, inputs: int = 0) -> None:
    side = state.side
    training_of(state)
    if not side.pending:
        side.pending = Pending([*side.handles], nosync)
        count_firings(side, side.pending)
    with in_training_mode(side, nosync):
        outputs = call_for_training(state, side.pending, name, inputs, term_of)
    state.results["trainable"] = {}  # That marks the outputs as those of training.
    conclude(state, outputs)


def drop_pending(side: Side) -> None:
    for hook in side.pending.hooks if side.pending else ():
        hook.remove()
    side.pending = None


def backward(state: State) -> None:
    side, pending = state.side, state.side.pending
    assert pending

    def from_terms(terms: list[torch.Tensor]) -> None:
        if terms:
            loss = sum((term.to(terms[0].device) for term in terms[1:]), terms[0])
            through_loops(side, "backward", loss, torch.autograd.backward)

    without_gradient = {weight for weight in pending.firings if weight.grad is None}
    with in_training_mode(side, pending.is_local):
        is_reentrant = backpropagate(state, pending, from_terms)
    drop_pending(side)
    # Reentrant checkpointing and FSDP both add the gradient of each use of a weight by itself.
    may_repeat = is_reentrant or any(is_sharded(module) for _, module in side.modules())
    for name, weight in side.tensors("_parameters").items():
        count = pending.firings.get(weight, 1)
        # On several ranks, another one may have been alone in using the weight.
        is_missed = (
            weight in without_gradient and weight.grad is not None and state.ranks.count == 1
        )
        if (count == 0 and is_missed) or (count > 1 and not may_repeat):
            state.observe(
                "gradient-hook",
                f"a hook on the gradient of {name} fired {count} times in one backward pass",
            )
            break
    verify_after_backward(state)


def clip(state: State) -> None:
    side, optimizer = state.side, training_of(state, plain=True).optimizer

    @enters_the_subject
    def clip_all(optimizer: Any) -> None:
        torch.nn.utils.clip_grad_norm_(side.weights(), LARGEST_NORM, foreach=False)

    through_loops(side, "clip", optimizer, clip_all)
    keep_gradients(state)


def must_move(weight: torch.Tensor, optimizer: Any) -> bool:
    """Whether the default optimizer's step is too large to be rounded away. A gradient may cancel
    the momentum of earlier steps, and then the step is rightly zero."""
    momentum = getattr(optimizer, "state", {}).get(weight, {}).get("momentum_buffer")
    least = 4 * torch.finfo(weight.dtype).eps * kept(weight).abs().max()
    directions = (each for each in (weight.grad, momentum) if each is not None)
    return all((RATE * kept(each).abs() > least).any() for each in directions)


def fault_in_step(training: Training, weights: dict[str, Any], moved: set[str]) -> str:
    held = {*weights_in(training.optimizer)}
    learning = {name: weight for name, weight in weights.items() if weight.grad is not None}
    for name, weight in weights.items():
        if name in moved and name not in learning and not weight.requires_grad:
            return f"the step changed {name}, which is frozen"
        if name in learning and name in training.held and weight not in held:
            return (
                f"{name} has a gradient, but the optimizer holds a parameter that it has replaced"
            )
    still = [name for name, weight in learning.items() if name not in moved and weight in held]
    still = [
        name
        for name in still
        if training.is_default and must_move(weights[name], training.optimizer)
    ]
    # A gradient scaler rightly skips a step after an overflow.
    if still and all(kept(weight.grad).isfinite().all() for weight in learning.values()):
        return f"the step did not change {still[0]}, which has a gradient"
    return ""


def is_all_zeros(tensor: torch.Tensor) -> bool:
    """The first few values nearly always decide, and a real model's gradients are large."""
    return not (tensor.flatten()[:64].any() or tensor.any())


@enters_the_subject
def take_step(optimizer: Any) -> None:
    optimizer.step()


def checksums_of(weights: dict[str, Any]) -> dict[str, Checksum]:
    """A weight that has several names is read once."""
    found = {weight: checksum_of(weight) for weight in dict.fromkeys(weights.values())}
    return {name: found[weight] for name, weight in weights.items()}


def step(state: State, keep: bool = False, plain: bool = False) -> None:
    side, training = state.side, training_of(state, plain)
    weights = {name: w for name, w in side.tensors("_parameters").items() if has_values(w)}
    for weight in weights.values():
        # Some toggles give zeros where there would be no gradient, and momentum would then act.
        if weight.grad is not None and is_all_zeros(dense(weight.grad)):
            weight.grad = None
    checked = {} if state.is_twin else weights
    before = checksums_of(checked)
    through_loops(side, "step", training.optimizer, take_step)
    after = checksums_of(checked)
    moved = {name for name in after if after[name] != before[name]}
    if fault := fault_in_step(training, checked, moved):
        state.observe("step", fault)
    for rank, its in enumerate(state.ranks.gather(after)):
        if unlike := [name for name in after if its.get(name) != after[name]]:
            state.observe(
                "ranks",
                f"after the step, {unlike[0]} differed between ranks {state.ranks.own} and {rank}",
            )
            break
    updated = {f"{key}.{name}".removeprefix("root.") for key, name in state.facts.updated}
    buffers = {name: each for name, each in side.tensors("_buffers").items() if name in updated}
    tensors = {name: w for name, w in weights.items() if w.grad is not None} | buffers
    values = {each: kept(each, copy=state.is_twin) for each in dict.fromkeys(tensors.values())}
    state.results["update"] = {
        name: values[each] for name, each in tensors.items() if has_values(each)
    }
    if not keep:
        clear(state)


@enters_the_subject
def clear(state: State, zeros: bool = False) -> None:
    """A wrapper's own `zero_grad` may clear more than the gradients."""
    side = state.side
    for owner in [*side.roots().values(), *([side.training.optimizer] if side.training else [])]:
        owner.zero_grad(set_to_none=not zeros)


def forget(state: State, keep: bool = False) -> None:
    drop_pending(state.side)
    if not keep:
        clear(state)
    state.side.training = None


def saved_parts(side: Side) -> list[Any]:
    assert side.training
    return [*side.roots().values(), *side.loops.values(), side.training.optimizer]


@enters_the_subject
def checkpoint_of_training(side: Side) -> list[Any]:
    return copy.deepcopy([part.state_dict() for part in saved_parts(side)])


@enters_the_subject
def load_training(side: Side, checkpoint: list[Any]) -> None:
    for part, saved in zip(saved_parts(side), checkpoint, strict=True):
        part.load_state_dict(saved)


def resume(state: State) -> None:
    """Goes on as a new process would: with a fresh build, the same toggles and a checkpoint."""
    old, earlier = state.side, training_of(state)
    try:
        checkpoint = checkpoint_of_training(old)
    except Exception as error:
        if old.handles and is_on_purpose(error) and not state.net.must_save:
            raise refusal_for(error) from error
        raise
    updates, toggles = take_updates(state), {name: old.chosen[name] for name in old.handles}
    held, is_default = earlier.held, earlier.is_default
    disable_all(state)
    del old, earlier  # Their weights and optimizer would double the memory that the rest takes.
    state.build()
    # No checkpoint has a plain attribute, or a buffer that is not saved.
    put_updates(state, updates)
    for name, options in toggles.items():
        enable_with(state, name, options)
    if training_of(state, is_default).held != held:
        raise Refused("a new optimizer would hold other weights than the one that was saved")
    load_training(state.side, checkpoint)
