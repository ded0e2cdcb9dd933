//! The protocol of the `vla-eval` harness: numbered messages, each with a type and a payload.

use std::io::Cursor;
use std::time::SystemTime;

use image::{ImageReader, Limits, RgbImage};
use serde_json::json;
use tendon_policy::Steer;

use super::{Observation, Refusal, Served};
use crate::array::{self, MAX_IMAGE_SIDE};
use crate::value::Value;

const PROTOCOL_VERSION: u32 = 1;

/// Its clients send a hello and then wait for one, where openpi's just wait. So one first message
/// serves both: openpi's metadata, with these entries beside it.
pub fn with_hello(metadata: Value) -> Value {
    let payload = json!({
        "protocol_version": PROTOCOL_VERSION,
        "harness_version": concat!("tendon ", env!("CARGO_PKG_VERSION")),
        "model_server": "Tendon",
        "capabilities": {},
    });
    wrap(metadata, "hello", Value::from_json(payload), Value::Integer(1))
}

/// The type of a message of this protocol. `None` for one of openpi's.
pub fn type_of(request: &Value) -> Option<&str> {
    request.get("seq").and(request.get("type"))?.text()
}

/// The first camera's picture is the model's, as with the harness's own OpenVLA server.
pub fn observation(request: &Value) -> Result<Observation, String> {
    let part = |key| request.get("payload").and_then(|payload| payload.get(key));
    let Some(Value::Map(images)) = part("images") else {
        return Err("the observation has no `images`".into());
    };
    let frame = images.first().map_or(Err("there is none".into()), |(_, image)| picture(image));
    let instruction = part("task_description").and_then(Value::text);
    Ok(Observation {
        frame: frame.map_err(|problem| format!("the image cannot be used: {problem}"))?,
        instruction: instruction.ok_or("it has no `task_description`")?.into(),
        gripper: None,
        steer: Steer::default(),
    })
}

fn picture(value: &Value) -> Result<RgbImage, String> {
    let (Some(_), Some(Value::Bytes(bytes))) = (value.get("__image__"), value.get("data")) else {
        return array::image(value);
    };
    let mut limits = Limits::default();
    limits.max_image_width = Some(MAX_IMAGE_SIDE as u32);
    limits.max_image_height = limits.max_image_width;
    let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format();
    let mut reader = reader.map_err(|error| error.to_string())?;
    reader.limits(limits);
    Ok(reader.decode().map_err(|error| error.to_string())?.into_rgb8())
}

/// The harness takes one action for each observation.
pub fn reply(outcome: Result<Served, Refusal>, seq: Value) -> Value {
    let (kind, payload) = match outcome {
        Ok(served) => {
            let bytes = served.answer.actions[0].iter().flat_map(|value| value.to_le_bytes());
            let action = array::pack_with_text_keys("<f8", &[7], bytes.collect());
            ("action", Value::map([("actions", action)]))
        }
        Err(refusal) => ("error", Value::map([("error", Value::Text(refusal.to_string()))])),
    };
    wrap(Value::map([]), kind, payload, seq)
}

fn wrap(message: Value, kind: &str, payload: Value, seq: Value) -> Value {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let message = message.with("type", kind.into()).with("payload", payload);
    message.with("seq", seq).with("timestamp", Value::Float(now))
}
