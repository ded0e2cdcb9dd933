"""Adding a `flow` head, while LoRA goes on teaching the backbone its text and action tokens.

The flow loss reaches the head and the GAP tokens, and never the backbone's weights.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from . import heads
from .batches import GIVEN, Batch
from .checkpoint import HubModel
from .heads import GAP_TOKENS, FlowHead
from .lora import Lora, TextLosses
from .losses import Figures, mean_where
from .optimiser import Optimiser

# The text's loss costs five times as much for each example, so it takes one in this many.
_TEXT_EVERY = 2
# The backbone is the dear part, so each of its passes serves several draws of noise.
_DRAWS = 6
# The last Euler step starts before this time.
_LATEST_TIME = 0.9
_HEAD_RATE = 3


class FlowLosses(nn.Module):
    def __init__(self, text: TextLosses, last_prompt_token: int) -> None:
        super().__init__()
        self.text = text
        table: Tensor = text.hub.language_model.get_parameter("model.embed_tokens.weight").detach()
        self.head = FlowHead(table.shape[1])
        # They start as the token after which the model decides what to do. In these units one
        # learning rate suits any model.
        self._gap_unit = float(table[last_prompt_token].float().std())
        start = table[last_prompt_token].float() / self._gap_unit
        self.gap = nn.Parameter(start + 0.3 * torch.randn(GAP_TOKENS, table.shape[1]))

    def start_from(self, tensors: dict[str, Tensor]) -> None:
        self.gap.data = tensors.pop("gap").float() / self._gap_unit
        self.head.load_state_dict(tensors)

    def gap_rows(self) -> Tensor:
        return self._gap_unit * self.gap

    def forward(self, batch: Batch) -> Figures:
        states = self.states(batch)
        figures = self.text(_some_text(batch) if self.training else batch)
        flow = self.flow_loss(states, batch)
        figures |= {"loss": figures["loss"] + flow, "flow": flow}
        return figures if self.training else figures | heads.errors(self.head(states), batch)

    def flow_loss(self, states: Tensor, batch: Batch) -> Tensor:
        states, chunk = states.repeat(_DRAWS, 1, 1), batch["chunk"].repeat(_DRAWS, 1, 1)
        luck = torch.Generator().manual_seed(int(batch["seed"]))
        noise = torch.randn(chunk.shape, generator=luck).to(chunk)
        time = _LATEST_TIME * torch.rand(len(chunk), 1, 1, generator=luck).to(chunk)
        velocity = self.head.velocity(noise.lerp(chunk, time), time, states)
        misses = (velocity - (chunk - noise)).square().mean((1, 2))
        return mean_where(misses, batch["has_chunk"].repeat(_DRAWS))

    def states(self, batch: Batch) -> Tensor:
        """The last hidden states of the GAP tokens, which follow each prompt."""
        lengths = (batch["roles"] != GIVEN).int().argmax(1)
        # A few prompts are far longer than the rest, which should not be padded to match them.
        order = lengths.argsort()
        groups = filter(len, order.tensor_split([len(order) // 2, len(order) * 7 // 8]))
        states = [self._after(batch["pixels"][g], batch["tokens"][g], lengths[g]) for g in groups]
        return torch.cat(states)[order.argsort()]

    def _after(self, pixels: Tensor, tokens: Tensor, lengths: Tensor) -> Tensor:
        hub = self.text.hub
        with _frozen(hub):
            rows = hub.rows(pixels, tokens[:, : int(lengths.max())])
            cache = hub.language_model.model(inputs_embeds=rows, use_cache=True).cache
            lengths = lengths[:, None] + rows.shape[1] - lengths.max()
            places = torch.arange(rows.shape[1] + GAP_TOKENS, device=rows.device)
            return hub.language_model.model(
                inputs_embeds=self.gap_rows().to(rows.dtype).expand(len(rows), -1, -1),
                cache=cache,
                attention_mask=(places < lengths) | (places >= rows.shape[1]),
                position_ids=lengths + places[:GAP_TOKENS],
            ).last_hidden_state.float()


def _some_text(batch: Batch) -> Batch:
    count = -(-len(batch["tokens"]) // _TEXT_EVERY)
    length = int((batch["roles"][:count] != GIVEN).any(0).nonzero().max()) + 1
    text = {key: batch[key][:count, :length] for key in ("tokens", "roles")}
    return text | {"pixels": batch["pixels"][:count]}


@contextmanager
def _frozen(hub: HubModel) -> Iterator[None]:
    """The stop-gradient. Outside training mode the model also keeps its cache."""
    was_training, learning = hub.training, [w for w in hub.parameters() if w.requires_grad]
    hub.eval().requires_grad_(False)
    try:
        yield
    finally:
        hub.train(was_training)
        for weight in learning:
            weight.requires_grad_(True)


class Flow(Lora):
    def __init__(self, base: Path, rank: int, dtype: torch.dtype) -> None:
        super().__init__(base, rank, dtype)
        self.peak_rate = min(self.peak_rate, 1e-3)
        self.model = self._flow = FlowLosses(self._losses, self.tokenizer.encode("Out:").ids[-1])
        if (earlier := base / "flow_head.safetensors").is_file():
            self._flow.start_from(load_file(earlier))
        self._own = nn.ModuleList([nn.ParameterList([self._flow.gap]), self._flow.head])

    def begin(self, batches: Any, steps: int) -> None:
        super().begin(batches, steps)
        self._head_optimiser = Optimiser(self._own)

    def update(self, rate: float) -> None:
        super().update(rate)
        self._head_optimiser.step(_HEAD_RATE * rate)

    def optimiser_state(self) -> dict[str, Any]:
        return {"backbone": super().optimiser_state(), "head": self._head_optimiser.state()}

    def restore_optimiser(self, state: dict[str, Any]) -> None:
        super().restore_optimiser(state["backbone"])
        self._head_optimiser.restore(state["head"])

    def export(self, folder: Path, config: dict[str, Any]) -> None:
        super().export(folder, config)
        tensors = self._flow.head.state_dict() | {"gap": self._flow.gap_rows()}
        heads.add_to(folder, "flow", tensors, config["norm_stats"]["tendon"]["action"])
