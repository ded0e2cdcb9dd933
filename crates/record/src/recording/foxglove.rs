//! Entries in the shapes that Foxglove's panels draw.

use std::time::Duration;

use base64::prelude::*;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{ImageResult, RgbImage};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tendon_types::PROMPT_SIDE;

use super::{Note, NoteKind, Tick};

#[derive(Serialize)]
pub struct Time {
    sec: u64,
    nsec: u32,
}

impl From<Duration> for Time {
    fn from(time: Duration) -> Self {
        Self { sec: time.as_secs(), nsec: time.subsec_nanos() }
    }
}

#[derive(Serialize, Deserialize)]
pub struct CompressedImage {
    frame_id: String,
    format: String,
    pub data: String,
}

/// Lossless, so that a recorded frame gets the answer that it got in the run.
pub fn image(pixels: &RgbImage) -> ImageResult<CompressedImage> {
    let mut png = Vec::new();
    let encoder = PngEncoder::new_with_quality(&mut png, CompressionType::Fast, FilterType::Up);
    pixels.write_with_encoder(encoder)?;
    let data = BASE64_STANDARD.encode(png);
    Ok(CompressedImage { frame_id: "camera".into(), format: "png".into(), data })
}

/// A white ring on the gripper and a blue one on its predicted position.
pub fn annotations(
    time: Duration,
    (width, height): (u32, u32),
    gripper: [i32; 2],
    next_gripper: Option<[i32; 2]>,
) -> Value {
    let scale = |value, side| (f64::from(value) + 0.5) * f64::from(side) / f64::from(PROMPT_SIDE);
    let ring = |[x, y]: [i32; 2], [r, g, b]: [f64; 3]| {
        json!({
            "timestamp": Time::from(time), "position": { "x": scale(x, width), "y": scale(y, height) },
            "diameter": 16.0, "thickness": 2.0,
            "fill_color": { "r": r, "g": g, "b": b, "a": 0.0 },
            "outline_color": { "r": r, "g": g, "b": b, "a": 1.0 },
        })
    };
    let next = next_gripper.map(|pixel| ring(pixel, [0.35, 0.88, 1.0]));
    let circles: Vec<_> = [ring(gripper, [1.0; 3])].into_iter().chain(next).collect();
    json!({ "circles": circles, "points": [], "texts": [] })
}

#[derive(Serialize)]
pub struct JointStates {
    joints: [JointState; 6],
}

#[derive(Serialize)]
struct JointState {
    name: &'static str,
    position: f32,
    velocity: f32,
    effort: f32,
}

pub fn joint_states(tick: &Tick) -> JointStates {
    let joints = tick.motion.joints.map(|(name, values)| {
        let [position, velocity, effort] = values.map(|value| value as f32);
        JointState { name, position, velocity, effort }
    });
    JointStates { joints }
}

pub fn pose_in_frame(tick: &Tick) -> Value {
    let [x, y, z, ..] = tick.state.0;
    let [i, j, k, w] = tick.motion.orientation;
    json!({
        "frame_id": "base",
        "pose": { "position": { "x": x, "y": y, "z": z }, "orientation": { "x": i, "y": j, "z": k, "w": w } },
    })
}

pub fn log(note: &Note) -> Value {
    let level = match note.kind {
        NoteKind::Planner => 1,
        NoteKind::Remedy
        | NoteKind::Plan
        | NoteKind::Verdict
        | NoteKind::Takeover
        | NoteKind::HandBack
        | NoteKind::Edit => 2,
        NoteKind::Limit | NoteKind::Warning | NoteKind::Gap => 3,
        NoteKind::Stop => 4,
    };
    json!({ "level": level, "name": note.kind, "message": note.message, "file": "", "line": 0 })
}
