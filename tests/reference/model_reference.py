"""An Emma-X or OpenVLA checkpoint run by timm and transformers, for Tendon to be judged by."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors import safe_open
from timm.models.vision_transformer import VisionTransformer
from tokenizers import Tokenizer
from transformers import LlamaConfig, LlamaForCausalLM

TOWERS = ("vision_backbone.featurizer.", "vision_backbone.fused_featurizer.")
PROMPTS = {
    "emma-x": "In: What action should the robot take to achieve the instruction\n"
    "INSTRUCTION: \n{instruction}\nCURRENT GRIPPER: [{x}, {y}]\nOut:",
    "openvla": "In: What action should the robot take to {lower}?\nOut:",
    "ecot": "A chat between a curious user and an artificial intelligence assistant. "
    "The assistant gives helpful, detailed, and polite answers to the user's questions. "
    "USER: What action should the robot take to {lower}? ASSISTANT: TASK:",
}
LLAMA_SPACE = 29871


class Reference:
    """Loads each part when it is first used, so the towers can be run without 7B weights."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config: dict[str, Any] = json.loads((folder / "config.json").read_text())
        self.preprocessor = json.loads((folder / "preprocessor_config.json").read_text())
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # A typed `</s>` is text.
        self.tokenizer.encode_special_tokens = True

    def weights(self, prefix: str) -> dict[str, torch.Tensor]:
        found = {}
        for shard in self.folder.glob("*.safetensors"):
            with safe_open(shard, "pt") as tensors:
                for name in filter(lambda name: name.startswith(prefix), tensors.keys()):
                    found[name.removeprefix(prefix)] = tensors.get_tensor(name).float()
        return found

    @cached_property
    def towers(self) -> list[VisionTransformer]:
        return [self._tower(index) for index in range(len(TOWERS))]

    def _tower(self, index: int) -> VisionTransformer:
        stored = self.weights(TOWERS[index])
        weights = {name.replace("scale_factor", "gamma"): w for name, w in stored.items()}
        depth = sum(name.endswith("norm1.weight") for name in weights)
        published = {"heads": 16, "blocks_used": depth - 1}
        entry = published | self.config.get("towers", [{}, {}])[index]
        width, _, patch, _ = weights["patch_embed.proj.weight"].shape
        with torch.device("meta"):
            tower = VisionTransformer(
                img_size=self.config["image_sizes"][index],
                patch_size=patch,
                embed_dim=width,
                depth=entry["blocks_used"],
                num_heads=entry["heads"],
                mlp_ratio=(len(weights["blocks.0.mlp.fc1.bias"]) + 0.5) / width,
                init_values=1.0 if "blocks.0.ls1.gamma" in weights else None,
                class_token="cls_token" in weights,
                reg_tokens=weights["reg_token"].shape[1] if "reg_token" in weights else 0,
                no_embed_class=True,
                final_norm=False,
                global_pool="",
                num_classes=0,
            )
        tower.load_state_dict({name: weights[name] for name in tower.state_dict()}, assign=True)
        return tower.eval()

    @cached_property
    def projector(self) -> dict[str, torch.Tensor]:
        return self.weights("projector.")

    @cached_property
    def language(self) -> LlamaForCausalLM:
        config = LlamaConfig(**{"rms_norm_eps": 1e-5} | self.config["text_config"])
        model = LlamaForCausalLM(config).float()
        model.load_state_dict(self.weights("language_model."))
        return model.eval()

    def pixels(self, image: Path) -> np.ndarray:
        side = self.config["image_sizes"][0]
        frame = Image.open(image).convert("RGB")
        return np.array(frame.resize((side, side), Image.Resampling.BICUBIC))

    @torch.inference_mode()
    def see(self, pixels: np.ndarray) -> dict[str, torch.Tensor]:
        """Each tower's features and the projector's rows, named as `model trace` names them."""
        image = torch.from_numpy(pixels).permute(2, 0, 1)[None].float() / 255
        stages = {}
        for index, tower in enumerate(self.towers):
            mean, std = (torch.tensor(self.preprocessor[key][index]) for key in ("means", "stds"))
            normalized = (image - mean[:, None, None]) / std[:, None, None]
            features = tower.forward_features(normalized.to(tower.pos_embed))
            stages[f"tower{index}"] = features[0, tower.num_prefix_tokens :]
        rows = torch.cat(list(stages.values()), dim=1)
        for layer in ("fc1", "fc2", "fc3"):
            weight, bias = self.projector[f"{layer}.weight"], self.projector[f"{layer}.bias"]
            rows = torch.nn.functional.linear(rows, weight, bias)
            rows = rows if layer == "fc3" else torch.nn.functional.gelu(rows)
        return stages | {"projector": rows}

    def prompt(self, form: str, instruction: str, gripper: tuple[int, int]) -> list[int]:
        x, y = gripper
        text = PROMPTS[form].format(instruction=instruction, lower=instruction.lower(), x=x, y=y)
        ids: list[int] = self.tokenizer.encode(text).ids
        return [*ids, LLAMA_SPACE] if form == "openvla" else ids

    @torch.inference_mode()
    def logits(self, rows: torch.Tensor, prompt: list[int], answer: list[int]) -> torch.Tensor:
        """The logits from which each token of the answer was chosen."""
        text = self.language.get_input_embeddings()(torch.tensor(prompt + answer[:-1]))
        sequence = torch.cat([text[:1], rows, text[1:]])[None]
        logits: torch.Tensor = self.language(inputs_embeds=sequence).logits[0, -len(answer) :]
        return logits


def traced(folder: Path, name: str, like: torch.Tensor | np.ndarray) -> torch.Tensor:
    """One of the files that `model trace` wrote."""
    return torch.from_numpy(np.fromfile(folder / f"{name}.f32", "<f4")).reshape(like.shape)


def cosine(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """Over all the values at once."""
    return float(torch.cosine_similarity(ours.double().flatten(), theirs.double().flatten(), dim=0))


def worst_row_cosine(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    return float(torch.cosine_similarity(ours.double(), theirs.double(), dim=1).min())
