"""Random numbers for sharded calls, such as dropout."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor


def draw_seed(generator: torch.Generator | None = None) -> int:
    """From PyTorch's CPU generator, so that restoring its state, as a resumed run and `checkpoint` do, repeats it."""
    return int(torch.randint(2**62, (), generator=generator, device="cpu"))


def peek_seed() -> int:
    """What `draw_seed` will give next. The generator stays as it is."""
    return draw_seed(torch.default_generator.clone_state())


@contextlib.contextmanager
def drawing_from(device: torch.device, *stream: int) -> Iterator[None]:
    """Inside, the device's generator is seeded by those numbers. Afterwards it is as the user left it."""
    generator = torch.default_generator
    if device.type != "cpu":
        generator = torch.get_device_module(device).default_generators[device.index]
    user_state = generator.get_state()
    generator.manual_seed(hash(stream))
    try:
        yield
    finally:
        generator.set_state(user_state)


class ShardRng:
    """Replicas of a shard draw the same random numbers, and different shards draw different ones.

    Before each forward pass, every rank must `reseed` it with the same new seed.
    """

    def __init__(self, seed: int, device: torch.device) -> None:
        self._seed, self._device = seed, device

    def reseed(self, seed: int) -> None:
        self._seed = seed

    def seeded(self, function: Callable[..., Any], node: int, shard: int) -> Callable[..., Any]:
        def call(*operands: Tensor | None) -> Any:
            with drawing_from(self._device, self._seed, node, shard):
                return function(*operands)

        return call
