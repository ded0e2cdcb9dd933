"""Fine-tuning a checkpoint with LoRA on every linear layer."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners.lora import Linear as LoraLinear
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import nn

from . import checkpoint
from .batches import Batch, Batches
from .losses import Figures, token_errors, token_losses

# From this width up, a model gets a large model's learning rate, and recomputes its activations.
_LARGE_WIDTH = 1024


def _is_large(hub: checkpoint.HubModel) -> bool:
    return hub.language_model.config.hidden_size >= _LARGE_WIDTH


def load_to_tune(base: Path, dtype: torch.dtype) -> checkpoint.HubModel:
    hub = checkpoint.load(base, dtype)
    if _is_large(hub):
        hub.language_model.gradient_checkpointing_enable({"use_reentrant": False})
    else:
        # At these sizes the fused kernel is slower.
        hub.language_model.set_attn_implementation("eager")
    return hub


class TextLosses(nn.Module):
    def __init__(self, hub: checkpoint.HubModel) -> None:
        super().__init__()
        self.hub = hub
        self.first_action_id = 0

    def forward(self, batch: Batch) -> Figures:
        tokens = batch["tokens"]
        logits = self.hub.logits(batch["pixels"], tokens[:, :-1])
        figures = token_losses(logits, tokens[:, 2:], batch["roles"][:, 2:], self.first_action_id)
        if self.training:
            return figures
        return figures | token_errors(logits, batch, self.first_action_id)


class Lora:
    def __init__(self, base: Path, rank: int, dtype: torch.dtype) -> None:
        self._base = base
        hub = load_to_tune(base, dtype)
        self.tokenizer = Tokenizer.from_file(str(base / "tokenizer.json"))
        self.image_side = hub.image_side
        self.peak_rate = 5e-4 if _is_large(hub) else 2e-3
        linear = [name for name, module in hub.named_modules() if isinstance(module, nn.Linear)]
        inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=rank, target_modules=linear), hub)
        self._adapters = [weight for weight in hub.parameters() if weight.requires_grad]
        for weight in self._adapters:
            weight.data = weight.data.float()
        self._losses = TextLosses(hub).train()
        self.model: nn.Module = self._losses

    def begin(self, batches: Batches, steps: int) -> None:
        self._losses.first_action_id = batches.first_action_id
        self._optimiser = torch.optim.AdamW(self._adapters, fused=True)

    def shape(self, batch: Batch, step: int) -> Batch:
        return batch

    def update(self, rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self._adapters, 1.0)
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()

    def optimiser_state(self) -> dict[str, Any]:
        return self._optimiser.state_dict()

    def restore_optimiser(self, state: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(state)

    @torch.no_grad()
    def export(self, folder: Path, config: dict[str, Any]) -> None:
        """The base's files, a shard at a time, with the adapters merged in."""
        # Other statistics than the new ones would be wrong for it.
        left_out = shutil.ignore_patterns(".*", "*.safetensors", "dataset_statistics.json")
        checkpoint.copy(self._base, folder, left_out)
        modules = self._losses.hub.named_modules()
        adapted = {f"{name}.weight": m for name, m in modules if isinstance(m, LoraLinear)}
        for shard in checkpoint.shards(self._base):
            weights = load_file(shard)
            for name in weights.keys() & adapted.keys():
                change = adapted[name].get_delta_weight("default").cpu()
                weights[name] = (weights[name].float() + change).to(weights[name].dtype)
            save_file(weights, folder / shard.name, {"format": "pt"})
        fields = checkpoint.read_json(self._base / "config.json") | config
        if fields.pop("action_heads", None):
            print("The base's heads are left out, as they knew its old weights. Train them again.")
        (folder / "config.json").write_text(json.dumps(fields, indent=2) + "\n")
