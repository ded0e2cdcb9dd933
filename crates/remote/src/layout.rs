//! What a server expects to be told, and what its numbers mean.

use std::time::Duration;

use image::RgbImage;
use image::imageops::{self, FilterType};
use tendon_model::resize_like_pillow;
use tendon_motion::safety::PARSE_FAILURE_VALUE;
use tendon_policy::{ArmState, Question, RemoteFault};
use tendon_types::{Action, ToolState};

use crate::Protocol;
use crate::array::{self, Numbers};
use crate::value::{Format, Value};

/// The names that [`Layout::preset`] knows.
pub const PRESETS: [&str; 4] = ["tendon", "openvla", "openpi", "poses-30x32"];
/// What a state can be made of: a Bridge state, the joints, and padding.
pub const STATE_PARTS: [&str; 14] = [
    "x",
    "y",
    "z",
    "roll",
    "pitch",
    "yaw",
    "opening",
    "waist",
    "shoulder",
    "elbow",
    "forearm_roll",
    "wrist_angle",
    "wrist_rotate",
    "zero",
];
/// The most steps in a chunk.
pub const MAX_STEPS: usize = 1000;
/// OpenVLA's name for the statistics of Bridge, whose arm this is.
pub(crate) const BRIDGE_KEY: &str = "bridge_orig";
/// Models made for many robots pad an action to this with zeros.
const PADDED_WIDTH: usize = 32;
const USUAL_IMAGE_SIZE: u32 = 224;

/// The names of a message's parts. A part with an empty name is not sent.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Keys {
    pub image: String,
    /// Further cameras that the model needs. The first gets the wrist camera, and the rest black.
    pub blank_images: Vec<String>,
    pub prompt: String,
    pub state: String,
    /// The gripper's pixel.
    pub gripper: String,
    /// In the reply.
    pub actions: String,
}

/// One kind of server's conventions.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Layout {
    pub keys: Keys,
    /// The side of the square picture. `None` is what `tendon serve` asks for, or else 224.
    pub image_size: Option<u32>,
    /// Keep the frame's shape between black bars, in place of squeezing it.
    pub pads_image: bool,
    pub channels_first: bool,
    /// Indices into [`STATE_PARTS`].
    pub state: Vec<usize>,
    /// Which of OpenVLA's action statistics to use. Empty sends none.
    pub unnorm_key: String,
    /// The user chose that key. A preset's is only for servers that need one.
    pub insists_on_unnorm_key: bool,
    /// A step is a Bridge state to reach, and not a displacement.
    pub as_poses: bool,
    pub rate_hz: f64,
    /// Numbers in a step. `None` is seven, alone or padded with zeros to 32.
    pub width: Option<usize>,
    /// Where this arm's seven begin.
    pub first_column: usize,
    /// Later steps of a chunk are not used.
    pub horizon: usize,
    pub metres_per_unit: f64,
    pub radians_per_unit: f64,
    pub gripper_closed: f64,
    pub gripper_open: f64,
    /// Whether to ask for the next chunk while this one runs.
    pub prefetch: bool,
    /// Steps over which one chunk gives way to the next.
    pub blend_steps: usize,
    /// The longest wait for an answer.
    pub timeout: Duration,
    /// Whether to ask once before the arm is live, since openpi compiles at its first request.
    pub warms_up: bool,
    /// The word before the key in the `Authorization` header.
    pub key_scheme: &'static str,
}

impl Layout {
    /// The preset that a protocol has when none is named.
    pub fn usual(protocol: Protocol) -> Self {
        let name = if protocol == Protocol::Openpi { "tendon" } else { "openvla" };
        Self::preset(name).expect("both are presets")
    }

    /// One of [`PRESETS`].
    pub fn preset(name: &str) -> Option<Self> {
        let tendon = Self {
            keys: Keys {
                image: "observation/image".into(),
                blank_images: vec!["observation/wrist_image".into()],
                prompt: "prompt".into(),
                state: "observation/state".into(),
                gripper: "gripper".into(),
                actions: "actions".into(),
            },
            image_size: None,
            pads_image: false,
            channels_first: false,
            // As Bridge's own: the pose, a zero, and the opening.
            state: vec![0, 1, 2, 3, 4, 5, STATE_PARTS.len() - 1, 6],
            unnorm_key: String::new(),
            insists_on_unnorm_key: false,
            as_poses: false,
            rate_hz: 5.0,
            width: None,
            first_column: 0,
            horizon: MAX_STEPS,
            metres_per_unit: 1.0,
            radians_per_unit: 1.0,
            gripper_closed: 0.0,
            gripper_open: 1.0,
            prefetch: true,
            blend_steps: 5,
            timeout: Duration::from_secs(30),
            warms_up: true,
            key_scheme: "Api-Key",
        };
        let openpi = Self {
            keys: Keys { gripper: String::new(), ..tendon.keys.clone() },
            pads_image: true,
            ..tendon.clone()
        };
        Some(match name.to_lowercase().as_str() {
            "tendon" => tendon,
            "openvla" => Self {
                keys: Keys {
                    image: "image".into(),
                    blank_images: Vec::new(),
                    prompt: "instruction".into(),
                    state: String::new(),
                    ..tendon.keys
                },
                // The published model knows many robots, and fails unless told which this is.
                unnorm_key: BRIDGE_KEY.into(),
                ..tendon
            },
            "openpi" => openpi,
            "poses-30x32" => {
                Self { as_poses: true, rate_hz: 30.0, width: Some(PADDED_WIDTH), ..openpi }
            }
            _ => return None,
        })
    }

