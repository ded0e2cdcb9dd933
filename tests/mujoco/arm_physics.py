"""A WidowX 250 S in MuJoCo, driven by nine DC motors through gearboxes with friction and play.

The links are MuJoCo Menagerie's `trossen_wx250s`; its ideal actuators are replaced. Each servo is a
rotor of its own, tied to its link by a tendon that is slack within the backlash. The encoder is on
the link's side, as in the X series. Links do not bend, and nothing heats up.

Sources, named in `Settings`:
  manual   ROBOTIS e-Manual, XM430-W350 and XL430-W250.
  graph    Its XM430-W350 performance graph, as read in forum.robotis.com/t/5827:
           0.84 N·m at 0.60 A, 1.925 at 1.20, 2.45 at 1.50.
  BAM      github.com/Rhoban/bam, bam/params: friction models M1 and M5 fitted to real Dynamixels.
           It has no XM430, so the MX-64 (6 N·m) and MX-106 stand in.
  ALOHA 2  Menagerie's aloha/aloha.xml: a fit to a ViperX, which has larger servos of this series.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import servo_bus as bus

LEVELS = ("easy", "nominal", "hard")


def _doubt(easy: float, nominal: float, hard: float, source: str) -> Any:
    return field(metadata={"levels": (easy, nominal, hard), "source": source})


@dataclass(frozen=True)
class Settings:
    """What nobody has measured on this arm. Torques are for one XM430, at its output."""

    # fmt: off
    p_divisor: float = _doubt(64, 128, 160,
        "PWM = P gain / this x ticks of error. Manual: 128. ALOHA 2's stiffnesses are 1.6 to 2.7 "
        "times that formula's, but its lags are up to 1.26 times longer. BAM saw 256 on an XL330")
    torque_constant: float = _doubt(1.78, 2.35, 2.35,
        "N·m/A before gear losses. 1.78 is the manual's stall torque over stall current; 2.35 is "
        "the back-EMF constant that its free speed implies")
    friction_base: float = _doubt(0.09, 0.1, 0.22,
        "N·m. BAM MX-64 M1; the graph's intercept less the viscous part; ALOHA 2's elbow, scaled "
        "by stall torque")
    friction_viscous: float = _doubt(0.012, 0.03, 0.05,
        "N·m·s/rad. BAM MX-64 M1; between; BAM MX-106 M5")
    friction_motor: float = _doubt(0.0, 0.24, 0.385,
        "Share of the motor's torque. None; the graph's slope of 1.79 N·m/A over 2.35; BAM MX-64 "
        "M5")
    stiction_base: float = _doubt(0.0, 0.022, 0.022, "N·m more at rest. None; BAM MX-64 M5")
    stiction_motor: float = _doubt(0.0, 0.03, 0.03,
        "Share of the motor's torque, at rest. None; BAM MX-64 M5")
    stiction_load: float = _doubt(0.0, 0.166, 0.166,
        "Share of the load, at rest. None; BAM MX-64 M5")
    rotor_inertia: float = _doubt(0.012, 0.019, 0.026, "kg·m². BAM MX-64; between; BAM MX-106")
    backlash_deg: float = _doubt(0.25, 0.25, 0.5,
        "Each gearbox's play. ROBOTIS's 15 arcmin; twice that when worn, a guess")
    twin_offset: float = _doubt(0, 3, 4,
        "Ticks that a shadow reads beyond its twin at rest. One backlash is 3")
    encoder_error_deg: float = _doubt(0.0, 0.1, 0.2,
        "Once-a-turn error of an off-centre magnet. A guess")
    current_noise: float = _doubt(1, 3, 8, "Standard deviation, in units of 2.69 mA. A guess")
    load_is_pwm: float = _doubt(0, 0, 1,
        "1 if the XL430's Present Load includes the PWM that back-EMF takes. The manual says only "
        "'inferred'")
    mass_scale: float = _doubt(1.0, 1.0, 1.1,
        "Of Menagerie's masses, which leave out cables. A guess")
    volts: float = _doubt(12.0, 12.0, 11.5, "At the servos. The drop along the chain is a guess")
    goal_delay_ms: float = _doubt(2, 4, 6,
        "From a reading to the goal that it leads to: wire time at 1 Mbit/s, and USB")
    # fmt: on

    @classmethod
    def at(cls, level: str, **changes: float) -> Settings:
        index = LEVELS.index(level)
        return cls(**{f.name: f.metadata["levels"][index] for f in fields(cls)} | changes)


@dataclass(frozen=True)
class Scene:
    """What is around the arm, in metres and kilograms."""

    table_z: float = 0.0
    table_friction: float = 0.4
    payload: float = 0.0
    post: tuple[float, float] | None = None
    block: tuple[float, float] | None = None
    block_mass: float = 0.03
    grip_friction: float = 0.8


STEP = 0.001
STEPS_PER_CYCLE = 10
TICK = 2 * math.pi / 4096
JOINTS = ("waist", "shoulder", "elbow", "forearm_roll", "wrist_angle", "wrist_rotate")
# The joint that each servo turns. The gripper's rotor is its own horn.
DRIVEN = ("waist", "shoulder", "shoulder", "elbow", "elbow", *JOINTS[3:], "rotor8")
SHADOWS = (2, 4)
SLEEP = (0.0, -1.80, 1.54, 0.0, 0.8, 0.0)
TOOL = (0.093575, 0.0, 0.0)  # The URDF's ee_gripper_link. The fingers reach 15.6 mm farther.
CRANK, ROD = 0.014, 0.024  # wx250s.yaml
POST_RADIUS, BLOCK_SIZE = 0.015, 0.03
THINGS = ("self", "cradle", "table", "post", "block")

IS_XL430 = np.arange(9) >= 7
OHMS = np.where(IS_XL430, 12 / 1.4, 12 / 2.3)  # From the stall currents.
BACK_EMF = 2.35 * np.where(IS_XL430, 46 / 61, 1.0)  # V·s/rad, in the ratio of the free speeds.
SIZE = np.where(IS_XL430, 1.5 / 4.1, 1.0)  # Friction and inertia scale with the stall torque.
STRIBECK_SPEED, STRIBECK_POWER = 0.746, 1.29  # BAM MX-64 M5
# Present Velocity's unit, 0.229 rpm, is one tick in 64 ms, which suggests how it is measured.
VELOCITY_STEPS = 64
RIGID = {"solref": (0.004, 1.0), "solimp": (0.95, 0.99, 0.001, 0.5, 2.0)}

TRACE = np.dtype([
    ("lockstep", "?"), ("joints", "f8", 6), ("tool", "f8", 3), ("rotation", "f8", (3, 3)),
    ("finger", "f8"), ("block", "f8", 3), ("ticks", "i4", 9), ("effort", "i4", 9),
    ("capped", "?", 9), ("peak_force", "f8", len(THINGS)), ("mean_force", "f8", len(THINGS)),
])  # fmt: skip


def build_model(folder: Path, settings: Settings, scene: Scene) -> mujoco.MjModel:
    """Menagerie's arm with our servos, on a table."""
    spec = mujoco.MjSpec.from_file(str(folder / "wx250s.xml"))
    spec.option.timestep = STEP
    for element in (*spec.keys, *spec.actuators):
        spec.delete(element)
    for body in spec.bodies[1:]:
        body.mass *= settings.mass_scale
        body.inertia *= settings.mass_scale
    for joint in spec.joints:
        joint.armature = joint.frictionloss = 0.0
    for geom in spec.geoms:
        geom.solref, geom.solimp = RIGID["solref"], RIGID["solimp"]
        geom.friction[0] = 0.0  # The other surface's counts.
    _add_servos(spec, settings)
    _add_scene(spec, scene)
    return spec.compile()


