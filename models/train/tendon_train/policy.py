"""Runs an exported checkpoint, with transformers' Llama as the language model."""

import json
from pathlib import Path

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM

from .export import LANGUAGE_PREFIX
from .sizes import TEXT_LENGTH
from .vision import Vision
from .vocabulary import EOS_ID


class Policy:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.device = device
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        config = json.loads((folder / "config.json").read_text())
        tensors = load_file(folder / "model.safetensors")
        language = {n: tensors.pop(n) for n in list(tensors) if n.startswith(LANGUAGE_PREFIX)}
        self.vision = Vision().to(device)
        self.vision.load_state_dict(tensors)
        with device:
            self.llama = LlamaForCausalLM(LlamaConfig(**config["text_config"])).eval()
        self.llama.load_state_dict(
            {n.removeprefix(LANGUAGE_PREFIX): w for n, w in language.items()}
        )

    def embed(self, pixels: Tensor, prompts: list[list[int]]) -> list[Tensor]:
        """For each image and its tokens: BOS, the image rows, then the other tokens."""
        embed_tokens = self.llama.get_input_embeddings()
        texts = [embed_tokens(torch.tensor(ids, device=self.device)) for ids in prompts]
        images = self.vision(pixels.to(self.device))
        return [torch.cat([t[:1], image, t[1:]]) for t, image in zip(texts, images, strict=True)]

    @torch.inference_mode()
    def answer(self, pixels: Tensor, prompts: list[str]) -> list[list[int]]:
        """Greedy answers as token ids, each with its EOS unless it ran on too long."""
        rows = self.embed(pixels, [self.tokenizer.encode(prompt).ids for prompt in prompts])
        present = [torch.ones(len(r), dtype=torch.long, device=self.device) for r in rows]
        pad = torch.nn.utils.rnn.pad_sequence
        answers = self.llama.generate(
            inputs_embeds=pad(rows, batch_first=True, padding_side="left"),
            attention_mask=pad(present, batch_first=True, padding_side="left"),
            do_sample=False,
            max_new_tokens=TEXT_LENGTH,
        )
        assert isinstance(answers, Tensor)
        return [ids[: ids.index(EOS_ID) + 1] if EOS_ID in ids else ids for ids in answers.tolist()]
