"""A model that gives one answer to everything, for words that no trained model would say."""

import json
import shutil
import struct
from pathlib import Path

CHECKPOINT = Path(__file__).resolve().parents[2] / "models/demo-checkpoint"
MOVEMENT = (
    "move forward 5 steps; move left 5 steps; move downward 5 steps; roll upward 0 steps; "
    "pitch upward 0 steps; yaw clockwise 0 steps; open gripper;"
)
# Distinct, so that each token can name the next: a small move, with the gripper open.
ACTION_BINS = [140, 150, 60, 128, 139, 129, 255]
END, ONE = 2, b"\x80\x3f"


def make_parrot(tendon, folder, words, ecot=False):
    """The demo model with its layers silenced, so that each token depends on the last alone."""
    source = shutil.copytree(CHECKPOINT, folder / "parrot")
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    pieces = tokenizer["model"]["vocab"]
    plan = f"REASONING: {words}\nSUBTASK: {words}\nNEXT GRIPPER: [90, 140]\nMOVEMENT: {MOVEMENT}"
    pieces[words if ecot else f"{plan}\nPOLICIES:"] = speech = pieces.pop("~")
    (source / "tokenizer.json").write_text(json.dumps(tokenizer))
    chain = [speech, *(pieces["\u28ff"] + 1 - bin for bin in ACTION_BINS), END]
    places = {token: place for place, token in enumerate(chain)}
    # A token points at the place after its own, and any token outside the chain at the first.
    pointers = {token: places.get(token, -1) + 1 for token in pieces.values()}
    ones = {"embed_tokens": pointers, "lm_head": places}

    weights = bytearray((source / "model.safetensors").read_bytes())
    start = 8 + struct.unpack_from("<Q", weights)[0]
    for name, tensor in json.loads(weights[8:start]).items():
        if not name.startswith("language_model"):
            continue
        assert tensor["dtype"] == "BF16"
        begin, end = (start + offset for offset in tensor["data_offsets"])
        weights[begin:end] = (ONE if "norm" in name else bytes(2)) * ((end - begin) // 2)
        for token, column in ones.get(name.split(".")[-2], {}).items():
            at = begin + 2 * (token * tensor["shape"][1] + column)
            weights[at : at + 2] = ONE
    (source / "model.safetensors").write_bytes(weights)
    if ecot:
        config = json.loads((source / "config.json").read_text())
        (source / "config.json").write_text(json.dumps(config | {"prompt_format": "ecot"}))
    tendon("model", "convert", source, "--out", folder / "parrot.gguf", "--quant", "Q8_0")
    return folder / "parrot.gguf"
