"""The client of `tendon arm serve`."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import msgpack
import numpy as np
from numpy.typing import ArrayLike, NDArray
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus
from websockets.sync.client import connect

ADDRESS = "127.0.0.1:8100"
PROTOCOL = 1


class ArmError(Exception):
    """The server refused a request, or cannot be reached."""


class ArmStopped(ArmError):
    """The arm is latched or parked, and does not move until it is reset."""


@dataclass(frozen=True)
class Observation:
    """The arm after a request. Lengths are in metres and angles in radians."""

    time: float
    """Seconds on the arm's clock."""
    state: NDArray[np.float64]
    """x, y, z, roll, pitch, yaw and the gripper's opening, from 0 (closed) to 1 (open)."""
    joints: NDArray[np.float64]
    """Waist, shoulder, elbow, forearm roll, wrist angle and wrist rotation."""
    image: NDArray[np.uint8] | None
    """Rows, columns and RGB, if the arm has a camera."""
    wrist_image: NDArray[np.uint8] | None
    limited: list[str]
    """What has held the arm back since the last observation."""
    stopped: str | None
    """The cause of a latched stop."""
    instruction: str
    success: bool
    """Whether the simulator finds the task done. Always false on a real arm."""
    simulated: bool


class Arm:
    """The one connection that an arm accepts. The arm holds still once it is closed."""

    def __init__(self, address: str = ADDRESS, api_key: str | None = None) -> None:
        url = address if "://" in address else f"ws://{address}"
        api_key = api_key or os.environ.get("TENDON_API_KEY")
        headers = {"Authorization": f"Api-Key {api_key}"} if api_key else {}
        self._stack = ExitStack()
        try:
            opening = connect(
                url,
                additional_headers=headers,
                compression=None,
                max_size=None,
                proxy=None,
                # The server reads no ping while it is moving the arm.
                ping_interval=None,
            )
            self._socket = self._stack.enter_context(opening)
        except InvalidStatus as refusal:
            raise ArmError(f"{url} refused: {refusal.response.body.decode()}") from None
        except (OSError, InvalidHandshake) as error:
            raise ArmError(f"no arm at {url} ({error}); start `tendon arm serve`") from None
        if msgpack.unpackb(self._socket.recv()) != {"server": "tendon-arm", "protocol": PROTOCOL}:
            self.close()
            raise ArmError(f"{url} is not `tendon arm serve`, or is newer than this package")

    def observe(self) -> Observation:
        """Looks without moving. It works while the arm is latched, too."""
        return self._ask("observe")

    def step(
        self,
        by: ArrayLike | None = None,
        *,
        pose: ArrayLike | None = None,
        joints: ArrayLike | None = None,
        rate: float | None = None,
    ) -> Observation:
        """Makes one small move: a displacement, a pose or six joints, and then the opening.

        It returns once the move has ended. With `rate`, the steps that you send each second,
        it returns at once, and steps join into one smooth move.
        """
        return self._ask("step", by=_list(by), pose=_list(pose), joints=_list(joints), rate=rate)

    def go_to(
        self, pose: ArrayLike | None = None, *, joints: ArrayLike | None = None
    ) -> Observation:
        """Travels any distance, to a pose or to six joints, and then sets the opening."""
        return self._ask("go_to", pose=_list(pose), joints=_list(joints))

    def reset(self, seed: int | None = None, instruction: str | None = None) -> Observation:
        """Begins an episode at the start pose. A simulator also lays out the scene of `seed`."""
        return self._ask("reset", seed=None if seed is None else int(seed), instruction=instruction)

    def park(self) -> Observation:
        """Folds the arm into its cradle and switches its torque off."""
        return self._ask("park")

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> "Arm":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, do: str, **fields: object) -> Observation:
        request = {"do": do} | {key: value for key, value in fields.items() if value is not None}
        try:
            self._socket.send(msgpack.packb(request))
            reply = self._socket.recv()
        except ConnectionClosed:
            raise ArmError("the connection to the arm has closed") from None
        except BaseException:
            # After Ctrl-C the reply is still to come, and would be taken for the next one's.
            self.close()
            raise
        if isinstance(reply, str):
            name, _, message = reply.partition(": ")
            raise (ArmStopped if name == "stopped" else ArmError)(message)
        found = msgpack.unpackb(reply, object_hook=_array)
        found |= {key: np.array(found[key]) for key in ("state", "joints")}
        return Observation(**{key: found[key] for key in Observation.__annotations__})


def _list(values: ArrayLike | None) -> object:
    return None if values is None else np.asarray(values, dtype=float).tolist()


def _array(fields: dict[str, Any]) -> object:
    if "__ndarray__" not in fields:
        return fields
    return np.frombuffer(bytearray(fields["data"]), fields["dtype"]).reshape(fields["shape"])
