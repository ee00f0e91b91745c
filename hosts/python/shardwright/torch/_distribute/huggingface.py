"""All that `distribute` knows of Hugging Face: checkpoints' keys, initialisers, peft's adapters and `Trainer`."""

import copy
import functools
import pathlib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import torch
import transformers
from torch import Tensor, nn
from torch.distributed.checkpoint import state_dict as states
from torch.distributed.checkpoint import state_dict_loader, state_dict_saver
from transformers import core_model_loading as loading
from transformers.conversion_mapping import get_model_conversion_mapping

from shardwright._errors import Refusal
from shardwright.torch._checkpoint import Checkpoint
from shardwright.torch._distribute.layouts import rows_layout
from shardwright.torch._initialise import hollow_copy
from shardwright.torch._shard_spec import ShardSpec

WRAPPERS = re.compile(r"\b(base_layer|original_module|modules_to_save\.\w+)\.")  # What peft adds to a weight's name.
ADAPTER = "adapter_model.safetensors"
SHARDS = "shards"  # In a Trainer's checkpoint: the weights and the optimiser's state, as the ranks hold them.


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


def is_saved(model: Any, name: str) -> bool:
    """peft saves no frozen weight of the base model's layers, but may save its embeddings."""
    return not is_adapted(model) or "base_layer" not in name or "embed" in name or "lm_head" in name


def save_pretrained(self: Any, *args: Any, **kwargs: Any) -> None:
    """Every rank calls it. The weights are gathered into rank 0's host memory, and the library writes them."""
    runtime, whole = self._shardwright, {}
    for name, each in runtime.all_tensors(self).items():
        if each.requires_grad or is_saved(self, name):
            gathered = runtime.whole(name, each, 0)
            whole[name] = gathered if gathered is None else gathered.cpu()
    with runtime.everyone.raising_on_all_ranks():
        if runtime.everyone.rank == 0:
            # Saving notes the dtype in the configuration, and a changed one would be traced again.
            with runtime.as_plain(self, whole), mock.patch.dict(vars(self.config)):
                self.save_pretrained(*args, **kwargs | {"state_dict": None, "is_main_process": True})


def generate(self: Any, *args: Any, **kwargs: Any) -> Any:
    """Every rank calls it. The weights are gathered, and each rank then generates from its own rows by itself."""
    with self.gathered():
        return self.generate(*args, **{"synced_gpus": False} | kwargs)


def methods_for(module: nn.Module) -> dict[str, Callable[..., Any]]:
    return {each.__name__: each for each in (generate, save_pretrained) if hasattr(module, each.__name__)}


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """`transformers.Trainer` for a distributed module, whose loss is already that of all ranks' rows."""

    def __init__(self, model: Any, *args: Any, **kwargs: Any) -> None:
        if not hasattr(model, "_shardwright"):
            raise Refusal("this Trainer takes a module from shardwright.torch.distribute")
        model._is_accelerate_prepared = False
        super().__init__(model, *args, **kwargs)
        if self.label_smoother or self.compute_loss_func:
            raise Refusal(
                "the module must compute its own loss: leave out label_smoothing_factor and compute_loss_func"
            )
        if self.is_fsdp_enabled or self.is_deepspeed_enabled:
            raise Refusal("a distributed module is sharded already: leave out fsdp and deepspeed")
        self.is_distributed_loading_by_transformers = True  # So that it is not wrapped, and every rank saves.
        self.args.average_tokens_across_devices = True

    def _move_model_to_device(self, model: Any, device: torch.device) -> None:
        """It is on its mesh's."""

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """The base class multiplies by the ranks, to undo DDP's mean."""
        is_counted = self.model_accepts_loss_kwargs and num_items_in_batch is not None
        outputs = model(**inputs, **{"num_items_in_batch": num_items_in_batch} if is_counted else {})
        loss = outputs["loss"] if isinstance(outputs, Mapping) else outputs[0]
        return (loss, outputs) if return_outputs else loss

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        weights, optimizer = states.get_state_dict(self.model, self._plain_optimizer())
        state_dict_saver.save(
            {"model": weights, "optimizer": optimizer}, checkpoint_id=pathlib.Path(output_dir, SHARDS)
        )
        if self.args.should_save:
            torch.save(self.lr_scheduler.state_dict(), pathlib.Path(output_dir, "scheduler.pt"))

    def _plain_optimizer(self) -> Any:
        return getattr(self.optimizer, "optimizer", self.optimizer)

    def _load_shards(self, checkpoint: str, state: dict[str, Any]) -> None:
        if not pathlib.Path(checkpoint, SHARDS).is_dir():
            raise Refusal(f"{checkpoint} has no folder {SHARDS}; to start from its weights, give it to distribute")
        state_dict_loader.load(state, checkpoint_id=pathlib.Path(checkpoint, SHARDS))

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        self._load_shards(resume_from_checkpoint, state := {"model": states.get_model_state_dict(self.model)})
        states.set_model_state_dict(self.model, state["model"])

    def _load_best_model(self) -> None:
        self._load_from_checkpoint(self.state.best_model_checkpoint)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        if checkpoint is not None:
            optimizer = self._plain_optimizer()
            self._load_shards(
                checkpoint, state := {"optimizer": states.get_optimizer_state_dict(self.model, optimizer)}
            )
            states.set_optimizer_state_dict(self.model, optimizer, state["optimizer"])
            self.lr_scheduler.load_state_dict(torch.load(pathlib.Path(checkpoint, "scheduler.pt")))
