"""The action heads on ggml, against the trainer's own modules on transformers' hidden states."""

import json

import numpy as np
import pytest
import torch
from model_fixtures import DEMO_CHECKPOINT, ROOT, tendon
from model_reference import Reference
from safetensors.torch import load_file
from tendon_train.heads import PLAN_ROWS, FlowHead, QueryHead

INSTRUCTION, GRIPPER = "put the red block in the white bowl", (122, 50)
IMAGE = ROOT / "tests/data/tabletop.jpg"


@pytest.mark.parametrize("name", ["flow", "query"])
@torch.no_grad()
def test_a_head_gives_pytorchs_chunk_at_f32(name, tmp_path):
    tendon(
        "model", "convert", DEMO_CHECKPOINT, "--out", model := tmp_path / "m.gguf", "--quant=F32"
    )
    ask = ["model", "ask", "--model", model, "--image", IMAGE, "--gripper", "122,50", INSTRUCTION]
    ours = tendon(*ask, "--head", name)

    demo = Reference(DEMO_CHECKPOINT)
    picture = demo.see(demo.pixels(IMAGE))["projector"]
    embed = demo.language.get_input_embeddings()
    prompt = embed(torch.tensor(demo.prompt("emma-x", INSTRUCTION, GRIPPER)))

    def states_after(rows):
        sequence = torch.cat([prompt[:1], picture, prompt[1:], rows])[None]
        return demo.language.model(inputs_embeds=sequence).last_hidden_state

    weights = load_file(DEMO_CHECKPOINT / f"{name}_head.safetensors")
    if name == "flow":
        head, gap = FlowHead(picture.shape[1]), weights.pop("gap").float()
        inputs = [states_after(gap)[:, -len(gap) :]]
    else:
        head, answer = QueryHead(*picture.shape), torch.tensor(ours["tokens"])
        states = states_after(embed(answer[:-1]))[:, -len(answer) :]
        plan = torch.nn.functional.adaptive_avg_pool1d(states.mT, PLAN_ROWS).mT
        inputs = [picture[None], plan, torch.tensor([GRIPPER]).float(), torch.zeros(1)]
    head.load_state_dict(weights)
    theirs = head(*inputs)[0].clamp(-1, 1).numpy()

    card = json.loads((DEMO_CHECKPOINT / "config.json").read_text())["action_heads"][name]
    low, high = (np.array(card["statistics"][key]) for key in ("q01", "q99"))
    actions = np.array(ours["actions"])
    units = 2 * (actions - low) / (high - low) - 1
    np.testing.assert_allclose(units[:, :6], theirs[:, :6], atol=1e-3, rtol=0)
    np.testing.assert_array_equal(actions[:, 6], theirs[:, 6] > 0)
