"""The execution provider, and a rank's own device and threads."""

import functools
import glob
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import onnxruntime
from onnx import helper
from onnxruntime import OrtValue

from shardwright._arrays import Array
from shardwright._errors import Refusal
from shardwright.runtime.tensors import to_array

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class Accelerator(NamedTuple):
    """What differs between the execution providers that run on a device."""

    memory: str  # Where values stay between subgraphs, as ONNX Runtime names the place.
    visible: str  # The environment variable that lists the devices which a process sees.
    files: str  # A glob for the devices' files.


# The providers that take a `device_id`.
ACCELERATORS = {
    CUDA: Accelerator("cuda", "CUDA_VISIBLE_DEVICES", "/dev/nvidia[0-9]*"),
    "TensorrtExecutionProvider": Accelerator("cuda", "CUDA_VISIBLE_DEVICES", "/dev/nvidia[0-9]*"),
    "NvTensorRTRTXExecutionProvider": Accelerator("cpu", "CUDA_VISIBLE_DEVICES", "/dev/nvidia[0-9]*"),
    "MIGraphXExecutionProvider": Accelerator("cpu", "ROCR_VISIBLE_DEVICES", "/dev/dri/renderD*"),
    "ROCMExecutionProvider": Accelerator("cpu", "ROCR_VISIBLE_DEVICES", "/dev/dri/renderD*"),
    "CANNExecutionProvider": Accelerator("cann", "ASCEND_RT_VISIBLE_DEVICES", "/dev/davinci[0-9]*"),
}
# The options with which a provider computes float32 as the CPU does.
FULL_PRECISION = {CUDA: {"use_tf32": "0"}}

Options = tuple[tuple[str, str], ...]  # A provider's, by name.


@dataclass(frozen=True)
class Settings:
    """What the user chose, for every rank."""

    provider: str = CPU
    threads: int | None = None
    kernels: tuple[Path, ...] = ()
    options: Options = ()


def provider_named(name: str) -> str:
    """Takes "cuda" for "CUDAExecutionProvider"."""
    available: list[str] = onnxruntime.get_available_providers()
    for provider in available:
        if provider.lower() in (name.lower(), f"{name.lower()}executionprovider"):
            return provider
    raise Refusal(
        f"this ONNX Runtime has no provider '{name}', only {', '.join(available)}. "
        "Others come in other builds, such as the package onnxruntime-gpu"
    )


def settings_from(
    provider: str, threads: int | None, options: Mapping[str, object], kernels: Iterable[str | os.PathLike[str]] = ()
) -> Settings:
    provider = provider_named(provider)
    if threads is not None and threads < 1:
        raise Refusal(f"a rank needs at least one thread, not {threads}")
    if options and provider == CPU:  # ONNX Runtime would ignore them.
        raise Refusal(f"{CPU} takes no options, and was given {', '.join(options)}")
    if "device_id" in options and provider in ACCELERATORS:
        raise Refusal(f"each rank has a device_id of its own; choose the devices by {ACCELERATORS[provider].visible}")
    texts = tuple((name, str(int(value) if isinstance(value, bool) else value)) for name, value in options.items())
    return Settings(provider, threads, tuple(Path(each).absolute() for each in kernels), texts)


class RankResources(NamedTuple):
    """The cores and accelerators that the launcher let one process use. Other ranks may have been given the same."""

    cores: frozenset[int]
    visible: str | None  # The value of a variable such as CUDA_VISIBLE_DEVICES, if it is set.
    # The devices that it may open. The variable counts among those, so under Slurm's cgroups each task's own is 0.
    files: frozenset[str] = frozenset()


def own_resources(accelerator: Accelerator | None) -> RankResources:
    cores = frozenset(os.sched_getaffinity(0))
    if not accelerator:
        return RankResources(cores, None)
    files = frozenset(path for path in glob.glob(accelerator.files) if os.access(path, os.R_OK | os.W_OK))
    return RankResources(cores, os.environ.get(accelerator.visible), files)


