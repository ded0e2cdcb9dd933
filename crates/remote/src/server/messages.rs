//! What clients say and are told, in either protocol.

use std::time::Instant;

use serde_json::json;
use tendon_model::GripperPoint;
use tendon_policy::Steer;
use tendon_types::PROMPT_SIDE;

use super::{Description, MAX_REQUEST_BYTES, Observation, Reason, Refusal, Served, Service};
use crate::layout::BRIDGE_KEY;
use crate::value::{Format, Value};
use crate::{OWN_NAME, array};

pub fn metadata(service: &Service) -> Value {
    Value::from_json(json!({
        "server": OWN_NAME,
        "version": env!("CARGO_PKG_VERSION"),
        "model": service.model.words,
        "image_size": service.model.image_size,
        "gripper_point": service.model.gripper_point,
        "unnorm_key": service.model.unnorm_key,
        "rate_hz": 5,
        "action": ["dx", "dy", "dz", "droll", "dpitch", "dyaw", "gripper"],
        "frame": "base: x forward, y left, z up; angles are added to the last target's",
        "units": "metres and radians per step; gripper from 0 (closed) to 1 (open)",
        "max_request_bytes": MAX_REQUEST_BYTES,
    }))
}

pub fn decode(bytes: &[u8], format: Format) -> Result<Value, Refusal> {
    Value::decode(bytes, format)
        .map_err(|problem| Refusal::bad(format!("the request is broken: {problem}")))
}

/// Either protocol's names will do.
pub fn observation(service: &Service, request: &Value) -> Result<Observation, Refusal> {
    check_unnorm_key(&service.model, request)?;
    let part = |[key, other]: [&str; 2]| {
        (request.get(key).or(request.get(other)))
            .ok_or_else(|| Refusal::bad(format!("the request has no `{key}` or `{other}`")))
    };
    let frame = array::image(part(["observation/image", "image"])?)
        .map_err(|problem| Refusal::bad(format!("the image cannot be used: {problem}")))?;
    let takes_pixel = service.model.gripper_point != GripperPoint::None;
    let instruction = part(["prompt", "instruction"])?.text();
    let instruction = instruction.ok_or_else(|| Refusal::bad("the instruction must be text"))?;
    Ok(Observation {
        frame,
        instruction: instruction.into(),
        gripper: request.get("gripper").filter(|_| takes_pixel).map(pixel).transpose()?,
        steer: steer(request).map_err(Refusal::bad)?,
    })
}

fn steer(request: &Value) -> Result<Steer, &'static str> {
    let text = |value: &Value| value.text().map(Into::into).ok_or("`subtask` must be text");
    let floor = |pair: [f64; 2]| pair.map(|side| side.floor() as i32);
    let pair = |value| array::finite(value).map(floor).ok_or("`target` must be [x, y]");
    Ok(Steer {
        subtask: request.get("subtask").map(text).transpose()?,
        target: request.get("target").map(pair).transpose()?,
    })
}

/// A model file has one set of statistics, so another robot's scale cannot be had.
fn check_unnorm_key(model: &Description, request: &Value) -> Result<(), Refusal> {
    let Some(asked) = request.get("unnorm_key") else { return Ok(()) };
    let own = &model.unnorm_key;
    // The demo model stands in for a Bridge model, so that clients can be tried without one.
    let is_ours = |key| key == own || (model.is_for_simulator && key == BRIDGE_KEY);
    if asked.text().is_some_and(is_ours)
        || request.get("any_unnorm_key") == Some(&Value::Bool(true))
    {
        return Ok(());
    }
    Err(Refusal::bad(format!(
        "this model's actions are scaled for {own:?} alone; give that as `unnorm_key` or leave it \
         out, or convert the checkpoint with another --unnorm-key"
    )))
}

fn pixel(value: &Value) -> Result<[i32; 2], Refusal> {
    let inside =
        |pixel: &[f64; 2]| pixel.iter().all(|side| (0.0..PROMPT_SIDE.into()).contains(side));
    match array::finite(value).filter(inside).map(|pixel| pixel.map(|side| side as i32)) {
        Some([0, 0]) => Err(Refusal(
            Reason::GripperLost,
            "a `gripper` of [0, 0] is how Emma-X's detector says that it found none".into(),
        )),
        Some(pixel) => Ok(pixel),
        None => Err(Refusal::bad(
            "`gripper` must be [x, y], each from 0 to 223: a pixel of the image squeezed to 224×224",
        )),
    }
}

/// Only `actions` is an array, since openpi's broker takes every array for a chunk.
pub fn answer(service: &Service, served: &Served, format: Format, received: Instant) -> Value {
    let mut steps: Vec<_> = served.answer.actions.iter().map(|action| action.0).collect();
    let opening = steps.last().map_or(1.0, |last| last[6]);
    steps.resize(steps.len().max(service.pad_to), [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, opening]);
    let plan = served.answer.plan.as_ref();
    let extras = json!({
        "unpadded_steps": served.answer.actions.len(),
        "reasoning": plan.map(|plan| &plan.reasoning),
        "plan": plan,
        "text": served.text,
        "tokens": served.tokens,
        "forward_passes": served.forward_passes,
        "gripper": served.gripper,
        "policy_timing": { "infer_ms": served.timings.total_s() * 1e3 },
        "server_timing": { "infer_ms": received.elapsed().as_secs_f64() * 1e3 },
    });
    Value::from_json(extras)
        .with("actions", array::pack_f64(format, &[steps.len(), 7], steps.as_flattened()))
}
