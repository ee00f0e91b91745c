"""Where a rank's weights come from when no checkpoint has them: rank 0's module, or else its initialisers."""

import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType

from torch import Tensor, nn

from shardwright.torch._initialise import initial_values
from shardwright.torch._process_groups import ProcessGroups
from shardwright.torch._stored import stored_tensors

Initialiser = Callable[[nn.Module, Sequence[str]], Iterator[Tensor]]  # For those tensors on the meta device, in order.


def hugging_face(module: nn.Module) -> ModuleType | None:
    """The code for its models, if the module holds one. No other user pays for importing that library."""
    if "transformers" not in sys.modules:
        return None
    from shardwright.torch import _huggingface

    return _huggingface if _huggingface.outermost_model(module) else None


def initial_values_with_adapters(module: nn.Module, names: Sequence[str]) -> Iterator[Tensor]:
    """LoRA's weights too, which `initial_values` refuses."""
    library = hugging_face(module)
    adapters = {name: library.drawn_adapter(module, name) for name in names} if library else {}
    others = initial_values(module, [name for name in names if adapters.get(name) is None])
    for name in names:
        yield next(others) if adapters.get(name) is None else adapters.pop(name)


def from_first_rank(
    module: nn.Module, names: Sequence[str], groups: ProcessGroups, initialise: Initialiser = initial_values
) -> Iterator[tuple[str, Tensor]]:
    """Those tensors, whole and one at a time. The other ranks' modules are not read, since they may differ."""
    wholes = stored_tensors(module)
    on_meta = groups.all_gather_object([name for name in names if wholes[name].is_meta])[0]
    drawn, is_drawn = initialise(module, on_meta), set(on_meta)
    for name in names:
        whole = wholes[name]
        if name in is_drawn:
            with groups.raising_on_all_ranks():
                whole = next(drawn) if groups.rank == 0 else whole
        yield name, groups.broadcast(whole)
