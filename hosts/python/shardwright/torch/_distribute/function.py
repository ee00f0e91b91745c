"""Generated code as a callable."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from shardwright.torch._distribute.code import Call, Var, live_calls, to_fx
from shardwright.torch._distribute.compiling import Compiler
from shardwright.torch._distribute.in_place import with_products_in_buckets, with_products_in_sums
from shardwright.torch._distribute.overwrite import with_dead_operands_overwritten
from shardwright.torch._distribute.simplify import simplified


class Function:
    """It is translated to FX when it is first run. A compiler plans its own buffers, so it gets functional code."""

    def __init__(
        self, calls: Sequence[Call], inputs: Sequence[Var], outputs: Sequence[Var], device: torch.device
    ) -> None:
        self._calls, self._outputs = simplified(live_calls(calls, outputs), outputs)
        self._inputs, self._device = inputs, device
        self._modules: dict[Compiler | None, Callable[[list[Tensor]], list[Tensor]]] = {}

    def _translated(self, compiler: Compiler | None) -> Any:
        if compiler:
            return compiler(to_fx(self._calls, self._inputs, self._outputs, functional=True))
        calls = with_products_in_buckets(self._calls, self._outputs, self._device)
        calls = with_products_in_sums(calls, self._outputs)
        calls = with_dead_operands_overwritten(calls, self._outputs)
        return to_fx(calls, self._inputs, self._outputs, functional=False).forward

    def __call__(self, inputs: list[Tensor], compiler: Compiler | None) -> list[Tensor]:
        """Empties `inputs`."""
        if compiler not in self._modules:
            self._modules[compiler] = self._translated(compiler)
        return self._modules[compiler](inputs)
