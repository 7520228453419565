"""Mixed precision, with and without a gradient scaler."""

from collections.abc import Iterator
from typing import Any

from hookproof._network.declaration import Toggle
from hookproof._network.loop import Loop
from hookproof.toggles._making import toggle
from hookproof.toggles._modules import is_compiled

# One rounding to a type of 16 bits that goes the other way may change a result by this much.
COARSE_RTOL = 0.125
# The scale starts low enough for the first steps to be taken, and grows within a short program.
FIRST_SCALE, STEPS_TO_GROW = 256.0, 2


class Autocast(Loop):
    def __init__(self, dtype: str) -> None:
        self.dtype = dtype

    def calling(self, device: Any) -> Any:
        import torch

        return torch.autocast(device.type, getattr(torch, self.dtype))


class Scaled(Autocast):
    def __init__(self, dtype: str, device: Any) -> None:
        import torch

        super().__init__(dtype)
        self.scaler = torch.amp.GradScaler(device.type, FIRST_SCALE, growth_interval=STEPS_TO_GROW)

    def backward(self, loss: Any, proceed: Any) -> None:
        proceed(self.scaler.scale(loss))

    def clip(self, optimizer: Any, proceed: Any) -> None:
        if has_gradients(optimizer):
            self.scaler.unscale_(optimizer)
        proceed(optimizer)

    def step(self, optimizer: Any, proceed: Any) -> None:
        if has_gradients(optimizer):  # The scaler asserts that there are some.
            self.scaler.step(optimizer)
            self.scaler.update()

    def state_dict(self) -> dict[str, Any]:
        return self.scaler.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scaler.load_state_dict(state)


class ScaledByHand(Autocast):
    """Does what torch's documentation says of its scaler."""

    scale, good_steps = FIRST_SCALE, 0
    # The optimizer whose gradients have been unscaled in this step.
    unscaled: Any = None

    def backward(self, loss: Any, proceed: Any) -> None:
        proceed(loss * self.scale)

    def unscale(self, optimizer: Any) -> None:
        for gradient in gradients_in(optimizer) if self.unscaled is not optimizer else ():
            gradient /= self.scale
        self.unscaled = optimizer

    def clip(self, optimizer: Any, proceed: Any) -> None:
        self.unscale(optimizer)
        proceed(optimizer)

    def step(self, optimizer: Any, proceed: Any) -> None:
        self.unscale(optimizer)
        self.unscaled = None
        if not all(gradient.isfinite().all() for gradient in gradients_in(optimizer)):
            self.scale, self.good_steps = self.scale / 2, 0
        elif has_gradients(optimizer):
            proceed(optimizer)
            self.good_steps = (self.good_steps + 1) % STEPS_TO_GROW
            self.scale *= 1 if self.good_steps else 2


def gradients_in(optimizer: Any) -> list[Any]:
    weights = [weight for group in optimizer.param_groups for weight in group["params"]]
    return [weight.grad for weight in weights if weight.grad is not None]


def has_gradients(optimizer: Any) -> bool:
    return bool(gradients_in(optimizer))


def _use_autocast(model: Any, device: Any, dtype: str, scaler: bool) -> Loop:
    return Scaled(dtype, device) if scaler else Autocast(dtype)


def _autocast_by_hand(model: Any, dtype: str, scaler: bool) -> Loop:
    return ScaledByHand(dtype) if scaler else Autocast(dtype)


def _stop_autocast(model: Any) -> None:
    """The loop simply goes on without it."""


def computes_in(model: Any, calls_model: bool, dtype: str | None) -> Iterator[None]:
    """Some layer that autocast lowers must give that type. A model may keep others in float32."""
    import torch

    kinds = (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d)
    seen: set[Any] = set()

    def note(module: Any, args: Any, output: Any) -> None:
        if type(module) in kinds and type(module._parameters.get("weight")) is torch.nn.Parameter:
            seen.add(getattr(output, "dtype", None))

    if is_compiled(model) or not (dtype and calls_model):
        yield
        return
    with torch.nn.modules.module.register_module_forward_hook(note):
        yield
    assert seen != {torch.float32}, f"no layer computed in {dtype}"


def autocast(dtype: Any = "bfloat16", scaler: bool = False, **options: Any) -> Toggle:
    """Makes each call under torch.autocast. With `scaler`, steps go through a GradScaler."""
    dtype = str(dtype).removeprefix("torch.")
    return toggle(
        _use_autocast,
        _stop_autocast,
        locals(),
        "autocast",
        reference=_autocast_by_hand,
        verify=computes_in,
        coarse_rtol=COARSE_RTOL,
        new_optimizer=True,
        loads=True,
        kinds=["training"],
    )