def _add_servos(spec: mujoco.MjSpec, settings: Settings) -> None:
    play = math.radians(settings.backlash_deg) / 2
    for index, driven in enumerate(DRIVEN):
        name = f"rotor{index}"
        rotor = spec.worldbody.add_body(mass=1e-6, inertia=[1e-9] * 3, explicitinertial=True)
        rotor.add_joint(
            name=name,
            armature=settings.rotor_inertia * SIZE[index],
            damping=settings.friction_viscous * SIZE[index],
            # MuJoCo's friction creeps unless it is made this hard.
            solref_friction=(2 * STEP, 1.0),
            solimp_friction=(0.9999, 0.9999, 0.001, 0.5, 2.0),
        )
        if driven != name:
            gears = spec.add_tendon(
                limited=True,
                range=(-play, play),
                solref_limit=RIGID["solref"],
                solimp_limit=RIGID["solimp"],
            )
            gears.wrap_joint(name, 1.0)
            gears.wrap_joint(driven, -1.0)
    # The crank. `Arm` keeps its coefficients tangent to the true curve.
    spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1="left_finger", name2="rotor8")
    for equality in spec.equalities:
        equality.solref, equality.solimp = (2 * STEP, 1.0), (0.9999, 0.9999, 0.001, 0.5, 2.0)
    for name in ("left_finger", "right_finger"):
        # Real fingers close past the URDF's limit. The armature stiffens their contacts.
        spec.joint(name).limited, spec.joint(name).armature = mujoco.mjtLimited.mjLIMITED_FALSE, 0.2


