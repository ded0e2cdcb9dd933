"""Writes a trained model in the hub layout of Emma-X, for `tendon model convert`."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
from tokenizers import Tokenizer

from . import actions, sizes
from .files import write_atomically
from .learner import Learner
from .sizes import IMAGE_SIDE, TOWERS
from .vocabulary import BOS_ID, EOS_ID, PAD_ID

LANGUAGE_PREFIX = "language_model."
_PILLOW_BICUBIC = 3


def export(model: Learner, tokenizer: Tokenizer, folder: Path) -> None:
    language = {LANGUAGE_PREFIX + name: w for name, w in model.language.hub_tensors().items()}
    tensors = {
        name: weight.detach().cpu().bfloat16().contiguous()
        for name, weight in (model.vision.state_dict() | language).items()
    }
    write_atomically(
        folder / "model.safetensors", safetensors.torch.save(tensors, {"format": "pt"})
    )
    write_atomically(folder / "tokenizer.json", tokenizer.to_str().encode() + b"\n")
    for name, fields in (("config", _config()), ("preprocessor_config", _preprocessor_config())):
        write_atomically(folder / f"{name}.json", json.dumps(fields, indent=2).encode() + b"\n")


def _config() -> dict[str, Any]:
    statistics = {"q01": actions.Q01, "q99": actions.Q99, "mask": actions.MASK}
    return {
        "arch_specifier": "no-align+fused-gelu-mlp",
        "architectures": ["OpenVLAForActionPrediction"],
        "image_resize_strategy": "resize-naive",
        "image_sizes": [IMAGE_SIDE] * len(TOWERS),
        "llm_backbone_id": "tendon-demo-llama",
        "llm_max_length": sizes.CONTEXT,
        "model_type": "openvla",
        "n_action_bins": actions.BINS,
        "norm_stats": {"bridge_orig": {"action": statistics}},
        "pad_to_multiple_of": 64,
        "pad_token_id": PAD_ID,
        "prompt_format": "emma-x",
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
        "towers": [{"heads": tower.heads, "blocks_used": tower.blocks} for tower in TOWERS],
        "use_fused_vision_backbone": True,
        "vision_backbone_id": "tendon-demo-towers",
    }


def _preprocessor_config() -> dict[str, Any]:
    square = [IMAGE_SIDE, IMAGE_SIDE]
    resize = {"antialias": True, "interpolation": _PILLOW_BICUBIC, "max_size": None, "size": square}
    return {
        "image_processor_type": "PrismaticImageProcessor",
        "image_resize_strategy": "resize-naive",
        "input_sizes": [[3, *square] for _ in TOWERS],
        "interpolations": ["bicubic" for _ in TOWERS],
        "means": [tower.mean for tower in TOWERS],
        "processor_class": "PrismaticProcessor",
        "stds": [tower.std for tower in TOWERS],
        "tvf_crop_params": [{"output_size": square} for _ in TOWERS],
        "tvf_do_letterbox": False,
        "tvf_letterbox_fill": None,
        "tvf_normalize_params": [{"inplace": False, "mean": t.mean, "std": t.std} for t in TOWERS],
        "tvf_resize_params": [resize for _ in TOWERS],
        "use_fused_vision_backbone": True,
    }
