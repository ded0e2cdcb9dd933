"""Drives the arm that `tendon arm serve` offers. Importing it registers `Tendon/WidowX-v0`."""

import gymnasium

from tendon.client import Arm, ArmError, ArmStopped, Observation
from tendon.env import WidowXEnv

__all__ = ["Arm", "ArmError", "ArmStopped", "Observation", "WidowXEnv"]

gymnasium.register("Tendon/WidowX-v0", entry_point="tendon.env:WidowXEnv")