@dataclass(frozen=True)
class Device:
    """Where one rank computes: a provider, the index of its accelerator if it has one, and its share of the cores."""

    provider: str = CPU
    threads: int = 0  # As many as ONNX Runtime likes.
    kernels: tuple[Path, ...] = ()
    options: Options = ()
    index: int = 0

    @property
    def memory(self) -> str:
        return ACCELERATORS[self.provider].memory if self.provider in ACCELERATORS else "cpu"

    def place(self, on_host: bool) -> Any:
        """Where a result goes, as a session is told."""
        memory, index = ("cpu", 0) if on_host or self.memory == "cpu" else (self.memory, self.index)
        return onnxruntime.OrtDevice.make(memory, index)._get_c_device()

    def open(self, model: onnx.ModelProto | Path, data_folder: Path) -> onnxruntime.InferenceSession:
        share_one_arena(CPU, "Cpu", 0)
        if self.memory == "cuda":
            share_one_arena(CUDA, "Cuda", self.index)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self.threads
        options.log_severity_level = 4  # An error is raised as well as logged.
        # A pattern is made, and kept for ever, for each set of shapes. As a cache grows, every call has a new one.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.use_env_allocators", "1")
        # Otherwise this subgraph's idle threads would spin, and take cores from the next subgraph's.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(data_folder))
        for library in self.kernels:
            options.register_custom_ops_library(str(library))
        choices = dict(self.options) | ({"device_id": str(self.index)} if self.provider in ACCELERATORS else {})
        source = model if isinstance(model, Path) else model.SerializeToString()
        session = onnxruntime.InferenceSession(source, options, [(self.provider, choices)], enable_fallback=False)
        if self.provider not in session.get_providers():
            raise Refusal(f"{self.provider} did not start; its libraries or its device {self.index} may be missing")
        return session

    def fetch(self, value: OrtValue) -> Array:
        """A view if the value is on the host."""
        return to_array(value if value.device_name() == "cpu" else self.copy_to_host(value))

    def copy_to_host(self, value: OrtValue) -> OrtValue:
        """By a session, since `OrtValue.numpy()` refuses bfloat16 and the other types that NumPy lacks."""
        return copier(self, value.element_type()).run_with_ort_values(["y"], {"x": value})[0]


@functools.cache
def copier(device: Device, kind: int) -> onnxruntime.InferenceSession:
    x, y = (helper.make_tensor_value_info(name, kind, None) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "copier", [x], [y])
    return device.open(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]), Path())


@functools.cache
def share_one_arena(provider: str, memory: str, index: int) -> None:
    """With an arena for each subgraph, a rank would hold the sum of their peaks."""
    place = onnxruntime.OrtMemoryInfo(
        memory, onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, index, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator_v2(provider, place, {}, onnxruntime.OrtArenaCfg({}))


def device_for(settings: Settings, resources: list[RankResources], local_rank: int) -> Device:
    """`resources` are those of each rank of this host. Ranks that were given the same cores or devices divide them."""
    own = resources[local_rank]
    sharing_cores = sum(not own.cores.isdisjoint(other.cores) for other in resources)
    threads = settings.threads or max(1, len(own.cores) // sharing_cores)
    if settings.provider not in ACCELERATORS:
        return Device(settings.provider, threads, settings.kernels, settings.options)
    sharing = [rank for rank, other in enumerate(resources) if (other.visible, other.files) == (own.visible, own.files)]
    if own.visible is not None and len(sharing) > len([name for name in own.visible.split(",") if name]):
        variable = ACCELERATORS[settings.provider].visible
        raise Refusal(f"{len(sharing)} ranks of this host need a device each, but share {variable}={own.visible}")
    return Device(settings.provider, threads, settings.kernels, settings.options, sharing.index(local_rank))
