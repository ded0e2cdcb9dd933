"""Writes a checkpoint with random weights around openvla-7b's real config and tokenizer.

    python tests/reference/random_checkpoint.py FILES OUT [--small] [--real-dinov2] [--heads]

FILES is a folder with that model's JSON files. At full size OUT takes 15 GB.
"""

import argparse
import json
import math
import shutil
from collections import defaultdict
from pathlib import Path

import timm
import torch

Shapes = dict[str, tuple[int, ...]]

DINOV2 = "vision_backbone.featurizer."
INDEX = "model.safetensors.index.json"
# Like the real ones, the second tower's sizes fit no quantization block.
SMALL_TOWERS = (
    {"embed_dim": 256, "num_heads": 4, "depth": 3},
    {"embed_dim": 288, "num_heads": 4, "depth": 3, "mlp_ratio": 2.5},
)
SMALL_LLAMA = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
}


def write_all_but_weights(files: Path, out: Path, small: bool) -> dict[str, Shapes]:
    """Returns the tensors that each shard is to hold."""
    out.mkdir(parents=True, exist_ok=True)
    for name in ("preprocessor_config.json", "tokenizer.json"):
        shutil.copyfile(files / name, out / name)
    config = json.loads((files / "config.json").read_text())
    if small:
        config["text_config"] |= SMALL_LLAMA
        config["towers"] = [{"heads": tower["num_heads"]} for tower in SMALL_TOWERS]
    (out / "config.json").write_text(json.dumps(config))

    ids = config["timm_model_ids"]
    shapes = _vision_shapes(ids, small) | _language_shapes(config["text_config"])
    shapes |= _projector_shapes(shapes)
    index = json.loads((files / INDEX).read_text())
    if not small:
        assert shapes.keys() == index["weight_map"].keys()
        assert 2 * sum(map(math.prod, shapes.values())) == index["metadata"]["total_size"]
    index["weight_map"] = {name: index["weight_map"][name] for name in shapes}
    (out / INDEX).write_text(json.dumps(index))

    shards: dict[str, Shapes] = defaultdict(dict)
    for name, shard in index["weight_map"].items():
        shards[shard][name] = shapes[name]
    return shards


def write(files: Path, out: Path, *, small: bool, real_dinov2: bool = False) -> None:
    shards, real = write_all_but_weights(files, out, small), {}
    if real_dinov2:
        name = json.loads((out / "config.json").read_text())["timm_model_ids"][0]
        real = _hub_names(DINOV2, timm.create_model(name, pretrained=True, img_size=224))
    largest = max(math.prod(shape) for shapes in shards.values() for shape in shapes.values())
    torch.manual_seed(0)
    # Slices of one pool, because drawing 7.5 billion numbers takes minutes.
    pool = torch.randn(largest + 2**24)
    for shard, its_shapes in shards.items():
        _write_shard(out / shard, its_shapes, real, pool)


def add_heads(out: Path) -> None:
    """Both action heads, with random weights too. It needs the trainer on the PYTHONPATH."""
    from tendon_train import heads

    config = json.loads((out / "config.json").read_text())
    width = config["text_config"].get("hidden_size", 4096)
    statistics = config["norm_stats"]["bridge_orig"]["action"]
    gap = {"gap": 0.5 * torch.randn(heads.GAP_TOKENS, width)}
    heads.add_to(out, "flow", heads.FlowHead(width).state_dict() | gap, statistics)
    heads.add_to(out, "query", heads.QueryHead(256, width).state_dict(), statistics)


def _hub_names(prefix: str, tower: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {prefix + n.replace("gamma", "scale_factor"): w for n, w in tower.state_dict().items()}


def _vision_shapes(ids: list[str], small: bool) -> Shapes:
    shapes = {}
    for index, prefix in enumerate((DINOV2, "vision_backbone.fused_featurizer.")):
        sizes = SMALL_TOWERS[index] if small else {}
        with torch.device("meta"):
            tower = timm.create_model(ids[index], img_size=224, num_classes=0, **sizes)  # type: ignore[arg-type]
        shapes |= {name: tuple(w.shape) for name, w in _hub_names(prefix, tower).items()}
    return shapes


def _language_shapes(config: dict[str, int]) -> Shapes:
    width, hidden = config.get("hidden_size", 4096), config.get("intermediate_size", 11008)
    table = (config["vocab_size"], width)
    shapes: Shapes = {"model.embed_tokens": table, "model.norm": (width,), "lm_head": table}
    layer: Shapes = {f"self_attn.{part}_proj": (width, width) for part in "qkvo"} | {
        "input_layernorm": (width,),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (hidden, width),
        "mlp.up_proj": (hidden, width),
        "mlp.down_proj": (width, hidden),
    }
    for index in range(config.get("num_hidden_layers", 32)):
        shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
    return {f"language_model.{name}.weight": shape for name, shape in shapes.items()}


def _projector_shapes(others: Shapes) -> Shapes:
    features = sum(shape[-1] for name, shape in others.items() if name.endswith("pos_embed"))
    (width,) = others["language_model.model.norm.weight"]
    sizes = (features, 4 * features, width, width)
    shapes: Shapes = {}
    for layer in (1, 2, 3):
        shapes[f"projector.fc{layer}.weight"] = (sizes[layer], sizes[layer - 1])
        shapes[f"projector.fc{layer}.bias"] = (sizes[layer],)
    return shapes


def _random(name: str, shape: tuple[int, ...], pool: torch.Tensor) -> torch.Tensor:
    """Scaled so that activations stay near one, and so that no tensor can be left out unnoticed."""
    count = math.prod(shape)
    start = int(torch.randint(len(pool) - count, ()))
    noise = pool[start : start + count]
    if name.endswith(("embed_tokens.weight", "pos_embed", "_token")):
        return noise * 0.5
    if len(shape) > 1:
        return noise * (count / shape[0]) ** -0.5
    return noise * 0.1 + (0.0 if name.endswith("bias") else 1.0)


def _write_shard(
    path: Path, shapes: Shapes, real: dict[str, torch.Tensor], pool: torch.Tensor
) -> None:
    """Writes safetensors a tensor at a time, which its library cannot."""
    header, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 2 * math.prod(shape)
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name, shape in shapes.items():
            values = real[name] if name in real else _random(name, shape, pool)
            file.write(values.bfloat16().contiguous().view(torch.int16).numpy().data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--real-dinov2", action="store_true", help="downloads 1.2 GB")
    parser.add_argument("--heads", action="store_true")
    arguments = parser.parse_args()
    write(arguments.files, arguments.out, small=arguments.small, real_dinov2=arguments.real_dinov2)
    if arguments.heads:
        add_heads(arguments.out)
