"""Writes a trained model in the hub layout of Emma-X, for `tendon model convert`."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
from tokenizers import Tokenizer

from . import sizes
from .labels import ACTION_BINS
from .learner import Learner
from .sizes import VISION
from .vocabulary import BOS_ID, EOS_ID, PAD_ID

DEMO_TOWERS = "tendon-demo-towers"
_LANGUAGE_PREFIX = "language_model."
_PILLOW_BICUBIC = 3


def export(model: Learner, tokenizer: Tokenizer, folder: Path, config: dict[str, Any]) -> None:
    language = {_LANGUAGE_PREFIX + name: w for name, w in model.language.hub_tensors().items()}
    tensors = {
        name: weight.detach().cpu().bfloat16().contiguous()
        for name, weight in (model.vision.state_dict() | language).items()
    }
    folder.mkdir()
    (folder / "model.safetensors").write_bytes(safetensors.torch.save(tensors, {"format": "pt"}))
    (folder / "tokenizer.json").write_bytes(tokenizer.to_str().encode() + b"\n")
    configs = {"config": _config() | config, "preprocessor_config": _preprocessor_config()}
    for name, fields in configs.items():
        (folder / f"{name}.json").write_text(json.dumps(fields, indent=2) + "\n")


def _config() -> dict[str, Any]:
    return {
        "arch_specifier": "no-align+fused-gelu-mlp",
        "architectures": ["OpenVLAForActionPrediction"],
        "image_resize_strategy": "resize-naive",
        "image_sizes": [VISION.image_side] * len(VISION.towers),
        "llm_backbone_id": "tendon-demo-llama",
        "llm_max_length": sizes.CONTEXT,
        "model_type": "openvla",
        "n_action_bins": ACTION_BINS,
        "pad_to_multiple_of": 64,
        "pad_token_id": PAD_ID,
        "text_config": {
            "model_type": "llama",
            "bos_token_id": BOS_ID,
            "eos_token_id": EOS_ID,
            "pad_token_id": PAD_ID,
            "hidden_size": sizes.WIDTH,
            "intermediate_size": sizes.MLP_WIDTH,
            "max_position_embeddings": sizes.CONTEXT,
            "num_attention_heads": sizes.HEADS,
            "num_hidden_layers": sizes.LAYERS,
            "num_key_value_heads": sizes.HEADS,
            "rms_norm_eps": sizes.RMS_EPS,
            "rope_theta": sizes.ROPE_THETA,
            "tie_word_embeddings": False,
            "torch_dtype": "bfloat16",
            "vocab_size": sizes.VOCABULARY,
        },
        "torch_dtype": "bfloat16",
        "towers": [{"heads": tower.heads, "blocks_used": tower.blocks} for tower in VISION.towers],
        "use_fused_vision_backbone": True,
        "vision_backbone_id": DEMO_TOWERS,
    }


def _preprocessor_config() -> dict[str, Any]:
    square = [VISION.image_side, VISION.image_side]
    resize = {"antialias": True, "interpolation": _PILLOW_BICUBIC, "max_size": None, "size": square}
    return {
        "image_processor_type": "PrismaticImageProcessor",
        "image_resize_strategy": "resize-naive",
        "input_sizes": [[3, *square] for _ in VISION.towers],
        "interpolations": ["bicubic" for _ in VISION.towers],
        "means": [tower.mean for tower in VISION.towers],
        "processor_class": "PrismaticProcessor",
        "stds": [tower.std for tower in VISION.towers],
        "tvf_crop_params": [{"output_size": square} for _ in VISION.towers],
        "tvf_do_letterbox": False,
        "tvf_letterbox_fill": None,
        "tvf_normalize_params": [
            {"inplace": False, "mean": t.mean, "std": t.std} for t in VISION.towers
        ],
        "tvf_resize_params": [resize for _ in VISION.towers],
        "use_fused_vision_backbone": True,
    }
