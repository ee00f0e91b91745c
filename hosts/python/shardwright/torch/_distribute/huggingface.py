"""Hugging Face's `save_pretrained`, `generate` and `Trainer`, for a distributed module."""

import pathlib
from collections.abc import Callable, Mapping
from typing import Any
from unittest import mock

import torch
import transformers
from torch import nn
from torch.distributed.checkpoint import state_dict as states
from torch.distributed.checkpoint import state_dict_loader, state_dict_saver

from shardwright._errors import Refusal
from shardwright.torch._huggingface import is_adapted

SHARDS = "shards"  # In a Trainer's checkpoint: the weights and the optimiser's state, as the ranks hold them.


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
