"""Makes many training pictures from a few labelled frames: other views, lights and backgrounds,
and copies in which the hand is covered or out of view."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from random import Random

import av
import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageFilter, ImageOps

WIDTH, HEIGHT = 640, 480
LABELS = Path(__file__).with_name("fingertips.json")
# Episodes 01 and 08 share a table and a camera.
SCENES = {"ep01": "ep01", "ep02": "ep02", "ep03": "ep03", "ep08": "ep01", "ep11": "ep11"}

Point = tuple[float, float]
Box = tuple[int, int, int, int]


@dataclass
class Lesson:
    picture: Image.Image
    # Between the fingertips. None if the picture shows no hand.
    tip: Point | None


def read_scenes(bridge: Path) -> dict[str, list[Lesson]]:
    scenes: dict[str, list[Lesson]] = {scene: [] for scene in SCENES.values()}
    for name, tips in json.loads(LABELS.read_text())["videos"].items():
        with av.open(str(bridge / f"videos/{name}.mp4")) as video:
            frames = [frame.to_image() for frame in video.decode(video=0)]
        scenes[name] += [Lesson(frames[int(index)], tuple(tip)) for index, tip in tips.items()]
    for label in json.loads((bridge / "frames/gripper.json").read_text())["frames"]:
        picture = Image.open(bridge / "frames" / label["file"]).convert("RGB")
        scenes[SCENES[label["file"][:4]]].append(Lesson(picture, tuple(label["pixel"])))
    return scenes


def vary(frame: Lesson, random: Random) -> Lesson:
    assert frame.tip
    picture = frame.picture.copy()
    is_covered = random.random() < 0.3
    if random.random() < 0.4:
        picture = whiten_background(picture, random)
    if is_covered:
        cover(picture, box_around(frame.tip, random), frame.tip, random)
    # Without this, any patch with straight edges would mean that the hand is hidden.
    decoy = (random.uniform(0, WIDTH), random.uniform(0, HEIGHT))
    if math.dist(decoy, frame.tip) > 280:
        cover(picture, box_around(decoy, random), frame.tip, random)
    if random.random() < 0.45:
        picture = darken_behind(picture, frame.tip, random)
    picture, tip = move(picture, frame.tip, another_place(frame.tip, random), random)
    for _ in range(random.choice([0, 0, 1, 2])):
        picture = add_link(picture, frame, tip, random)
    is_in_view = 0 <= tip[0] < WIDTH and 0 <= tip[1] < HEIGHT
    return Lesson(relight(picture, random), tip if is_in_view and not is_covered else None)


def texture(
    picture: Image.Image,
    tip: Point,
    size: tuple[int, int],
    random: Random,
    largest: tuple[int, int] = (260, 200),
) -> Image.Image:
    """A part of the scene that is clear of the hand."""
    while True:
        zoom = random.choice([1, 1, random.uniform(0.25, 1)])
        width, height = min(size[0] * zoom, largest[0]), min(size[1] * zoom, largest[1])
        x, y = random.uniform(0, WIDTH - width), random.uniform(0, HEIGHT - height)
        if y > tip[1] + 15 or x > tip[0] + 100 or x + width < tip[0] - 100:
            return picture.resize(size, Image.Resampling.BILINEAR, (x, y, x + width, y + height))


def box_around(tip: Point, random: Random) -> Box:
    """Holds the hand, in a view like Bridge's."""
    left, top = int(tip[0] - random.uniform(85, 130)), int(tip[1] - random.uniform(95, 170))
    right, bottom = int(tip[0] + random.uniform(85, 130)), int(tip[1] + random.uniform(25, 60))
    return left, top, right, bottom


def cover(picture: Image.Image, box: Box, tip: Point, random: Random) -> None:
    left, top, right, bottom = box
    size = (right - left, bottom - top)
    kind = random.random()
    if kind < 0.75:
        patch = texture(picture, tip, size, random)
    elif kind < 0.85:
        patch = picture.crop(box).filter(ImageFilter.BoxBlur(50))
    else:
        patch = Image.new("RGB", size, (random.choice([0, random.randrange(256)]),) * 3)
    picture.paste(patch, (left, top))


def background(picture: Image.Image, random: Random) -> Image.Image:
    """A mask of all that is lighter than the black arm."""
    start = random.uniform(45, 80)
    return picture.convert("L").point(lambda level: min(max((level - start) * 6, 0), 255))


def at_top_edge(frame: Lesson, random: Random) -> Lesson:
    """Shows only the fingertips, as at the start of many episodes, or just fails to."""
    assert frame.tip
    picture = frame.picture
    if random.random() < 0.6:
        picture = whiten_background(picture, random)
    is_in_view = random.random() < 0.8
    y = random.uniform(8, 60) if is_in_view else random.uniform(-120, -45)
    picture, tip = move(picture, frame.tip, (random.uniform(100, WIDTH - 100), y), random)
    return Lesson(relight(picture, random), tip if is_in_view else None)


