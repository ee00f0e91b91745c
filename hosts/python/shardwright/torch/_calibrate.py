"""`shardwright calibrate --torch DEVICE`: one device's rates, as training in eager PyTorch meets them."""

import functools
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from shardwright._arguments import Parser
from shardwright._calibration import Traffic, add_options, check_options, report
from shardwright._errors import Refusal
from shardwright._native import Json

TINY_KERNELS = 256
STREAMED_BYTES = {"cpu": 64 << 20, "cuda": 512 << 20}  # Of each tensor: more than any cache.
BUSY_SECONDS = 2e-3  # Work that takes this long hides the wait for its end.
DTYPES = ("float16", "bfloat16", "float32", "float64")


class Bench(NamedTuple):
    device: torch.device
    seconds: float  # For each probe.

    def random(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """A GPU multiplies zeros or ones faster than real data, since they draw less power."""
        return torch.randn(shape, dtype=dtype, device=self.device)

    def time(self, work: Callable[[], object]) -> float:
        """The median seconds of one call, among calls that follow each other with no wait."""

        def timed(count: int) -> float:
            start = time.perf_counter()
            for _ in range(count):
                work()
            torch.get_device_module(self.device).synchronize()
            return (time.perf_counter() - start) / count

        timed(1)
        count, times = 1 + int(10 * BUSY_SECONDS / timed(1)), list[float]()
        while len(times) < 3 or count * sum(times) < self.seconds:
            times.append(timed(count))
        return statistics.median(times)

    def time_on_device(self, work: Callable[[], object]) -> float:
        """Without the host's time to issue the kernels, which a CUDA graph leaves out."""
        if self.device.type == "cpu":
            return self.time(work)
        work()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            work()
        return self.time(graph.replay)


def chain(x: Tensor) -> Tensor:
    return functools.reduce(torch.mul, [x] * (TINY_KERNELS + 1))


def measure_traffic(bench: Bench) -> Traffic:
    one, (a, b, total) = torch.ones(1, device=bench.device), bench.random(3, STREAMED_BYTES[bench.device.type] // 4)
    latency = bench.time_on_device(lambda: chain(one)) / TINY_KERNELS
    return Traffic(latency, 3 * a.nbytes / bench.time(lambda: torch.add(a, b, out=total)))


def measure_launch(bench: Bench) -> float:
    """Small products and their gradients, which leave the device waiting for the host. Each has three kernels."""
    x = torch.eye(16, device=bench.device, requires_grad=True)
    factors = [x] * (TINY_KERNELS + 1)
    return bench.time(lambda: torch.autograd.grad(functools.reduce(functional.linear, factors), x, x)) / (
        3 * TINY_KERNELS
    )


def product_rate(bench: Bench, traffic: Traffic, size: int, dtype: torch.dtype) -> float:
    a, b = bench.random(2, size, size, dtype=dtype)
    return 2 * size**3 / traffic.arithmetic(bench.time_on_device(lambda: functional.linear(a, b)), 3 * a.nbytes)


def product_rates(bench: Bench, traffic: Traffic, dtype: torch.dtype) -> dict[int, float]:
    """By size, up to one that keeps the device busy."""
    rates = {}
    for size in (256, 512, 1024, 2048, 4096, 8192):
        rates[size] = product_rate(bench, traffic, size, dtype)
        if 2 * size**3 / rates[size] > BUSY_SECONDS:
            break
    return rates


def sustained(rates: dict[int, float]) -> float:
    """Each size counts by its work, as it would in a model."""
    return sum(size**3 for size in rates) / sum(size**3 / rate for size, rate in rates.items())


def attention_rate(bench: Bench, traffic: Traffic, length: int, dtype: torch.dtype) -> float:
    """Of both passes. A causal kernel does half the square, and 2.5 times that going back."""
    q, k, v, gradient = (bench.random(2, length // 128, length, 128, dtype=dtype).requires_grad_() for _ in range(4))

    def both_passes() -> None:
        torch.autograd.grad(functional.scaled_dot_product_attention(q, k, v, is_causal=True), (q, k, v), gradient)

    return 3.5 * 2 * q.numel() * length / traffic.arithmetic(bench.time(both_passes), 12 * q.nbytes)


def measure(bench: Bench) -> dict[str, Json]:
    """`flops` is the best rate that is seen in the fastest dtype, and what the device sustains are shares of it."""
    traffic = measure_traffic(bench)
    rates = {name: product_rates(bench, traffic, getattr(torch, name)) for name in DTYPES}
    products = {name: sustained(each) for name, each in rates.items()}
    best = max(products, key=products.__getitem__)
    attention = attention_rate(bench, traffic, max(rates[best]) // 2, getattr(torch, best))
    flops = max(*rates[best].values(), attention)
    shares = {"products": products[best] / flops, "attention": attention / flops, "latency": traffic.latency}
    dtypes = {name: rate / products[best] for name, rate in products.items()}
    device = {"flops": flops, "bandwidth": traffic.bandwidth, "sustained": shares | {"dtypes": dtypes}}
    runtime: dict[str, Json] = {"launch": measure_launch(bench)}
    if bench.device.type == "cuda":
        free, total = torch.cuda.mem_get_info()
        device["memory"], runtime["reserve"] = total, total - free - torch.cuda.memory_reserved()
    return {"device": device, "runtime": runtime}


def device_named(name: str) -> torch.device:
    known = ["cpu", *["cuda"] * torch.cuda.is_available(), *(f"cuda:{at}" for at in range(torch.cuda.device_count()))]
    if name not in known:
        raise Refusal(f"--torch is {name!r}; this PyTorch can measure {', '.join(known)}")
    return torch.device(name)


def main(words: list[str]) -> int:
    parser = Parser(
        "calibrate", "Measure one device with PyTorch, and write a cluster file.", "--torch cuda -o here.yaml"
    )
    add_options(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON value")
    options = parser.read(words)
    check_options(options)
    device, name = device_named(options.torch), "the CPU"
    notes = ["Not measured: links, products in 8 bits, and the rest of runtime. Add `preset: NAME` for a preset's"]
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
        name = torch.cuda.get_device_name()
    else:
        notes.append("Add a rank's share of the memory to `device`, as `memory: 16GB`")
    report(measure(Bench(device, options.seconds)), f"on {name} with PyTorch {torch.__version__}", notes, options)
    return 0