def _add_scene(spec: mujoco.MjSpec, scene: Scene) -> None:
    world, hand, shape = spec.worldbody, spec.body("wx250s/gripper_link"), mujoco.mjtGeom
    fixed = {"friction": (scene.table_friction, 0.005, 0.0001), **RIGID}
    hand.add_site(name="tool", pos=TOOL)
    world.add_geom(
        name="table", type=shape.mjGEOM_PLANE, size=(1, 1, 1), pos=(0, 0, scene.table_z), **fixed
    )
    # Under the folded upper arm, about a degree below the sleep pose.
    world.add_geom(
        name="cradle",
        type=shape.mjGEOM_BOX,
        size=(0.02, 0.06, 0.019),
        pos=(-0.24, 0, 0.019),
        **fixed,
    )
    if scene.payload:
        hand.add_body(
            pos=TOOL, mass=scene.payload, inertia=[scene.payload * 4e-4] * 3, explicitinertial=True
        )
    if scene.post:
        world.add_geom(
            name="post",
            type=shape.mjGEOM_CYLINDER,
            size=(POST_RADIUS, 0.25, 0),
            pos=(*scene.post, 0.25),
            **fixed,
        )
    if scene.block:
        block = world.add_body(name="block", pos=(*scene.block, scene.table_z + BLOCK_SIZE / 2))
        block.add_freejoint()
        block.add_geom(
            name="block",
            type=shape.mjGEOM_BOX,
            size=[BLOCK_SIZE / 2] * 3,
            mass=scene.block_mass,
            condim=4,
            friction=(scene.grip_friction, 0.005, 0.0001),
            **RIGID,
        )