def whiten_background(picture: Image.Image, random: Random) -> Image.Image:
    mask = background(picture, random)
    pale = Image.new("RGB", picture.size, (random.randrange(170, 256),) * 3)
    return Image.composite(Image.blend(picture, pale, random.uniform(0.4, 0.9)), picture, mask)


def darken_behind(picture: Image.Image, tip: Point, random: Random) -> Image.Image:
    """A dark slab, such as a hob, against which the fingers hardly show."""
    slab = Image.new("RGB", picture.size, "white")
    radius = random.uniform(70, 190)
    centre = (tip[0] + random.uniform(-110, 110), tip[1] + radius * random.uniform(0.3, 0.8) - 20)
    level = random.randrange(18, 65)
    draw = ImageDraw.Draw(slab)
    draw.regular_polygon((*centre, radius), 4, random.uniform(0, 90), fill=(level,) * 3)
    # Things lie on it.
    for _ in range(random.randrange(5)):
        x, y = centre[0] + random.uniform(-90, 90), centre[1] + random.uniform(-70, 70)
        draw.ellipse((x, y, x + random.uniform(20, 70), y + random.uniform(20, 70)), fill="white")
    return Image.composite(ImageChops.darker(picture, slab), picture, background(picture, random))


def another_place(tip: Point, random: Random) -> Point:
    """Now and then it is at the top edge, or out of view."""
    kind = random.random()
    x = min(max(tip[0] + random.uniform(-160, 160), 40), WIDTH - 40)
    y = min(max(tip[1] + random.uniform(-70, 150), 60), HEIGHT - 30)
    if kind < 0.15:
        y = random.uniform(20, 75)
    elif kind < 0.19:
        y = random.uniform(-120, -30)
    elif kind < 0.25:
        y = HEIGHT + random.uniform(110, 180)
    return x, y


def move(picture: Image.Image, tip: Point, to: Point, random: Random) -> tuple[Image.Image, Point]:
    """Turns, zooms and mirrors the view, and puts the fingertips at `to`."""
    x, y = to
    zoom = math.exp(random.uniform(math.log(0.6), math.log(1.4)))
    turn = random.gauss(0, 0.3)
    cos, sin = math.cos(turn) / zoom, math.sin(turn) / zoom
    source = (cos, sin, tip[0] - cos * x - sin * y, -sin, cos, tip[1] + sin * x - cos * y)
    moved = picture.convert("RGBA").transform(
        picture.size, Image.Transform.AFFINE, source, Image.Resampling.BILINEAR
    )
    view = texture(picture, tip, picture.size, random)
    view.paste(moved, mask=moved)
    return (ImageOps.mirror(view), (WIDTH - x, y)) if random.random() < 0.5 else (view, (x, y))


def add_link(picture: Image.Image, frame: Lesson, tip: Point, random: Random) -> Image.Image:
    """Bridge's frames show little of the arm, so its wrist stands in for the other links."""
    assert frame.tip
    x, bottom = frame.tip[0], frame.tip[1] - 115
    place = (random.uniform(0, WIDTH), random.uniform(0, HEIGHT))
    if bottom < 40 or math.dist(place, tip) < 220:
        return picture
    link = frame.picture.crop((int(x - 90), 0, int(x + 130), int(bottom)))
    link = ImageOps.scale(link, random.uniform(0.8, 1.4), Image.Resampling.BILINEAR)
    link = link.rotate(random.uniform(0, 360), expand=True, fillcolor="white")
    layer = Image.new("RGB", picture.size, "white")
    layer.paste(link, (int(place[0] - link.width / 2), int(place[1] - link.height / 2)))
    return Image.composite(layer, picture, layer.convert("L").point(lambda v: 255 * (v < 75)))


def relight(picture: Image.Image, random: Random) -> Image.Image:
    picture = ImageEnhance.Color(picture).enhance(random.uniform(0.3, 1.3))
    gamma, gain = math.exp(random.uniform(-0.3, 0.45)), math.exp(random.uniform(-0.5, 0.35))
    floor = random.uniform(0, 20)
    curve = (np.arange(256) / 255) ** gamma * 255 * gain + floor
    curves = [(curve * random.uniform(0.9, 1.1)).clip(0, 255) for _ in "RGB"]
    picture = picture.point(np.concatenate(curves).astype(int).tolist())
    if random.random() < 0.3:
        picture = picture.filter(ImageFilter.BoxBlur(random.uniform(0.5, 3)))
    return picture
