"""Attention, written out: at these sizes PyTorch's fused kernel is slower on a CPU."""

import torch
from torch import Tensor


def attend(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    scores = (q * q.shape[-1] ** -0.5) @ k.mT
    if causal:
        places = torch.arange(q.shape[-2], device=q.device)
        scores = scores.masked_fill(places > places[:, None], -1e4)
    return scores.softmax(-1).to(v.dtype) @ v
