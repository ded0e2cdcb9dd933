"""Draws the maker's model of the arm over real backgrounds. Bridge's frames show few poses of the
hand and little of the arm, whose other joints are what most resembles a hand."""

import math
from pathlib import Path
from random import Random

import mujoco
import numpy as np
from lessons import (
    HEIGHT,
    WIDTH,
    Box,
    Lesson,
    Point,
    cover,
    darken_behind,
    relight,
    texture,
    whiten_background,
)
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

# The network sees about half of a frame's pixels each way.
DRAWN_SIZE = (400, 300)
# From the last joint to the fingertips, in metres.
HAND_LENGTH = 0.11
CLUTTER = 10


def backdrop(scene: Lesson, random: Random) -> Image.Image:
    assert scene.tip
    picture = texture(scene.picture, scene.tip, (WIDTH, HEIGHT), random, largest=(WIDTH, HEIGHT))
    return whiten_background(picture, random) if random.random() < 0.6 else picture


class DrawnArm:
    def __init__(self, arm: Path) -> None:
        spec = mujoco.MjSpec.from_file(str(arm))
        spec.worldbody.add_camera(name="view")
        spec.worldbody.add_light(castshadow=False)
        shapes = [mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER]
        for index in range(CLUTTER):
            spec.worldbody.add_geom(type=shapes[index % 2], size=[0.3] * 3, pos=[1, 1, 1], group=3)
        spec.visual.map.znear = 0.002
        spec.visual.quality.offsamples = 0
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)
        self.options = mujoco.MjvOption()
        self.options.geomgroup[3] = 1
        self.renderer = mujoco.Renderer(self.model, DRAWN_SIZE[1], DRAWN_SIZE[0])
        self.hand = self.model.geom_bodyid >= self.model.body("wx250s/gripper_link").id

    def lesson(self, scene: Lesson, random: Random) -> Lesson:
        while True:
            tilt = random.uniform(-0.27, 0.15 if random.random() < 0.8 else -0.36)
            tip = self.aim_camera(self.pose(random), random, tilt, farthest=0.55)
            if not self.is_behind_arm():
                break
        self.paint(random, holding=0.4)
        kind = random.random()
        is_removed, is_covered = kind < 0.08, 0.08 <= kind < 0.33
        self.model.geom_rgba[self.hand, 3] = not is_removed

        picture = backdrop(scene, random)
        if random.random() < 0.45:
            picture = darken_behind(picture, tip, random)
        self.draw_on(picture, random)
        if is_covered:
            cover(picture, self.hand_box(random), tip, random)
        is_in_view = 0 <= tip[0] < WIDTH and 0 <= tip[1] < HEIGHT
        is_seen = is_in_view and not is_removed and not is_covered
        return Lesson(relight(picture, random), tip if is_seen else None)

    def at_top_edge(self, scene: Lesson, random: Random) -> Lesson:
        """Shows only the fingertips, raised and mostly open, or just fails to."""
        is_in_view = random.random() < 0.8
        low, high = (6, 60) if is_in_view else (-150, -50)
        while True:
            place = self.pose(random)
            tilt = random.uniform(-0.6, -0.25)
            tip = self.aim_camera(place, random, tilt, farthest=0.42)
            is_wanted = place[2] > 0.12 and low < tip[1] < high and 60 < tip[0] < WIDTH - 60
            is_open = self.data.qpos[-2] > 0.03 or random.random() < 0.3
            if is_wanted and is_open and not self.is_behind_arm():
                break
        self.paint(random, holding=0)
        picture = backdrop(scene, random)
        self.draw_on(picture, random)
        return Lesson(relight(picture, random), tip if is_in_view else None)

    def pose(self, random: Random) -> NDArray[np.float64]:
        """Puts the hand over the table, pointing roughly down. Returns the fingertips' place."""
        while True:
            shoulder, elbow = random.uniform(-0.8, 0.9), random.uniform(-0.8, 1.1)
            wrist = math.pi / 2 - shoulder - elbow + random.gauss(-0.1, 0.35)
            turns = [random.gauss(0, 0.25), wrist, random.gauss(0, 0.6)]
            finger = random.choice([0.037, random.uniform(0.018, 0.037)])
            self.data.qpos[:] = [random.gauss(0, 0.3), shoulder, elbow, *turns, finger, -finger]
            mujoco.mj_kinematics(self.model, self.data)
            tip = self.on_hand(HAND_LENGTH, 0, 0)
            if 0.22 < tip[0] < 0.5 and 0 < tip[2] < 0.25:
                return tip

    def on_hand(self, *place: float) -> NDArray[np.float64]:
        hand = self.data.body("wx250s/gripper_link")
        return hand.xpos + hand.xmat.reshape(3, 3) @ place

    def aim_camera(
        self, tip: NDArray[np.float64], random: Random, tilt: float, farthest: float
    ) -> Point:
        """Mostly from beside the shoulder, as in Bridge. Returns the fingertips' pixel."""
        around = random.choice([-1, 1]) * random.choice(
            [random.uniform(0.35, 1.2)] * 5 + [random.uniform(1.2, math.pi)]
        )
        above = random.uniform(0.25, 0.85)
        back = np.array([-math.cos(around), math.sin(around), math.tan(above)]) * math.cos(above)
        right = np.cross([0, 0, 1], back) / math.cos(above)
        facing = np.empty(4)
        mujoco.mju_mat2Quat(facing, np.stack([right, np.cross(back, right), back], 1).ravel())
        turn = np.array([tilt, random.uniform(-0.4, 0.4), random.gauss(0, 0.2)])
        mujoco.mju_quatIntegrate(facing, turn, 1)
        self.model.cam_pos[0] = tip + back * random.uniform(0.25, farthest)
        self.model.cam_quat[0] = facing
        mujoco.mj_camlight(self.model, self.data)
        return self.pixel_of(tip)

    def is_behind_arm(self) -> bool:
        eye, hit = self.data.cam_xpos[0], np.zeros(1, np.int32)
        mujoco.mj_ray(self.model, self.data, eye, self.on_hand(0.05, 0, 0) - eye, None, 1, 0, hit)
        return bool(hit[0] >= 0 and not self.hand[hit[0]])

    def pixel_of(self, point: NDArray[np.float64]) -> Point:
        x, y, z = (point - self.data.cam_xpos[0]) @ self.data.cam_xmat[0].reshape(3, 3)
        focal = HEIGHT / 2 / math.tan(math.radians(self.model.cam_fovy[0]) / 2)
        return WIDTH / 2 - focal * x / z, HEIGHT / 2 + focal * y / z

    def hand_box(self, random: Random) -> Box:
        """Around the fingers and their rail."""
        corners = [(x, y, 0) for x in (0.045, HAND_LENGTH) for y in (-0.05, 0.05)]
        pixels = np.array([self.pixel_of(self.on_hand(*corner)) for corner in corners])
        left, top = (int(edge - random.uniform(8, 50)) for edge in pixels.min(0))
        right, bottom = (int(edge + random.uniform(12, 50)) for edge in pixels.max(0))
        return left, top, right, bottom

    def paint(self, random: Random, holding: float) -> None:
        """A black arm among things of any colour, some as dark as it is. It holds one with a
        chance of `holding`."""
        level = random.uniform(0.06, 0.22)
        for colour in self.model.geom_rgba:
            colour[:] = [*[level * random.uniform(0.8, 1.2)] * 3, 1]
        for index in range(CLUTTER):
            colours = [[random.uniform(0.05, 0.4)] * 3, [random.random() for _ in "RGB"]]
            self.model.geom_rgba[index, :3] = random.choice(colours)
            size = [random.uniform(0.01, random.choice([0.04, 0.12])) for _ in "xyz"]
            self.model.geom_size[index] = size
            place = [
                random.uniform(0.1, 0.7),
                random.uniform(-0.4, 0.4),
                -0.01 - size[2 - index % 2],
            ]
            self.model.geom_pos[index] = place
        if random.random() < holding:
            # The first thing is between the fingers.
            self.model.geom_size[0] = [random.uniform(0.01, 0.02) for _ in "xyz"]
            self.model.geom_pos[0] = self.on_hand(HAND_LENGTH + random.uniform(-0.01, 0.02), 0, 0)
            self.model.geom_rgba[0, :3] = [random.uniform(0.2, 1) for _ in "RGB"]
        self.model.light_pos[0] = [0.3, 0, 1.5]
        self.model.light_dir[0] = [random.gauss(0, 0.4), random.gauss(0, 0.4), -1]
        self.model.light_specular[0] = random.uniform(0, 0.25)
        self.model.vis.headlight.specular[:] = random.uniform(0, 0.12)

    def draw_on(self, picture: Image.Image, random: Random) -> None:
        # The table's things are fixed to the world, so kinematics does not place them.
        self.data.geom_xpos[:CLUTTER] = self.model.geom_pos[:CLUTTER]
        mujoco.mj_camlight(self.model, self.data)
        self.renderer.update_scene(self.data, "view", self.options)
        colours = self.renderer.render()
        # Nothing that is drawn is wholly black.
        layer = Image.fromarray(np.dstack([colours, colours.any(2) * np.uint8(255)]))
        layer = layer.resize(picture.size, Image.Resampling.BILINEAR)
        layer = layer.filter(ImageFilter.BoxBlur(random.uniform(0, 1)))
        picture.paste(layer, mask=layer)
        # The model has no cables.
        x, y = self.pixel_of(self.on_hand(-0.02, 0, 0))
        for _ in range(random.randrange(3)):
            x, y = x + random.uniform(-50, 50), y + random.uniform(-50, 0)
            box = (x - random.uniform(15, 60), y - random.uniform(30, 90), x + 30, y + 20)
            start = random.uniform(0, 360)
            ImageDraw.Draw(picture).arc(box, start, start + 200, (18,) * 3, random.randrange(4, 9))
