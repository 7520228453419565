from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from torch import nn

_State: TypeAlias = tuple[str, dict[str, Any]] | None

class Layer:
    id: int
    kind: str
    children: list[int]
    ties: list[int]
    side: bool
    def forward(self, number: int, key: int, grad: bool, /) -> int: ...

class Probe:
    def has(self, flag: str, /) -> bool: ...
    def attach(self, module: nn.Module, /) -> None: ...
    def detach(self, module: nn.Module, /) -> None: ...
    def reset(self, module: nn.Module, /) -> None: ...
    def unwind(self, module: nn.Module, /) -> None: ...
    def pre(
        self, module: nn.Module, args: Iterable[Any], kwargs: dict[str, Any], state: _State = None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]: ...
    def post(self, module: nn.Module, output: Any, state: _State = None) -> Any: ...
    def around(
        self,
        module: nn.Module,
        inward: Callable[..., Any],
        args: Iterable[Any],
        kwargs: dict[str, Any],
        state: _State = None,
    ) -> Any: ...

def hash_of_bytes(address: int, count: int, /) -> int: ...
def host(
    arguments: Sequence[bytes], entries: Sequence[object], resolve: Callable[[bytes], object], /
) -> int: ...
