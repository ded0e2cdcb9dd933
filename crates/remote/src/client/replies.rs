//! What a server's messages mean, in either protocol.

use tendon_policy::{Answer, Plan, RemoteFault, Reply, Timings};

use super::request::{Asked, Failure, RemoteOptions};
use crate::OWN_NAME;
use crate::value::{Format, Value};

/// Of each piece of reasoning, which goes to the terminal and the recording at every step.
const MAX_TEXT_CHARS: usize = 4000;

/// What `tendon serve` says of its model. Other servers' metadata has no agreed meaning.
#[derive(Default)]
pub struct Greeting {
    pub model: Option<String>,
    pub image_size: Option<u32>,
    pub wants_marker: bool,
    pub ignores_pixel: bool,
    /// Tendon's own server is ready as soon as it listens.
    pub is_warm: bool,
}

impl Greeting {
    pub fn read(metadata: &Value) -> Self {
        let text = |key| metadata.get(key).and_then(Value::text);
        if text("server") != Some(OWN_NAME) {
            return Self::default();
        }
        let size = metadata.get("image_size").and_then(Value::count);
        Self {
            model: text("model").map(Into::into),
            image_size: size.filter(|size| (16..=1024).contains(size)).map(|size| size as u32),
            wants_marker: text("gripper_point") == Some("marker"),
            ignores_pixel: text("gripper_point") == Some("none"),
            is_warm: true,
        }
    }
}

pub fn decode(bytes: &[u8], format: Format) -> Result<Value, Failure> {
    Value::decode(bytes, format)
        .map_err(|problem| (RemoteFault::Malformed, format!("its reply is broken: {problem}")))
}

/// `tendon serve` names its errors, and two of them are the model's own.
pub fn error(words: &str) -> Failure {
    let fault = match words.split(':').next() {
        Some("parse_failure") => RemoteFault::BrokenAnswer,
        Some("absurd_action") => RemoteFault::Absurd,
        _ => RemoteFault::Declined,
    };
    (fault, format!("it reports an error: {words}"))
}

pub fn check_for_error(reply: &Value) -> Result<(), Failure> {
    if matches!(reply.get("error"), None | Some(Value::Bool(false))) {
        return Ok(());
    }
    let words = ["error", "message"].map(|key| reply.get(key).and_then(Value::text));
    Err(error(&words.into_iter().flatten().collect::<Vec<_>>().join(": ")))
}

/// From a map with the actions in it, or from the bare actions.
pub fn read(options: &RemoteOptions, reply: &Value, asked: &Asked) -> Result<Box<Reply>, Failure> {
    check_for_error(reply)?;
    let key = &options.layout.keys.actions;
    let chunk = match (reply.get(key), reply) {
        (Some(chunk), _) => chunk,
        (None, Value::Map(_)) if reply.get("dtype").is_none() => {
            return Err((RemoteFault::Malformed, format!("its reply has no `{key}`")));
        }
        (None, bare) => bare,
    };
    let mut actions = options.layout.actions(chunk, &asked.question.arm.tool)?;
    // The rest is `tendon serve`'s padding.
    let unpadded = reply.get("unpadded_steps").and_then(Value::count);
    actions.truncate(unpadded.unwrap_or(usize::MAX).max(1));

    let tidy = |text: &str| options.hide_secrets(text).chars().take(MAX_TEXT_CHARS).collect();
    let plan = reply.get("plan").and_then(|plan| serde_json::to_value(plan).ok());
    let plan = plan.and_then(|plan| serde_json::from_value::<Plan>(plan).ok());
    let plan = plan.map(|plan| Plan {
        reasoning: tidy(&plan.reasoning),
        subtask: tidy(&plan.subtask),
        ..plan
    });
    Ok(Box::new(Reply {
        text: tidy(reply.get("text").and_then(Value::text).unwrap_or_default()),
        tokens: Vec::new(),
        answer: Ok(Answer { actions, plan }),
        forward_passes: 0,
        timings: Timings { decode_s: asked.at.elapsed().as_secs_f64(), ..Timings::default() },
        plan_use: None,
    }))
}
