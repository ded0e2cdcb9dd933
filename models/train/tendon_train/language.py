"""The demo model's Llama, whose action tokens learn together."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .attention import attend
from .labels import ACTION_BINS
from .sizes import CONTEXT, HEADS, LAYERS, MLP_WIDTH, RMS_EPS, ROPE_THETA, VOCABULARY, WIDTH
from .vocabulary import FIRST_ACTION_ID

_HEAD_SIZE = WIDTH // HEADS
_COSINES = 24


class TokenTable(nn.Module):
    """A row per token. Action rows share smooth components, so that near bins learn together."""

    cosines: Tensor

    def __init__(self, scale: float) -> None:
        super().__init__()
        is_action = slice(FIRST_ACTION_ID, FIRST_ACTION_ID + ACTION_BINS)
        own = scale * torch.randn(VOCABULARY, WIDTH)
        own[is_action] = 0
        cosines = torch.zeros(VOCABULARY, _COSINES)
        phases = torch.outer(
            (torch.arange(ACTION_BINS) + 0.5) / ACTION_BINS, torch.arange(_COSINES) * math.pi
        )
        cosines[is_action] = phases.cos()
        self.register_buffer("cosines", cosines, persistent=False)
        self.own = nn.Parameter(own)
        self.shared = nn.Parameter(scale / math.sqrt(_COSINES) * torch.randn(_COSINES, WIDTH))

    def forward(self) -> Tensor:
        return self.own + self.cosines @ self.shared


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(WIDTH, RMS_EPS)
        self.self_attn = nn.ModuleDict(
            {f"{n}_proj": nn.Linear(WIDTH, WIDTH, False) for n in "qkvo"}
        )
        self.post_attention_layernorm = nn.RMSNorm(WIDTH, RMS_EPS)
        self.mlp = nn.ModuleDict(
            {
                "gate_proj": nn.Linear(WIDTH, MLP_WIDTH, False),
                "up_proj": nn.Linear(WIDTH, MLP_WIDTH, False),
                "down_proj": nn.Linear(MLP_WIDTH, WIDTH, False),
            }
        )

    def forward(self, rows: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        normed = self.input_layernorm(rows)
        q, k, v = (self.self_attn[f"{n}_proj"](normed).unflatten(-1, (HEADS, -1)) for n in "qkv")
        q, k = (x * cos.to(x.dtype) + x.roll(_HEAD_SIZE // 2, -1) * sin.to(x.dtype) for x in (q, k))
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        mixed = attend(q, k, v, causal=True)
        rows = rows + self.self_attn["o_proj"](mixed.transpose(1, 2).flatten(2))
        normed = self.post_attention_layernorm(rows)
        gated = functional.silu(self.mlp["gate_proj"](normed)) * self.mlp["up_proj"](normed)
        return rows + self.mlp["down_proj"](gated)


class Language(nn.Module):
    cos: Tensor
    sin: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.inputs = TokenTable(0.3)
        self.layers = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, RMS_EPS)
        self.outputs = TokenTable(0.02)
        rates = ROPE_THETA ** -(torch.arange(0, _HEAD_SIZE, 2) / _HEAD_SIZE)
        angles = torch.outer(torch.arange(CONTEXT), rates)[:, None]
        self.register_buffer("cos", torch.cat([angles.cos(), angles.cos()], -1), persistent=False)
        self.register_buffer("sin", torch.cat([-angles.sin(), angles.sin()], -1), persistent=False)

    def forward(self, image_rows: Tensor, tokens: Tensor) -> Tensor:
        """Reads BOS, the image and the other tokens. Returns the state after each of those."""
        text = functional.embedding(tokens, self.inputs())
        rows = torch.cat([text[:, :1], image_rows, text[:, 1:]], dim=1)
        for layer in self.layers:
            rows = layer(rows, self.cos[: rows.shape[1]], self.sin[: rows.shape[1]])
        return self.norm(rows[:, 1 + image_rows.shape[1] :])

    def hub_tensors(self) -> dict[str, Tensor]:
        """The weights as `LlamaForCausalLM` names them."""
        return {
            "model.embed_tokens.weight": self.inputs(),
            **self.layers.state_dict(prefix="model.layers."),
            "model.norm.weight": self.norm.weight,
            "lm_head.weight": self.outputs(),
        }