    /// What a server runs cannot be known from here, only how it is spoken to.
    pub fn fingerprint(&self) -> String {
        let essence = Self { timeout: Duration::ZERO, warms_up: true, ..self.clone() };
        format!("remote-{:08x}", crc32fast::hash(format!("{essence:?}").as_bytes()))
    }

    pub(crate) fn observation(
        &self,
        format: Format,
        frame: &RgbImage,
        question: &Question,
    ) -> Value {
        let size = self.image_size.unwrap_or(USUAL_IMAGE_SIZE);
        let fit = |frame| {
            if self.pads_image { pad(frame, size) } else { resize_like_pillow(frame, size) }
        };
        let picture = fit(frame);
        let ArmState { tool, joints } = question.arm;
        let parts = [&tool[..], &joints, &[0.0]].concat();
        let state = self.state.iter().flat_map(|&part| (parts[part] as f32).to_le_bytes());
        let pixel =
            if self.pads_image { pad_pixel(frame, question.gripper) } else { question.gripper };
        let pixel = pixel.map(|side| Value::Integer(side.into()));
        let Keys { image, blank_images, prompt, gripper, .. } = &self.keys;
        let mut entries = vec![
            (image.as_str(), self.pack_image(format, picture)),
            (prompt, question.instruction.as_str().into()),
            (&self.keys.state, array::pack(format, "<f4", &[self.state.len()], state.collect())),
            (gripper, Value::List(pixel.into())),
        ];
        let mut wrist = question.wrist.as_deref().map(fit);
        for key in blank_images {
            let picture = wrist.take().unwrap_or_else(|| RgbImage::new(size, size));
            entries.push((key, self.pack_image(format, picture)));
        }
        if !self.unnorm_key.is_empty() {
            entries.push(("unnorm_key", self.unnorm_key.as_str().into()));
            if !self.insists_on_unnorm_key {
                entries.push(("any_unnorm_key", Value::Bool(true)));
            }
        }
        Value::map(entries.into_iter().filter(|(key, _)| !key.is_empty()))
    }

    fn pack_image(&self, format: Format, picture: RgbImage) -> Value {
        let size = picture.width() as usize;
        if !self.channels_first {
            return array::pack(format, "|u1", &[size, size, 3], picture.into_raw());
        }
        let planes = (0..3).flat_map(|channel| picture.pixels().map(move |pixel| pixel[channel]));
        array::pack(format, "|u1", &[3, size, size], planes.collect())
    }

    /// A chunk as displacements in our units. Poses become the way to them from `observed`, so that
    /// one far from the arm is a step too long.
    pub(crate) fn actions(
        &self,
        chunk: &Value,
        observed: &ToolState,
    ) -> Result<Vec<Action>, (RemoteFault, String)> {
        let malformed = |problem| (RemoteFault::Malformed, problem);
        let Numbers { shape, values } = array::numbers(chunk)
            .map_err(|problem| malformed(format!("its actions cannot be read: {problem}")))?;
        let width = shape.last().copied().unwrap_or(0).max(1);
        let (rows, own) = (values.chunks(width), self.first_column..self.first_column + 7);
        if rows
            .clone()
            .any(|row| row.get(own.start..own.end - 1) == Some(&[PARSE_FAILURE_VALUE; 6]))
        {
            return Err((RemoteFault::BrokenAnswer, "it sent a vector of -100".into()));
        }
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            let problem = format!("step {} of its answer holds {}", at / width + 1, values[at]);
            return Err((RemoteFault::Absurd, problem));
        }
        let is_padded = || rows.clone().all(|row| row[7..].iter().all(|value| *value == 0.0));
        let fits = match self.width {
            Some(expected) => width == expected,
            None => width == 7 || (width == PADDED_WIDTH && is_padded()),
        };
        if !fits || own.end > width || shape.len() > 2 || !(1..=MAX_STEPS).contains(&rows.len()) {
            return Err(malformed(format!(
                "its actions have the shape {shape:?}, and 1 to {MAX_STEPS} steps of {} numbers were expected",
                self.width.unwrap_or(7)
            )));
        }

        let mut previous = *observed;
        let step = |row: &[f64]| {
            let step = self.in_our_units(&row[own.clone()]);
            if !self.as_poses {
                return Action(step);
            }
            let from = std::mem::replace(&mut previous, ToolState(step));
            Action::between(&from, &previous, previous.opening())
        };
        Ok(rows.take(self.horizon).map(step).collect())
    }

    fn in_our_units(&self, row: &[f64]) -> [f64; 7] {
        std::array::from_fn(|axis| match axis {
            0..3 => row[axis] * self.metres_per_unit,
            3..6 => row[axis] * self.radians_per_unit,
            _ => (row[axis] - self.gripper_closed) / (self.gripper_open - self.gripper_closed),
        })
    }
}

/// A prompt's pixel in the frame, as one in the padded picture.
fn pad_pixel(frame: &RgbImage, pixel: [i32; 2]) -> [i32; 2] {
    let sides = [frame.width(), frame.height()].map(|side| side as i32);
    let (longest, middle) = (sides[0].max(sides[1]), USUAL_IMAGE_SIZE as i32 / 2);
    [0, 1].map(|axis| middle + (pixel[axis] - middle) * sides[axis] / longest)
}

/// The whole frame in the middle of a black square, as openpi's clients send it.
fn pad(frame: &RgbImage, size: u32) -> RgbImage {
    let longest = frame.width().max(frame.height());
    let [width, height] =
        [frame.width(), frame.height()].map(|side| (side * size / longest).max(1));
    let small = imageops::resize(frame, width, height, FilterType::Triangle);
    let [left, top] = [width, height].map(|side| i64::from((size - side) / 2));
    let mut square = RgbImage::new(size, size);
    imageops::replace(&mut square, &small, left, top);
    square
}
