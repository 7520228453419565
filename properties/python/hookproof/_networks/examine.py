"""Checks a declaration by running it, and measures what the engine needs to know of it.

This runs in a process of its own, because it uses the device and backward passes.
"""

import contextlib
import gc
import itertools
import resource
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from hookproof._errors import INSTALLED, Unavailable
from hookproof._networks import line_helpers as lines
from hookproof._networks.declaration import Network, Toggle
from hookproof._networks.mistakes import reject
from hookproof._networks.model_helpers import Refused, State
from hookproof._networks.words import names_in, word_for

PACKAGE = str(Path(__file__).parents[1])
MOST_OPTION_SETS = 16
# If the user's own code raises one of these on a fresh build, that is a slip and no finding.
SLIPS = (NameError, AttributeError, TypeError, LookupError)
REGISTRIES = {"accelerate's": "accelerate", "diffusers'": "diffusers"}


class TooSlow(BaseException):
    pass


def users_traceback(error: BaseException) -> str:
    frames = [
        f
        for f in traceback.extract_tb(error.__traceback__)
        if not f.filename.startswith(f"{PACKAGE}/_")
    ]
    text = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
    return "\n\nTraceback (most recent call last):\n" + "".join(text).rstrip()


def is_a_slip(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    last = next(f for f in reversed(frames) if f.name not in ("__getattr__", "__getitem__"))
    is_own = not last.filename.startswith(INSTALLED) or last.filename.startswith(
        f"{PACKAGE}/toggles"
    )
    return isinstance(error, ImportError) or (isinstance(error, SLIPS) and is_own)


def state_of(state: State) -> dict[str, Any]:
    """Returns what a call may update: copies of the buffers, and marks of the parameters."""
    marks: dict[str, Any] = {
        name: (weight._version, float(weight.detach().flatten()[:64].float().sum()))
        for name, weight in lines.own_tensors(state.side, "_parameters").items()
        if not weight.is_meta
    }
    for name, buffer in lines.own_tensors(state.side, "_buffers").items():
        marks[name] = lines.kept(buffer)
    for path, module in lines.modules_of(state.side.model):
        marks[f"{path}.training".removeprefix("root.")] = module.training
    return marks


def changes(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    return [
        name
        for name in after
        if any(lines.differences_in("", {name: before.get(name)}, {name: after[name]}, 0, 0))
    ]


def looks_of(state: State) -> dict[str, Any]:
    """Returns something for each module that differs if the module has been changed in any way."""
    return {
        state.side.keys.get(module, path): (
            type(module),
            lines.hooks_in(module),
            [
                (name, id(value))
                for name, value in [*vars(module).items(), *module._modules.items()]
            ],
            [
                (id(t), t._version, t.dtype, t.device, t.requires_grad)
                for t in module.parameters(False)
            ],
        )
        for path, module in lines.modules_of(state.side.model)
    }


def compiled_frames() -> int:
    dynamo = sys.modules.get("torch._dynamo.utils")
    return sum(dynamo.counters[name].total() for name in ("frames", "stats")) if dynamo else 0


class Examination:
    def __init__(self, net: Network, device: torch.device, seconds: float) -> None:
        self.net, self.device, self.limit = net, device, seconds
        self.slowest = 0.0
        self.updated: set[str] = set()
        self.not_compared: list[str] = []
        self.calls: dict[str, dict[str, Any]] = {}
        self.baselines: dict[tuple[str, str, bool], Any] = {}

    @contextlib.contextmanager
    def step(self, what: str, advice: str, may_fail: bool = False) -> Iterator[None]:
        """With `may_fail`, an exception that is no slip is passed on, for the search to report."""

        def stop(*_: object) -> None:
            raise TooSlow(f"stopped after {self.limit:g} seconds")

        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, self.limit)
        began = time.process_time()
        try:
            yield
        except TooSlow as error:
            reject(
                f"{what} did not end. If it is only slow, raise --hang-seconds.{users_traceback(error)}"
            )
        except (Unavailable, Refused):
            raise
        except (Exception, SystemExit) as error:
            if (lack := str(error).find("the virtual device lacks")) >= 0:
                limit = str(error)[lack:].partition("\n")[0]
                raise Unavailable(
                    f"{limit}, which {what} needs. That is a limit of hookproof, and no fault of "
                    "the network. Use --device cuda, or --device cpu to check the rest."
                ) from error
            if may_fail and not is_a_slip(error):
                raise
            reject(f"{what} raised an exception on a fresh build. {advice}{users_traceback(error)}")
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self.slowest = max(self.slowest, time.process_time() - began)

    def fresh(self) -> State:
        gc.collect()
        with self.step("`build`", "It must return a new model each time."):
            state = lines.begin(self.net, self.device)
        if not lines.roots_of(state.side.model):
            kind = type(state.side.model).__name__
            reject(f"`build` returned a {kind}. Return an nn.Module, or an object that holds some.")
        return state

    def results(self, state: State, line: str, call: str, may_fail: bool = False) -> Any:
        advice = (
            "Every call must work there."
            if line == "run"
            else (
                "That was in training mode, with gradients. If it is for inference only, detach its result."
            )
        )
        state.results = {}
        with self.step(f"the call {call}", advice, may_fail):
            getattr(lines, line)(state, call)
        return state.results

    def baseline(self, line: str, call: str, is_placed: bool) -> Any:
        if (line, call, is_placed) not in self.baselines:
            state = self.fresh()
            if is_placed:
                with self.step("moving the model", "It must be able to go to the accelerator."):
                    lines.place(state)
            with self.step(
                f"the call {call}",
                "The model was on the accelerator, so move the inputs to `device`.",
            ):
                getattr(lines, line)(state, call)
            self.baselines[line, call, is_placed] = state.results
        return self.baselines[line, call, is_placed]

    def check_outputs(self, name: str, outputs: dict[str, Any]) -> None:
        for part, value in outputs.items():
            if isinstance(value, type):
                self.not_compared.append(f"{part}, a {value.__name__}")
            elif isinstance(value, torch.Tensor) and value.isnan().any():
                reject(f"the output {part} is NaN on a fresh build. Change the model or its input.")
        if all(isinstance(value, type | None) for value in outputs.values()):
            reject(
                f"the call {name} returns nothing to compare. Return tensors, numbers or strings."
            )

    def examine_call(self, name: str) -> None:
        one, other = self.fresh(), self.fresh()
        weights = [lines.own_tensors(state.side, "_parameters").values() for state in (one, other)]
        if one.side.model is other.side.model or {*map(id, weights[0])} & {*map(id, weights[1])}:
            reject(
                "`build` returned the same model twice. Make a new one each time, or a deep copy."
            )
        before, hooks = state_of(one), lines.hook_tables(one)
        first = self.results(one, "run", name)
        self.check_outputs(name, first["output"])
        when_run = changes(before, state_of(one))
        self.agree(name, "", first, self.results(other, "run", name))
        facts = self.calls[name] = {"name": word_for(name), "updates_when_run": bool(when_run)}
        facts["installs_hooks"] = lines.hook_tables(one) != hooks
        self.baselines["run", name, False] = first
        self.updated.update(when_run)
        if not any(
            isinstance(v, torch.Tensor) and v.is_floating_point() for v in first["output"].values()
        ):
            return
        before = state_of(one)
        try:
            trained = self.results(one, "train", name, may_fail=True)
        except Unavailable:
            raise
        except Exception:  # Many models cannot be trained through one of their calls.
            self.not_compared.append(f"the gradients of {name}, since training through it raises")
            return
        # A model that is frozen as it is built may still train with an adapter.
        is_frozen = not any(trained["trainable"].values())
        facts["has_gradient"] = is_frozen or any(
            g is not None for g in trained["gradient"].values()
        )
        when_trained = changes(before, state_of(one))
        facts["updates_when_trained"] = bool(when_trained)
        self.updated.update(when_trained)
        if facts["has_gradient"]:
            self.agree(name, " in training mode", trained, self.results(other, "train", name))

    def agree(self, name: str, how: str, one: Any, other: Any) -> None:
        for kind, about, expected, actual in lines.differences(one, other):
            seen = actual if expected == "the twin's" else f"{actual} instead of {expected}"
            reject(
                f"two builds disagree in the call {name}{how}: the {kind} {about} was {seen}. "
                "hookproof seeds torch, NumPy and `random`. Seed or remove any other randomness."
            )

    def with_needs(self, name: str) -> list[str]:
        needs = [
            n
            for n in self.net.toggles
            if word_for(n) in map(word_for, names_in(self.net.toggles[name].needs))
        ]
        return [*dict.fromkeys([*(each for need in needs for each in self.with_needs(need)), name])]

    def switch(self, state: State, line: str, name: str, choices: dict[str, int]) -> None:
        what = f"`{'reference' if line == 'imitate' else line}` of the toggle {name}"
        with self.step(what, "Correct the function.", may_fail=True):
            getattr(lines, line)(state, name, **choices)
        if not lines.roots_of(state.side.model):
            kind = type(state.side.model).__name__
            reject(
                f"{what} returned a {kind}. With wraps=True it must return the model to go on with."
            )

    def prepared(self, name: str) -> State:
        """Returns a fresh build with what the toggle needs."""
        state = self.fresh()
        for need in self.with_needs(name)[:-1]:
            self.switch(state, "enable", need, {})
        return state

    def uses_with(self, name: str) -> list[tuple[str, str]]:
        """Returns each line that makes a call while the toggle is on, as its keyword and call."""
        uses = [("run", call) for call in self.net.calls]
        if all(self.net.toggles[each].trains for each in self.with_needs(name)):
            uses += [("train", call) for call in self.calls if self.calls[call].get("has_gradient")]
        return uses

    def has_effect(self, name: str, line: str, choices: dict[str, int]) -> bool:
        for use, call in self.uses_with(name):
            results = []
            for is_on in (False, True):
                state = self.prepared(name)
                if is_on:
                    self.switch(state, line, name, choices)
                if lines.moves(self.net.toggles[name]) and (not is_on or line == "imitate"):
                    lines.place(state)
                results.append(self.results(state, use, call, may_fail=True))
                lines.disable_all(state)
            # An adapter that begins at zero only freezes the other weights.
            if any(kind != "trainable" for kind, *_ in lines.differences(*results)):
                return True
        return False

    def unlike_reference(self, name: str, choices: dict[str, int]) -> list[str]:
        """Returns the lines in which the toggle and its reference draw other random numbers.

        A skipped block still draws for its dropout, and a deleted one does not.
        """
        found = []
        for use, call in self.uses_with(name):
            draws = []
            for line in ("enable", "imitate"):
                state = self.prepared(name)
                self.switch(state, line, name, choices)
                if line == "imitate" and lines.moves(self.net.toggles[name]):
                    lines.place(state)
                results = self.results(state, use, call, may_fail=True)
                draws.append((results, [torch.rand(2, device=d).tolist() for d in ("cpu", self.device)]))
                lines.disable_all(state)
            (own, own_next), (twin, twin_next) = draws
            if own_next != twin_next and lines.differences(twin, own):
                found.append(f"{use} {word_for(call)}")
                self.not_compared.append(
                    f"`{found[-1]}` with the reference of {name}, which draws other random numbers"
                )
        return found

    def measure(self, name: str, choices: dict[str, int], facts: dict[str, Any]) -> None:
        toggle, call = self.net.toggles[name], next(iter(self.net.calls))
        state, bystander = self.prepared(name), self.fresh()
        before, compiled = looks_of(state), compiled_frames()
        buffers = lines.own_tensors(state.side, "_buffers").keys()
        shared = (
            lines.hooks_in(nn.modules.module),
            [(m, vars(m).get("forward")) for m, *_ in before.values()],
        )
        self.switch(state, "enable", name, choices)
        try:
            after = looks_of(state)
            touched = [key for key in before if after.get(key, before[key]) != before[key]]
            facts["blocks"] = touched
            used = [after[key][1] - before[key][1] for key in touched]
            facts["replaces_forward"] = any(hooks["place of forward"] for hooks in used)
            for table, registry in REGISTRIES.items():
                if any(hooks[table] for hooks in used):
                    facts |= {"registry": registry, "replaces_forward": True}
            now = (
                lines.hooks_in(nn.modules.module),
                [(m, vars(m).get("forward")) for m, _ in shared[1]],
            )
            facts["is_process_wide"] = after == before or now != shared
            if toggle.changes_output and not facts["is_process_wide"]:
                seen = self.results(bystander, "run", call, may_fail=True)
                facts["is_process_wide"] = bool(
                    lines.differences(self.baseline("run", call, False), seen)
                )
            marks = state_of(state)
            self.results(state, "run", call, may_fail=True)
            facts["compiles"] = compiled_frames() > compiled
            if toggle.changes_output and (
                own := lines.own_tensors(state.side, "_buffers").keys() - buffers
            ):
                if toggle.trains and self.calls[call].get("has_gradient"):
                    self.results(state, "train", call, may_fail=True)
                facts["has_state"] = bool(own & {*changes(marks, state_of(state))})
            if toggle.disable:
                with contextlib.suppress(Refused):
                    self.switch(state, "disable", name, {})
                    facts["stays_on_device"] = "devices" in facts["leaves"] and lines.device_of(
                        state
                    ) != lines.home_of(state)
        finally:
            lines.disable_all(state)

    def examine_toggle(self, name: str, toggle: Toggle, leaves: list[str]) -> dict[str, Any]:
        facts: dict[str, Any] = {"leaves": leaves}
        indices = itertools.product(*(range(len(choices)) for choices in toggle.options.values()))
        is_measured, refusal = False, None
        for each in itertools.islice(indices, MOST_OPTION_SETS):
            choices = dict(zip(toggle.options, each, strict=True))
            try:
                if not is_measured:
                    self.measure(name, choices, facts)
                is_measured = True
                if not (toggle.changes_output or toggle.reference):
                    break
                if facts["is_process_wide"] and not toggle.disable and self.changes_other_models():
                    reject(
                        f"the toggle {name} changes other models' results too, so it needs a `disable`."
                    )
                if toggle.reference and "unlike_reference" not in facts:
                    facts["unlike_reference"] = self.unlike_reference(name, choices)
                if any(
                    self.has_effect(name, line, choices)
                    for line in ["enable", *["imitate"] * bool(toggle.reference)]
                ):
                    break
            except Refused as error:
                refusal = error
            except Unavailable:
                raise
            except Exception:  # The search will report it.
                break
        else:
            if not is_measured and refusal:
                cause = users_traceback(refusal.__cause__ or refusal)
                reject(
                    f"the toggle {name} is refused on a fresh build, so it would never be checked. Correct it, or say what it `needs`.{cause}"
                )
            reject(
                f"the toggle {name} has changes_output=True, but changes no call's result, so the "
                "twin would hide a feature that does nothing. Make it do something. A new LoRA "
                "starts at zero, for example, unless it has init_lora_weights=False."
            )
        del facts["leaves"]
        return facts

    def changes_other_models(self) -> bool:
        call = next(iter(self.net.calls))
        return bool(
            lines.differences(
                self.baseline("run", call, False), self.results(self.fresh(), "run", call)
            )
        )

    def entered(self) -> tuple[list[str], list[str]]:
        """Returns each module that the calls enter, and the few that programs usually name."""
        state, seen = self.fresh(), set()
        handle = nn.modules.module.register_module_forward_pre_hook(lambda m, _: seen.add(m))
        with handle:
            for name in self.net.calls:
                self.results(state, "run", name)
        modules = {
            path: module
            for path, module in lines.modules_of(state.side.model)
            if word_for(path) == path and not isinstance(module, torch.jit.ScriptModule)
        }
        entered = [path for path, module in modules.items() if module in seen]
        lists = [
            path for path, m in modules.items() if isinstance(m, nn.ModuleList | nn.Sequential)
        ]
        blocks = [p for p in entered if (p.rpartition(".")[0] or "root") in lists and p != "root"]
        outer = [p for p in blocks if not any(p.startswith(f"{other}.") for other in blocks)]
        leaves = [path for path in entered if next(modules[path].children(), None) is None]
        inner = [path for path in leaves if outer and path.startswith(f"{outer[-1]}.")] or leaves
        chosen = [*entered[:1], *outer[:2], *outer[-1:], *inner[:1], *inner[-1:]]
        return entered, [*dict.fromkeys(chosen)] or [*modules][:1]


def examine(
    net: Network, device: torch.device, seconds: float, leaves: dict[str, list[str]]
) -> dict[str, Any]:
    """Returns the fields of NetworkInfo that are measured. Raises Unavailable for a mistake."""
    examination = Examination(net, device, seconds)
    for call in net.calls:
        examination.results(examination.fresh(), "run", call)  # It may import a library.
    gc.freeze()
    examination.slowest = 0
    start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    entered, blocks = examination.entered()
    for call in net.calls:
        examination.examine_call(call)
        if any(map(lines.moves, net.toggles.values())):
            examination.baseline("run", call, True)
    state = examination.fresh()
    weights = {*lines.own_tensors(state.side, "_parameters", "_buffers").values()}
    size = 2 * sum(weight.numel() * weight.element_size() for weight in weights) >> 20
    peak = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - start) // 2 >> 10
    modules = [path for path, _ in lines.modules_of(state.side.model)]
    del state, weights
    toggles = {}
    for name, toggle in net.toggles.items():
        facts = toggles[name] = examination.examine_toggle(name, toggle, leaves[name])
        touched = [key for key in facts.get("blocks", ()) if key in entered]
        facts["blocks"] = [*dict.fromkeys([*touched[:1], *touched[-1:]])]
    return {
        "toggles": toggles,
        "calls": [*examination.calls.values()],
        "modules": modules,
        "blocks": blocks,
        "updated": sorted(examination.updated),
        "not_compared": "; ".join(examination.not_compared),
        "seconds": 2 * examination.slowest,
        "megabytes": max(size, peak),
    }
