//! Checkpoints that are not quite the published ones.

use std::fs;

use serde_json::json;

use crate::{Desk, FRAME, TASK, find};

const CONVERT: [&str; 5] = ["model", "convert", "checkpoint", "--out", "out.gguf"];
const AS_OPENVLA: [&str; 2] = ["--prompt-format", "openvla"];

/// OpenVLA's own code does not say whether it cropped.
fn unlabelled() -> Desk {
    let desk = Desk::new();
    desk.edit_config(|config| drop(config.as_object_mut().unwrap().remove("center_crop")));
    desk
}

fn fine_tune(most_forward: f64) -> Desk {
    let desk = unlabelled();
    let q99 = [most_forward, 0.01, 0.01, 0.1, 0.1, 0.1, 1.0];
    let statistics = json!({ "mine": { "action": { "q01": vec![0; 7], "q99": q99 } } });
    fs::write(desk.path("checkpoint/dataset_statistics.json"), statistics.to_string()).unwrap();
    desk
}

#[test]
fn a_fine_tunes_statistics_replace_the_inherited_ones() {
    let desk = fine_tune(0.02);
    desk.refuses(&["--unnorm-key", "tendon"], "choose one with --unnorm-key: mine");
    assert_eq!(desk.ok(&CONVERT)["unnorm_key"], "mine");
    assert_eq!(desk.ok(&["model", "inspect", "out.gguf"])["statistics"]["q99"][0], 0.02);
    fine_tune(0.9).refuses(&[], "not steps in metres");
}

#[test]
fn an_openvla_fine_tune_is_shown_the_centre_crop() {
    let crops = |desk: &Desk, folder: &str, options: &[&str]| {
        fs::rename(desk.path("checkpoint"), desk.path(folder)).unwrap();
        let convert = ["model", "convert", folder, "--out", "out.gguf", "--quant", "F32"];
        desk.ok(&[&convert, options].concat());
        fs::rename(desk.path(folder), desk.path("checkpoint")).unwrap();
        desk.ok(&["model", "inspect", "out.gguf"])["center_crop"] == true
    };
    assert!(!crops(&unlabelled(), "base", &AS_OPENVLA));
    let desk = fine_tune(0.02);
    let pixels = |out: &str| {
        let trace = ["model", "trace", TASK, "--image", FRAME, "--model", "out.gguf"];
        desk.ok(&[&trace[..], &["--tokens", "0", "--out", out]].concat());
        fs::read(desk.path(out).join("projector.f32")).unwrap()
    };
    assert!(!crops(&desk, "emma", &[]));
    assert!(!crops(&desk, "openvla-7b+mine+b16+lr-0.0005", &AS_OPENVLA));
    assert!(!crops(&desk, "run", &[AS_OPENVLA, ["--center-crop", "off"]].concat()));
    let whole = pixels("whole");
    assert!(crops(&desk, "openvla-7b+mine+b16+lr-0.0005--image_aug", &AS_OPENVLA));
    assert!(crops(&desk, "run", &AS_OPENVLA));
    assert!(pixels("cropped") != whole);
}

#[test]
fn parts_that_would_not_be_run_are_named() {
    for (file, words) in [
        ("action_head--4000_checkpoint.pt", "OpenVLA-OFT"),
        ("vision_backbone--150000_checkpoint.pt", "OpenVLA-OFT"),
        ("adapter_config.json", "must be merged"),
    ] {
        let desk = Desk::new();
        fs::write(desk.path("checkpoint").join(file), "{}").unwrap();
        desk.refuses(&[], words);
    }
    let weights = "checkpoint/model.safetensors";
    for (start, words) in [(b"lora_", "must be merged"), (b"extra", "no part of Emma-X")] {
        let desk = Desk::new();
        desk.edit(weights, |bytes| {
            let at = find(bytes, b"projector.fc1.bias");
            bytes[at..][..5].copy_from_slice(start);
        });
        desk.refuses(&[], words);
    }
    let desk = Desk::new();
    desk.edit_config(|config| config["model_type"] = json!("spatialvla"));
    desk.refuses(&[], "its model_type is");
    fs::rename(desk.path(weights), desk.path("checkpoint/pytorch_model.bin")).unwrap();
    desk.refuses(&[], "export them as safetensors");
}

#[test]
fn the_card_or_a_flag_names_the_layout_and_the_pixel() {
    let desk = Desk::new();
    let ask = |options: &[&str]| {
        let ask = ["model", "ask", TASK, "--image", FRAME, "--model", "out.gguf"];
        desk.ok(&[&ask, options].concat())
    };
    desk.edit_config(|config| config["answer_layout"] = json!("no_reason"));
    assert_eq!(desk.ok(&CONVERT)["gripper_point"], "marker");
    let said = ask(&[]);
    assert_eq!(said["error"], "bad_plan");
    assert!(said["message"].to_string().contains("give --answer-layout pred_all"), "{said}");
    assert!(ask(&["--answer-layout", "pred_all"])["actions"].is_array());
    assert!(ask(&["--answer-layout", "openvla"])["gripper"].is_null());

    desk.ok(&[&CONVERT[..], &["--gripper-point", "fingertips"]].concat());
    assert_eq!(desk.ok(&["model", "inspect", "out.gguf"])["gripper_point"], "fingertips");
    desk.refuses(&[AS_OPENVLA, ["--answer-layout", "no_reason"]].concat(), "leave out");
}

#[test]
fn a_version_1_file_keeps_its_meaning() {
    let desk = Desk::new();
    let mut model = fs::read(crate::DEMO).unwrap();
    let key = b"tendon.format_version";
    let version = find(&model, key) + key.len() + 4;
    model[version] = 1;
    let meaning = |model: &[u8]| {
        fs::write(desk.path("old.gguf"), model).unwrap();
        let card = desk.ok(&["model", "inspect", "old.gguf"]);
        json!([card["answer_layout"], card["gripper_point"], card["center_crop"]])
    };
    assert_eq!(meaning(&model), json!(["pred_all", "marker", false]));
    let layers = find(&model, b"\"layers\":4") + 9;
    model[layers] = b'5';
    assert_eq!(meaning(&model), json!(["pred_all", "fingertips", false]));
}
