"""The arm as a Gymnasium environment."""

from typing import Any
from weakref import WeakValueDictionary

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from tendon.client import ADDRESS, Arm, Observation

Arrays = dict[str, NDArray[Any]]

# Along each axis. A move along all three is then just within the gate's longest step.
METRES = 0.05
RADIANS = 0.25

# An arm takes one client, but checkers and wrappers make copies of an environment.
_HOLDERS: WeakValueDictionary[str, "WidowXEnv"] = WeakValueDictionary()


class WidowXEnv(gymnasium.Env[Arrays, NDArray[np.float32]]):
    """An action is a displacement and an opening, as in Bridge.

    The reward is 1 when the simulator finds the task done, which ends the episode. A stop
    truncates it. `info` has the `instruction`, what was `limited` and why the arm has `stopped`.
    Of several environments for one arm, only the last to be reset can step.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}

    def __init__(
        self,
        address: str = ADDRESS,
        api_key: str | None = None,
        rate: float | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._address, self._api_key = address, api_key
        self._rate, self.render_mode = rate, render_mode
        self._arm: Arm | None = None
        if holder := _HOLDERS.get(address):
            self._last = holder.arm.observe()
        else:
            with Arm(address, api_key) as arm:
                self._last = arm.observe()
        longest = np.array([METRES] * 3 + [RADIANS] * 3, np.float32)
        self.action_space = spaces.Box(
            np.append(-longest, np.float32(0)), np.append(longest, np.float32(1))
        )
        self.observation_space: spaces.Space[Any] = spaces.Dict(
            {
                key: spaces.Box(0, 255, value.shape, np.uint8)
                if value.dtype == np.uint8
                else spaces.Box(-2 * np.pi, 2 * np.pi, value.shape, np.float64)
                for key, value in _arrays(self._last).items()
            }
        )

    @property
    def arm(self) -> Arm:
        """The connection, for requests such as `park`."""
        if self._arm is None:
            raise ResetNeeded("this environment does not hold the arm; call reset()")
        return self._arm

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        """`seed` gives the scene of `tendon run --sim --seed`. `options` takes an instruction."""
        super().reset(seed=seed)
        if self._arm is None:
            if holder := _HOLDERS.get(self._address):
                holder.close()
            self._arm, _HOLDERS[self._address] = Arm(self._address, self._api_key), self
        scene = int(self.np_random.integers(2**32)) if seed is None else seed
        self._last = self.arm.reset(scene, (options or {}).get("instruction"))
        return _arrays(self._last), _info(self._last)

    def step(self, action: NDArray[np.float32]) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        seen = self._last = self.arm.step(action, rate=self._rate)
        is_stopped = seen.stopped is not None
        return _arrays(seen), float(seen.success), seen.success, is_stopped, _info(seen)

    def render(self) -> Any:
        return self._last.image if self.render_mode else None

    def close(self) -> None:
        if self._arm:
            self._arm.close()
            del _HOLDERS[self._address]
        self._arm = None


def _arrays(seen: Observation) -> Arrays:
    keys = ("state", "joints", "image", "wrist_image")
    return {key: value for key in keys if (value := getattr(seen, key)) is not None}


def _info(seen: Observation) -> dict[str, Any]:
    return {"instruction": seen.instruction, "limited": seen.limited, "stopped": seen.stopped}
