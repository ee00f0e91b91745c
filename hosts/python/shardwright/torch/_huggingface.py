"""Weights for a Hugging Face model: its checkpoints' keys, and peft's adapters."""

import copy
import functools
import pathlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import transformers
from torch import Tensor, nn
from transformers import core_model_loading as loading
from transformers.conversion_mapping import get_model_conversion_mapping

from shardwright._errors import Refusal
from shardwright._layouts import rows_layout
from shardwright.torch._checkpoint import Checkpoint
from shardwright.torch._initialise import hollow_copy
from shardwright.torch._shard_spec import ShardSpec

WRAPPERS = re.compile(r"\b(base_layer|original_module|modules_to_save\.\w+)\.")  # What peft adds to a weight's name.
ADAPTER = "adapter_model.safetensors"


def outermost_model(module: nn.Module) -> tuple[str, Any] | None:
    models = ((name, each) for name, each in module.named_modules() if isinstance(each, transformers.PreTrainedModel))
    return next(((f"{name}." if name else "", each) for name, each in models), None)


def is_adapted(module: nn.Module) -> bool:
    return hasattr(module, "peft_config")


def whole_tensor(checkpoint: Checkpoint, key: str, any_spec: ShardSpec) -> Tensor:
    shape = checkpoint.shape(key)
    spec = ShardSpec(key, shape, any_spec.dtype, rows_layout(len(shape)), any_spec.axes, any_spec.groups)
    return checkpoint.read(key, spec)


def converted(
    model: Any, checkpoint: Checkpoint, known: Mapping[str, Any], whole: Callable[[str], Tensor]
) -> Iterator[tuple[str, str | Tensor]]:
    """For each of the model's names its key, or the tensor that transformers makes from several, one at a time."""
    transforms = get_model_conversion_mapping(model)
    renamings = [each for each in transforms if isinstance(each, loading.WeightRenaming)]
    converters = [each for each in transforms if isinstance(each, loading.WeightConverter)]
    fused: dict[str, Any] = {}
    for key in sorted(checkpoint.keys(), key=loading.dot_natural_key):
        name, pattern = loading.rename_source_key(key, renamings, converters, model.base_model_prefix, known)
        if name not in known:
            name, pattern = loading.rename_source_key(key, [], [], model.base_model_prefix, known)
        if name in known and pattern is None:
            yield name, key
        elif name in known:
            if name not in fused:
                fused[name] = copy.deepcopy(next(each for each in converters if pattern in each.source_patterns))
            fused[name].add_tensor(name, key, pattern, functools.partial(whole, key))
    for first, converter in fused.items():
        for name, value in converter.convert(first, model=model, config=model.config).items():
            yield name, value[0] if isinstance(value, list) else value


def read_base(module: nn.Module, path: pathlib.Path, specs: Mapping[str, ShardSpec]) -> Iterator[tuple[str, Tensor]]:
    found, checkpoint = outermost_model(module), Checkpoint(path)
    assert found
    (prefix, model), known = found, dict[str, list[ShardSpec]]()
    for name in filter(specs.__contains__, module.state_dict()):
        for alias in {name, WRAPPERS.sub("", name.removeprefix(prefix))}:
            known.setdefault(alias, []).append(specs[name])
    whole, is_empty = functools.partial(whole_tensor, checkpoint, any_spec=next(iter(specs.values()))), True
    for name, source in converted(model, checkpoint, known, whole):
        for spec in known.get(name, ()):
            is_empty = False
            if isinstance(source, str):
                yield spec.name, checkpoint.read(checkpoint.find([source], spec), spec)
            elif source.shape == spec.shape:
                yield spec.name, spec.local_slice(source)
            else:
                raise Refusal(f"{name} is {list(source.shape)} in {path}, and {list(spec.shape)} in the model")
    if is_empty:
        raise Refusal(f"{path} has none of the weights of {type(model).__name__}")


def read_adapter(module: Any, path: pathlib.Path, specs: Mapping[str, ShardSpec]) -> Iterator[tuple[str, Tensor]]:
    """peft leaves the adapter's name out of its keys."""
    checkpoint, adapter = Checkpoint(path / ADAPTER), re.escape(module.active_adapter)
    names = {re.sub(rf"\.(modules_to_save\.)?{adapter}\b", "", name): name for name in specs}
    for key in checkpoint.keys():  # noqa: SIM118
        name = names.get(key) or names.get(f"{key}.weight")
        if name is None:
            raise Refusal(f"{path} has {key}, and the model's adapter has no such weight")
        yield specs[name].name, checkpoint.read(checkpoint.find([key], specs[name]), specs[name])


def read(module: Any, path: pathlib.Path, specs: Mapping[str, ShardSpec]) -> Iterator[tuple[str, Tensor]]:
    """This rank's slices, from a folder as `save_pretrained` writes it. `specs` has every name of a tied weight."""
    if not (path / ADAPTER).is_file():
        return read_base(module, path, specs)
    if not hasattr(module, "active_adapter") or not is_adapted(module):
        raise Refusal(f"{path} holds an adapter; give the module one with peft first")
    if any(each.is_meta for each in module.parameters()):
        raise Refusal(f"{path} holds only an adapter, and the base model's weights are on the meta device")
    return read_adapter(module, path, specs)


def drawn_adapter(module: Any, name: str) -> Tensor | None:
    """A LoRA weight as peft starts it. None for any other tensor."""
    match = re.fullmatch(r"(.+)\.(lora_\w+)\.(\w+)(\.weight|\.bias)?", name)
    if not match or not is_adapted(module):
        return None
    path, kind, adapter, _ = match.groups()
    scheme = module.peft_config[adapter].init_lora_weights
    if scheme not in (True, False, "gaussian") or "magnitude" in kind:
        raise Refusal(f"{name} is on the meta device, where only plain LoRA can be initialised")
    layer = hollow_copy(module.get_submodule(path))
    for each in getattr(layer, kind).to_empty(device="cpu").modules():
        if isinstance(each, nn.Linear | nn.Conv1d | nn.Conv2d | nn.Conv3d):
            each.reset_parameters()
    layer.reset_lora_parameters(adapter, scheme or "embedding" in kind)
    value: Tensor = layer.get_parameter(name.removeprefix(f"{path}.")).detach()
    return value