class Arm:
    """Runs the servos' position loops and the physics at 1 kHz, and fills in their sensors."""

    def __init__(
        self, folder: Path, settings: Settings, scene: Scene, servos: list[bus.Servo], seed: int
    ) -> None:
        self.settings, self.servos = settings, servos
        self.model = model = build_model(folder, settings, scene)
        self.data = data = mujoco.MjData(model)
        self._random = np.random.default_rng(seed)
        # Every hinge comes before the block's free joint, so positions and speeds share indices.
        self._outputs = np.array([model.joint(name).qposadr[0] for name in DRIVEN])
        first = model.joint("rotor0").qposadr[0]
        self._rotors = slice(first, first + 9)
        self._crank = model.eq_data[-1]
        self._thing_of = np.array(
            [
                THINGS.index(name) if (name := model.geom(index).name) in THINGS else 0
                for index in range(model.ngeom)
            ]
        )
        self._is_arm = self._thing_of == 0

        data.qpos[:6] = SLEEP
        data.qpos[self._rotors] = data.qpos[self._outputs]
        data.joint("left_finger").qpos = finger = self._follow_crank()
        data.joint("right_finger").qpos = -finger
        mujoco.mj_forward(model, data)

        # Interbotix's driver matches each shadow to its twin in the sleep pose.
        self._phase, self._zero = self._random.uniform(0, 2 * math.pi, 9), np.full(9, 2048.0)
        unmatched = self._encoders()
        for shadow in SHADOWS:
            self._zero[shadow] += unmatched[shadow - 1] - unmatched[shadow] + settings.twin_offset
        self._history = deque([self._encoders()] * (VELOCITY_STEPS + 1), maxlen=VELOCITY_STEPS + 1)
        self._torque, self._effort, self._pwm = np.zeros(9), np.zeros(9), np.zeros(9)
        self._take_goals()
        for servo in servos:
            servo.set(bus.VOLTAGE, round(settings.volts * 10))
        for _ in range(200):
            self.cycle()  # Comes to rest on the cradle.

    def cycle(self) -> np.ndarray:
        """Advances 10 ms, and returns the truth as one row of `TRACE`."""
        forces = np.zeros((STEPS_PER_CYCLE, len(THINGS)))
        for step in range(STEPS_PER_CYCLE):
            if step == round(self.settings.goal_delay_ms):
                self._take_goals()
            self._drive_motors()
            self._set_friction()
            self._follow_crank()
            mujoco.mj_step(self.model, self.data)
            if self.data.ncon:
                forces[step] = self._contact_forces()
        return self._publish(forces)

    def _encoders(self) -> np.ndarray:
        angles = self.data.qpos[self._outputs]
        error = math.radians(self.settings.encoder_error_deg) * np.sin(angles + self._phase)
        return np.rint((angles + error) / TICK + self._zero)

    def _take_goals(self) -> None:
        registers = (
            bus.TORQUE_ENABLE,
            bus.OPERATING_MODE,
            bus.GOAL_POSITION,
            bus.GOAL_PWM,
            bus.P_GAIN,
            bus.D_GAIN,
        )
        values = np.array(
            [[servo.get(register) for servo in self.servos] for register in registers], float
        )
        self._powered, mode, self._goal, goal_pwm, p_gain, d_gain = values
        closed_loop = mode == bus.POSITION_MODE
        self._p, self._d = closed_loop * p_gain / self.settings.p_divisor, closed_loop * d_gain / 16
        self._open_loop, self._cap = ~closed_loop * goal_pwm, np.abs(goal_pwm)

    def _drive_motors(self) -> None:
        """The manual's position loop, then Ohm's law. Torque off leaves the winding open."""
        ticks = self._encoders()
        wanted = (
            self._open_loop + self._p * (self._goal - ticks) - self._d * (ticks - self._history[-1])
        )
        self._history.append(ticks)
        self._pwm = self._powered * np.minimum(np.maximum(wanted, -self._cap), self._cap)
        volts = self._pwm * (self.settings.volts / bus.FULL_PWM)
        amperes = self._powered * (volts - BACK_EMF * self.data.qvel[self._rotors]) / OHMS
        self._torque = amperes * BACK_EMF * (self.settings.torque_constant / BACK_EMF[0])
        self.data.qfrc_applied[self._rotors] = self._torque
        effort = amperes / 0.00269
        effort[7:] = (volts[7:] if self.settings.load_is_pwm else amperes[7:] * OHMS[7:]) * (
            1000 / 12
        )
        self._effort += 0.25 * (effort - self._effort)  # A 4 ms filter, which is a guess.

    def _set_friction(self) -> None:
        """BAM's model M5: friction grows with the torque through the gears, the more at rest."""
        s, data = self.settings, self.data
        # A rotor's constraints are its friction and its load. Friction's rows follow equalities'.
        friction = data.efc_force[data.ne : data.ne + 9] if data.nf else 0.0
        load = data.qfrc_constraint[self._rotors] - friction
        at_rest = np.exp(-(np.abs(data.qvel[self._rotors] / STRIBECK_SPEED) ** STRIBECK_POWER))
        stiction = s.stiction_base * SIZE + np.abs(
            s.stiction_load * load - s.stiction_motor * self._torque
        )
        sliding = s.friction_base * SIZE + s.friction_motor * np.abs(self._torque)
        self.model.dof_frictionloss[self._rotors] = sliding + at_rest * stiction

    def _follow_crank(self) -> float:
        """Ties the fingers to the horn, and returns a finger's distance from the centre."""
        angle = float(self.data.qpos[self._rotors.stop - 1])
        along, across = CRANK * math.sin(angle), CRANK * math.cos(angle)
        rod = math.sqrt(ROD**2 - across**2)
        slope = across * (1 + along / rod)
        self._crank[:2] = along + rod - slope * angle, slope
        return along + rod

    def _contact_forces(self) -> np.ndarray:
        """The sum of the normal forces between the arm and each of `THINGS`."""
        geoms, rows = self.data.contact.geom, self.data.contact.efc_address
        counts = self._is_arm[geoms].any(axis=1) & (rows >= 0)
        things = self._thing_of[geoms[counts]].max(axis=1)
        return np.bincount(things, self.data.efc_force[rows[counts]], len(THINGS))

    def _publish(self, forces: np.ndarray) -> np.ndarray:
        ticks, data = self._history[-1], self.data
        effort = np.rint(
            self._effort + self._powered * self._random.normal(0, self.settings.current_noise, 9)
        )
        motion = np.array([self._pwm, effort, ticks - self._history[0], ticks]).astype(int)
        for servo, values in zip(self.servos, motion.T.tolist(), strict=True):
            servo.set(bus.MOTION, *values)
        tool = data.site("tool")
        block = (
            data.qpos[self._rotors.stop :][:3] if self.model.nq > self._rotors.stop else np.zeros(3)
        )
        capped = (np.abs(self._pwm) >= self._cap) & (self._p > 0)
        row = (
            False,
            data.qpos[:6],
            tool.xpos,
            tool.xmat.reshape(3, 3),
            data.qpos[6],
            block,
            ticks,
            effort,
            capped,
        )
        return np.array((*row, forces.max(axis=0), forces.mean(axis=0)), TRACE)
