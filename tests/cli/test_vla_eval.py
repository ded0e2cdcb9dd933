"""The `vla-eval` harness's own client asks `tendon serve`."""

import anyio
import numpy as np
import pytest
from conftest import ROOT
from PIL import Image
from vla_eval.connection import Connection


def test_the_client_gets_model_asks_action(tendon, peers, tmp_path):
    words, picture = "pick up the red block", tmp_path / "frame.png"
    Image.open(ROOT / "tests/data/tabletop.jpg").save(picture)
    served = peers.serve()

    async def play():
        async with Connection(served.websocket) as connection:
            await connection.start_episode({"task": {"name": words}})
            with pytest.raises(RuntimeError, match="images"):
                await connection.act({"task_description": words})
            images = {"primary": np.array(Image.open(picture))}
            action = await connection.act({"images": images, "task_description": words})
            await connection.end_episode({"success": False})
            return action["actions"]

    wanted = tendon("model", "ask", "--image", picture, words)["actions"][0]
    np.testing.assert_array_equal(anyio.run(play), wanted)
