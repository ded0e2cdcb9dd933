//! Each topic's name and JSON schema.

use serde_json::{Map, Value, json};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    Setup,
    Episode,
    Outcome,
    Image,
    Annotations,
    Detection,
    Prompt,
    Answer,
    Command,
    Done,
    Servos,
    Joints,
    Tool,
    Log,
    WristImage,
}

/// In the order of [`Topic`], with each one's name and its schema's.
pub const TOPICS: [(Topic, &str, &str); 15] = [
    (Topic::Setup, "/run/setup", "tendon.Setup"),
    (Topic::Episode, "/run/episode", "tendon.Episode"),
    (Topic::Outcome, "/run/outcome", "tendon.Outcome"),
    (Topic::Image, "/camera/image", "foxglove.CompressedImage"),
    (Topic::Annotations, "/camera/annotations", "foxglove.ImageAnnotations"),
    (Topic::Detection, "/camera/detection", "tendon.Detection"),
    (Topic::Prompt, "/policy/prompt", "tendon.Prompt"),
    (Topic::Answer, "/policy/answer", "tendon.Answer"),
    (Topic::Command, "/arm/command", "tendon.Command"),
    (Topic::Done, "/arm/action_done", "tendon.ActionDone"),
    (Topic::Servos, "/arm/servos", "tendon.Servos"),
    (Topic::Joints, "/arm/joints", "foxglove.JointStates"),
    (Topic::Tool, "/arm/tool", "foxglove.PoseInFrame"),
    (Topic::Log, "/log", "foxglove.Log"),
    (Topic::WristImage, "/wrist_camera/image", "foxglove.CompressedImage"),
];

impl Topic {
    pub fn named(name: &str) -> Option<Self> {
        TOPICS.iter().find(|(_, own, _)| *own == name).map(|(topic, ..)| *topic)
    }

    pub fn schema(self) -> Value {
        let mut schema = self.fields();
        schema["properties"]["timestamp"] = time();
        schema
    }

    #[rustfmt::skip]
    fn fields(self) -> Value {
        let [text, integer, number, boolean] =
            ["string", "integer", "number", "boolean"].map(|kind| json!({ "type": kind }));
        let [texts, integers, numbers] = [&text, &integer, &number].map(list);
        let of_numbers = |names| object(&[(names, &number)]);
        let action = of_numbers("dx dy dz droll dpitch dyaw gripper");
        match self {
            Self::Setup => object(&[
                ("version", &integer), ("program rig_text", &text), ("arguments", &texts), ("dry_run", &boolean),
                ("scene", &object(&[("seed table", &text), ("faults", &texts), ("varied", &boolean)])),
                ("model", &object(&[("description fingerprint detector", &text)])),
                ("limits", &object(&[
                    ("workspace_low workspace_high joint_low joint_high torque_allowance", &numbers),
                    ("tool_speed joint_speed joint_acceleration joint_jerk pace payload", &number),
                ])),
            ]),
            Self::Episode => object(&[("instruction", &text)]),
            Self::Outcome => object(&[("ended_by words", &text), ("steps", &integer)]),
            Self::Image | Self::WristImage => object(&[
                ("frame_id format", &text),
                ("data", &json!({ "type": "string", "contentEncoding": "base64" })),
            ]),
            Self::Annotations => object(&[
                ("circles", &list(&object(&[
                    ("timestamp", &time()), ("position", &of_numbers("x y")),
                    ("diameter thickness", &number), ("fill_color outline_color", &of_numbers("r g b a")),
                ]))),
                ("points texts", &list(&object(&[]))),
            ]),
            Self::Detection => object(&[("pixel", &numbers), ("score", &number)]),
            Self::Prompt => object(&[("step", &integer), ("instruction text", &text), ("gripper", &integers)]),
            Self::Answer => object(&[
                ("step forward_passes", &integer), ("text error", &text), ("tokens", &integers),
                ("plan", &object(&[("reasoning subtask movement", &text), ("next_gripper", &integers)])),
                ("actions", &list(&action)), ("towers_s prefill_s decode_s", &number),
            ]),
            Self::Command => object(&[
                ("tick", &integer), ("obeyed compose of_joints", &boolean), ("kind name", &text),
                ("actions", &list(&action)), ("joints velocity", &numbers), ("opening step_s", &number),
            ]),
            Self::Done => object(&[("step", &integer), ("action", &action), ("origin target", &numbers), ("limit", &text)]),
            Self::Servos => object(&[
                ("tick gripper_pwm", &integer), ("goals positions celsius missed", &integers),
                ("intended state amperes volts", &numbers), ("stopped", &boolean), ("wakeup_us compute_us", &number),
            ]),
            Self::Joints => object(&[("joints", &list(&object(&[("name", &text), ("position velocity effort", &number)])))]),
            Self::Tool => object(&[
                ("frame_id", &text),
                ("pose", &object(&[("position", &of_numbers("x y z")), ("orientation", &of_numbers("x y z w"))])),
            ]),
            Self::Log => object(&[("level line", &integer), ("message name file", &text)]),
        }
    }
}

/// Each group is the names, with spaces between, of the fields that share a schema.
fn object(groups: &[(&str, &Value)]) -> Value {
    let fields = groups
        .iter()
        .flat_map(|(names, schema)| names.split(' ').map(|name| (name.into(), (*schema).clone())));
    json!({ "type": "object", "properties": fields.collect::<Map<_, _>>() })
}

fn list(items: &Value) -> Value {
    json!({ "type": "array", "items": items })
}

fn time() -> Value {
    let mut time = object(&[("sec nsec", &json!({ "type": "integer" }))]);
    time["title"] = "time".into();
    time
}
