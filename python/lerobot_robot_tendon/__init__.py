"""LeRobot's `--robot.type=tendon`: a WidowX 250 S behind `tendon arm serve`."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from lerobot.robots import Robot, RobotConfig
from numpy.typing import NDArray
from tendon.client import ADDRESS, Arm, ArmStopped, Observation

JOINTS = ["waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate", "gripper"]
ACTIONS = {
    # LeRobot's keyboard and gamepad: each axis from -1 to 1, and 0 to close, 1 to stay, 2 to open.
    "direction": ["delta_x", "delta_y", "delta_z", "gripper"],
    "displacement": ["x", "y", "z", "roll", "pitch", "yaw", "gripper"],
    "joints": [f"{joint}.pos" for joint in JOINTS],
}


@RobotConfig.register_subclass("tendon")
@dataclass
class TendonRobotConfig(RobotConfig):
    address: str = ADDRESS
    # What an action holds: direction, displacement or joints.
    control: str = "direction"
    # Steps a second. Give the dataset's fps.
    fps: float = 30
    # Metres a second, for a direction of 1.
    speed: float = 0.08

    def __post_init__(self) -> None:
        if self.control not in ACTIONS:
            raise ValueError(f"control is {self.control!r}; give one of {', '.join(ACTIONS)}")


class TendonRobot(Robot):
    config_class = TendonRobotConfig
    name = "tendon"

    def __init__(self, config: TendonRobotConfig) -> None:
        self._arm: Arm | None = None
        super().__init__(config)
        self.config = config
        self._opening = 1.0
        self._has_stepped = False
        self._limited: list[str] = []

    @cached_property
    def cameras(self) -> dict[str, tuple[int, ...]]:
        """Each picture's shape, which LeRobot asks for before it connects."""
        if self._arm:
            seen = self._arm.observe()
        else:
            with Arm(self.config.address) as arm:
                seen = arm.observe()
        return {name: picture.shape for name, picture in _pictures(seen).items()}

    @property
    def observation_features(self) -> dict[str, Any]:
        return {**dict.fromkeys(ACTIONS["joints"], float), **self.cameras}

    @property
    def action_features(self) -> dict[str, type]:
        return dict.fromkeys(ACTIONS[self.config.control], float)

    @property
    def is_connected(self) -> bool:
        return self._arm is not None

    def connect(self, calibrate: bool = True) -> None:
        """Goes to the start pose, so that a replay begins where its recording did."""
        self._arm = Arm(self.config.address)
        self._check(self._arm.reset())
        self._opening, self._has_stepped = 1.0, False

    @property
    def is_calibrated(self) -> bool:
        return True

    def calibrate(self) -> None:
        """Calibration is in the server's rig file."""

    def configure(self) -> None:
        """The server sets the servos up."""

    def get_observation(self) -> dict[str, Any]:
        seen = self._check(self._connection().observe())
        positions = [*seen.joints.tolist(), float(seen.state[6])]
        return {**dict(zip(ACTIONS["joints"], positions, strict=True)), **_pictures(seen)}

    def send_action(self, action: dict[str, Any]) -> dict[str, Any]:
        arm, control, rate = self._connection(), self.config.control, self.config.fps
        if missing := [name for name in ACTIONS[control] if name not in action]:
            raise ValueError(f"the action has no {missing}; set --robot.control to what it holds")
        values = [float(action[name]) for name in ACTIONS[control]]
        if control == "direction":
            self._opening = {0: 0.0, 2: 1.0}.get(round(values[3]), self._opening)
            move = np.clip(values[:3], -1, 1) * self.config.speed / rate
            self._check(arm.step([*move, 0, 0, 0, self._opening], rate=rate))
        else:
            # A learnt policy's openings stray a little past the ends.
            values[6] = float(np.clip(values[6], 0, 1))
            if control == "displacement":
                self._check(arm.step(values, rate=rate))
            elif self._has_stepped:
                self._check(arm.step(joints=values, rate=rate))
            else:
                # A leader arm may stand anywhere at first.
                self._check(arm.go_to(joints=values))
        self._has_stepped = True
        return action

    def disconnect(self) -> None:
        self._connection().close()
        self._arm = None

    def _connection(self) -> Arm:
        if self._arm is None:
            raise ConnectionError("the arm is not connected; call connect() first")
        return self._arm

    def _check(self, seen: Observation) -> Observation:
        """LeRobot has no place for a stop or a limit, and would record on as if all were well."""
        if seen.stopped:
            raise ArmStopped(f"the arm has stopped: {seen.stopped}")
        if seen.limited and seen.limited != self._limited:
            self._limited = seen.limited
            logging.warning("Limited: %s", "; ".join(seen.limited))
        return seen


def _pictures(seen: Observation) -> dict[str, NDArray[np.uint8]]:
    views = {"front": seen.image, "wrist": seen.wrist_image}
    return {name: picture for name, picture in views.items() if picture is not None}
