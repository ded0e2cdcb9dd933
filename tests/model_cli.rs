//! `tendon model` and `tendon bench policy`, as a user runs them.

#[path = "model_cli/devices.rs"]
mod devices;
#[path = "model_cli/foreign.rs"]
mod foreign;
#[path = "model_cli/hub.rs"]
mod hub;
#[path = "model_cli/identity.rs"]
mod identity;
#[path = "support/shared.rs"]
mod shared;

use std::{
    fs,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tendon_model::{
    Level,
    convert::{Conversion, ConvertError, Monitor},
};

const TENDON: &str = env!("CARGO_BIN_EXE_tendon");
const CHECKPOINT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/models/demo-checkpoint");
const DEMO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/models/demo.gguf");
const FRAME: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/tabletop.jpg");
const TASK: &str = "pick up the red block";

/// A working folder that holds a copy of the demo checkpoint, as `checkpoint`.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        let desk = Self(TempDir::new().unwrap());
        fs::create_dir(desk.path("checkpoint")).unwrap();
        for file in fs::read_dir(CHECKPOINT).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), desk.path("checkpoint").join(file.file_name())).unwrap();
        }
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(TENDON);
        command.arg("--json").args(arguments).current_dir(self.0.path());
        command.env("XDG_CACHE_HOME", self.path("cache"));
        for variable in ["HF_TOKEN", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE"] {
            command.env_remove(variable);
        }
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn ok(&self, arguments: &[&str]) -> Value {
        finish(self.command(arguments).spawn().unwrap(), 0)
    }

    #[track_caller]
    fn fails(&self, arguments: &[&str], words: &str) {
        expect_error(self.command(arguments).spawn().unwrap(), words);
    }

    /// Converting must fail with these words, and leave an earlier model and nothing else.
    #[track_caller]
    fn refuses(&self, options: &[&str], words: &str) {
        fs::write(self.path("out.gguf"), "GGUF, earlier").unwrap();
        self.fails(
            &[&["model", "convert", "checkpoint", "--out", "out.gguf"], options].concat(),
            words,
        );
        self.assert_untouched();
    }

    fn assert_untouched(&self) {
        assert_eq!(fs::read(self.path("out.gguf")).unwrap(), b"GGUF, earlier");
        assert_eq!(self.0.path().read_dir().unwrap().count(), 2);
    }

    fn edit(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.path(name)).unwrap();
        change(&mut bytes);
        fs::write(self.path(name), bytes).unwrap();
    }

    fn edit_config(&self, change: impl FnOnce(&mut Value)) {
        self.edit("checkpoint/config.json", |bytes| {
            let mut config = serde_json::from_slice(bytes).unwrap();
            change(&mut config);
            *bytes = config.to_string().into();
        });
    }

    fn convert(&self, level: &str) -> String {
        let out = format!("{level}.gguf");
        self.ok(&["model", "convert", "checkpoint", "--out", &out, "--quant", level]);
        out
    }
}

#[track_caller]
fn finish(child: Child, status: i32) -> Value {
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(status), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn expect_error(child: Child, words: &str) {
    let error = finish(child, 1)["error"].to_string();
    assert!(error.contains(words), "{error} lacks {words:?}");
}

fn find(bytes: &[u8], pattern: &[u8]) -> usize {
    bytes.windows(pattern.len()).position(|window| window == pattern).unwrap()
}

fn signal(pid: &str, name: &str) {
    let script = format!("kill -{name} {pid}");
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
}

fn wait_for<T>(mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match found() {
            Some(value) => return value,
            None => assert!(Instant::now() < deadline, "waited for a minute"),
        }
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn the_embedded_model_is_the_conversion_of_the_demo_checkpoint() {
    let desk = Desk::new();
    let mut embedded = desk.ok(&["model", "inspect"]);
    let model = desk.convert(embedded["quant"].as_str().unwrap());
    embedded["name"] = json!("checkpoint");
    let mut fresh = desk.ok(&["model", "inspect", &model]);
    assert!(embedded["bytes"].as_u64().unwrap() <= 10_000_000);
    // The header holds the folder's name, so its length differs.
    for field in ["bytes", "llama_offset", "fingerprint"] {
        fresh[field] = embedded[field].clone();
    }
    assert_eq!(fresh, embedded);
    let ask = ["model", "ask", TASK, "--image", FRAME];
    assert_eq!(
        desk.ok(&[&ask[..], &["--model", &model]].concat())["tokens"],
        desk.ok(&ask)["tokens"]
    );
}

#[test]
fn every_level_answers_with_an_action() {
    let desk = Desk::new();
    for level in Level::ALL.map(|level| level.to_string()) {
        let model = desk.convert(&level);
        assert_eq!(desk.ok(&["model", "inspect", &model])["quant"], level);
        let said = desk.ok(&["model", "ask", TASK, "--image", FRAME, "--model", &model]);
        assert_eq!(said["actions"][0].as_array().map(Vec::len), Some(7), "{level}: {said}");
        assert_eq!(said["gripper_source"], "marker");
    }
}

#[test]
fn at_f32_drafts_give_the_same_answer_in_fewer_passes() {
    let desk = Desk::new();
    let model = desk.convert("F32");
    let [on, off] = ["on", "off"].map(|draft| {
        desk.ok(&["model", "ask", TASK, "--image", FRAME, "--model", &model, "--draft", draft])
    });
    assert_eq!(on["tokens"], off["tokens"]);
    assert_eq!(off["forward_passes"], off["tokens"].as_array().unwrap().len());

    let [on, off] = ["on", "off"].map(|draft| {
        let episode = ["eval", "--sim", "--trials", "1", "--answers", "--model", &model];
        desk.ok(&[&episode[..], &["--draft", draft]].concat())
    });
    assert!(on["results"][0]["answers"].as_array().unwrap().len() > 5);
    assert_eq!(on["results"][0]["answers"], off["results"][0]["answers"]);
    let passes = |run: &Value| run["forward_passes"].as_f64().unwrap();
    assert!(passes(&off) >= 2.5 * passes(&on));
}

#[test]
fn real_bridge_frames_get_an_answer_or_a_named_failure() {
    let Some(folder) = shared::shared("bridge/frames") else { return };
    let files = folder.read_dir().unwrap();
    let frames: Vec<_> = (files.map(|file| file.unwrap().path().display().to_string()))
        .filter(|file| !file.ends_with(".json"))
        .collect();
    assert_eq!(frames.len(), 8);
    let (desk, instruction) = (Desk::new(), "Put the metal pot on the blue cloth.");
    for frame in frames {
        let said = desk.ok(&["model", "ask", instruction, "--image", &frame]);
        let names = ["cut_off", "no_policies", "action_length", "not_action_token", "bad_plan"];
        let named = names.iter().any(|name| said["error"] == *name);
        assert!(said["actions"].is_array() != named, "{frame}: {said}");
    }
}

#[test]
fn a_bad_model_file_is_named_for_what_it_is() {
    let (desk, model) = (Desk::new(), fs::read(DEMO).unwrap());
    let llama = desk.ok(&["model", "inspect", DEMO])["llama_offset"].as_u64().unwrap() as usize;
    let overwritten = |at: usize, bytes: &[u8]| {
        let mut copy = model.clone();
        copy[at..][..bytes.len()].copy_from_slice(bytes);
        copy
    };
    let value_of = |key: &str| find(&model, key.as_bytes()) + key.len() + 4;
    let ask = |model| ["model", "ask", TASK, "--image", FRAME, "--model", model];
    for (bytes, words) in [
        (Vec::new(), "not a GGUF file"),
        (fs::read(FRAME).unwrap(), "not a GGUF file"),
        (model[..2000].to_vec(), "cut off or damaged"),
        (model[..model.len() - 1].to_vec(), "is cut off"),
        (model[llama..].to_vec(), "not a Tendon model"),
        (overwritten(value_of("tendon.format_version"), &[99]), "format version 99"),
        (overwritten(model.len() - 4096, &[0xFF; 4096]), "computed a NaN"),
        // llama.cpp aborts on this, and takes only the child with it.
        (overwritten(value_of("llama.block_count"), &[0]), "SIGABRT"),
    ] {
        fs::write(desk.path("bad.gguf"), bytes).unwrap();
        desk.fails(&ask("bad.gguf"), words);
    }
    desk.fails(&ask("absent.gguf"), "cannot read the model absent.gguf");
    desk.fails(&ask("checkpoint"), "model convert");
}

#[test]
fn a_bad_image_or_instruction_is_refused() {
    let desk = Desk::new();
    desk.fails(&["model", "ask", TASK, "--image", "absent.png"], "absent.png");
    desk.fails(
        &["model", "ask", TASK, "--image", "checkpoint/config.json"],
        "neither JPEG nor PNG",
    );
    desk.fails(&["model", "ask", " ", "--image", FRAME], "instruction is empty");
    desk.fails(&["model", "ask", &"go on ".repeat(200), "--image", FRAME], "too long");
}

#[test]
fn a_damaged_checkpoint_is_refused_and_the_earlier_model_kept() {
    let weights = "checkpoint/model.safetensors";
    let damaged = |change: &dyn Fn(&Desk), words| {
        let desk = Desk::new();
        change(&desk);
        desk.refuses(&[], words);
    };
    let index = |shard: &'static str| {
        move |desk: &Desk| {
            let map = json!({ "weight_map": { "a": "model.safetensors", "b": shard } });
            fs::write(desk.path("checkpoint/model.safetensors.index.json"), map.to_string())
                .unwrap();
        }
    };
    damaged(&index("model-00002.safetensors"), "model-00002.safetensors: No such file");
    damaged(&index("../elsewhere"), "not a file name");
    damaged(&|desk| desk.edit(weights, |bytes| bytes.truncate(100_000)), "cut off");
    damaged(&|desk| desk.edit(weights, |bytes| *bytes = b"version https://".to_vec()), "LFS");
    let wider = |config: &mut Value| config["text_config"]["intermediate_size"] = json!(4000);
    damaged(&|desk| desk.edit_config(wider), "gate_proj.weight has shape");
    let shallower = |config: &mut Value| config["text_config"]["num_hidden_layers"] = json!(1);
    damaged(&|desk| desk.edit_config(shallower), "the weights have more");
    let renamed = |bytes: &mut Vec<u8>| {
        let at = find(bytes, b"lm_head");
        bytes[at] = b'x';
    };
    damaged(&|desk| desk.edit(weights, renamed), "no tensor language_model.lm_head.weight");
    let nan = |bytes: &mut Vec<u8>| {
        let start = 8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
        bytes[start + 2000..][..2].fill(0xFF);
    };
    damaged(&|desk| desk.edit(weights, nan), "the value NaN");
    let huge = |bytes: &mut Vec<u8>| bytes.resize(33_000_000, b' ');
    damaged(&|desk| desk.edit("checkpoint/config.json", huge), "over the limit");
}

#[test]
fn the_prompt_format_and_the_statistics_are_never_guessed() {
    let desk = Desk::new();
    desk.edit_config(|config| {
        config["prompt_format"] = Value::Null;
        config["norm_stats"]["kitchen"] =
            json!({ "action": { "q01": vec![-0.02; 7], "q99": [0.03, 0.03, 0.03, 0.03, 0.03, 0.03, 1.0] } });
    });
    desk.refuses(&[], "--prompt-format");
    desk.refuses(&["--prompt-format", "openvla"], "--unnorm-key: kitchen, tendon");
    desk.refuses(&["--prompt-format", "openvla", "--unnorm-key", "bridge"], "kitchen, tendon");
    let chosen = ["--prompt-format", "openvla", "--unnorm-key", "kitchen"];
    desk.ok(&[&["model", "convert", "checkpoint", "--out", "out.gguf"], &chosen[..]].concat());
    let card = desk.ok(&["model", "inspect", "out.gguf"]);
    assert_eq!(
        (&card["prompt_format"], &card["statistics"]["q99"][0]),
        (&json!("openvla"), &json!(0.03))
    );
}

#[test]
fn json_saved_on_windows_converts_to_the_same_bytes() {
    let desk = Desk::new();
    let plain = fs::read(desk.path(&desk.convert("Q8_0"))).unwrap();
    for file in ["config", "preprocessor_config", "tokenizer"] {
        desk.edit(&format!("checkpoint/{file}.json"), |bytes| {
            *bytes =
                format!("\u{feff}{}", str::from_utf8(bytes).unwrap().replace('\n', "\r\n")).into();
        });
    }
    assert!(fs::read(desk.path(&desk.convert("Q8_0"))).unwrap() == plain);
}

#[test]
fn a_write_that_fails_or_is_interrupted_leaves_nothing() {
    let desk = Desk::new();
    let convert = |out| ["model", "convert", "checkpoint", "--out", out];
    desk.fails(&convert("checkpoint/config.json/out.gguf"), "cannot write");
    desk.fails(&convert("checkpoint/model.safetensors"), "not a GGUF file");

    // A limit on file size stands in for a disk that fills during the write.
    fs::write(desk.path("out.gguf"), "GGUF, earlier").unwrap();
    let mut limited = Command::new("sh");
    limited
        .args(["-c", "ulimit -f 1000; exec \"$0\" --json \"$@\"", TENDON])
        .args(convert("out.gguf"));
    limited.current_dir(desk.0.path()).stdout(Stdio::piped()).stderr(Stdio::piped());
    expect_error(limited.spawn().unwrap(), "cannot write out.gguf");
    desk.assert_untouched();

    let interrupted = AtomicBool::new(false);
    let progress = |_: &str, done, total| interrupted.store(2 * done > total, Ordering::Relaxed);
    let conversion = Conversion {
        source: desk.path("checkpoint"),
        revision: None,
        out: desk.path("out.gguf"),
        quant: Level::F16,
        tower_quant: None,
        prompt_format: None,
        dialect: Default::default(),
        center_crop: None,
        unnorm_key: None,
        importance: Default::default(),
    };
    let outcome = conversion.run(&Monitor { progress: &progress, interrupted: &interrupted });
    assert!(matches!(outcome, Err(ConvertError::Interrupted)));
    desk.assert_untouched();
}

#[test]
fn compare_measures_a_known_difference() {
    let desk = Desk::new();
    let a = desk.convert("F32");
    // The same tokens then mean 3 mm further forward, 4 mm further left and 2° more yaw.
    desk.edit_config(|config| {
        for bound in ["q01", "q99"] {
            for (axis, shift) in [(0, 0.003), (1, 0.004), (5, 2f64.to_radians())] {
                let value = &mut config["norm_stats"]["tendon"]["action"][bound][axis];
                *value = json!(value.as_f64().unwrap() + shift);
            }
        }
    });
    desk.ok(&["model", "convert", "checkpoint", "--out", "b.gguf", "--quant", "F32"]);
    let compare = ["model", "compare", &a, "b.gguf", "--frames", ".", "--instruction", TASK];
    desk.fails(&compare, "has no .jpg");
    fs::copy(FRAME, desk.path("frame.jpg")).unwrap();
    let found = desk.ok(&compare);
    assert_eq!((&found["compared"], &found["gripper_flips"]), (&json!(1), &json!(0)));
    for (field, expected) in [("mean_mm", 5.0), ("max_degrees", 2.0)] {
        assert!((found[field].as_f64().unwrap() - expected).abs() < 1e-6, "{found}");
    }
}

#[test]
fn the_benchmark_reports_each_level_and_saves_its_figures() {
    let desk = Desk::new();
    let (fine, coarse) = (desk.convert("F16"), desk.convert("Q4_0"));
    let found = desk.ok(&["bench", "policy", "--model", &fine, "--model", &coarse, "--steps", "6"]);
    let [fine, coarse] = &found["models"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!((&fine["quant"], &coarse["quant"]), (&json!("F16"), &json!("Q4_0")));
    assert_eq!(coarse["action_error"]["compared"], 6);
    for field in ["seconds_per_action", "decode_speedup", "pass_ratio", "peak_memory_bytes"] {
        assert!(coarse[field].as_f64().unwrap() > 0.0, "{field}");
    }
    let saved =
        |extension| fs::read_to_string(desk.path("out/bench-policy").with_extension(extension));
    assert_eq!(serde_json::from_str::<Value>(&saved("json").unwrap()).unwrap(), found);
    assert!(saved("svg").unwrap().contains("Q4_0 llama.cpp"));
}

#[test]
fn the_benchmark_takes_whole_steps_on_real_episodes_and_ends_at_a_stop() {
    let Some(bridge) = shared::shared("bridge") else { return };
    let desk = Desk::new();
    let bench = |options: &[&str]| {
        let mut command = desk.command(&["bench", "policy", "--sim", "--baseline-steps", "0"]);
        for number in ["01", "02"] {
            command.arg("--episodes").arg(bridge.join(format!("episodes/{number}.json")));
            command.arg("--camera").arg(bridge.join(format!("videos/ep{number}.mp4")));
        }
        command.args(options).env("XDG_STATE_HOME", desk.path("state")).spawn().unwrap()
    };
    let found =
        finish(bench(&["--steps", "3", "--gripper-point", "none", "--detector", "none"]), 0);
    assert!(found["answers"].to_string().contains("forced, made from recorded episodes"));
    let model = &found["models"][0];
    assert_eq!(json!([model["episodes"], model["whole_steps"], model["stops"]]), json!([2, 6, 0]));
    assert!(model["seconds_per_step"].as_f64() > model["seconds_per_action"].as_f64());

    // The simulator's usual detector seeks a marker, which is in no real frame.
    let model = &finish(bench(&["--seconds", "600"]), 3)["models"][0];
    assert_eq!(json!([model["stops"], model["cause"]]), json!([1, "gripper_lost"]));
    assert!(model["seconds_per_step"].is_null());
    expect_error(bench(&["--camera", "third.mp4"]), "differ in number (3 and 2)");
}

#[test]
fn neither_process_outlives_the_other() {
    let desk = Desk::new();
    let start = || {
        let episodes = ["bench", "policy", "--baseline-steps", "30", "--steps", "30"];
        let parent = desk.command(&episodes).spawn().unwrap();
        let children = format!("/proc/{0}/task/{0}/children", parent.id());
        let first =
            || Some(fs::read_to_string(&children).ok()?.split_whitespace().next()?.to_owned());
        (wait_for(first), parent)
    };
    let (worker, parent) = start();
    signal(&worker, "KILL");
    expect_error(parent, "the policy's process ended: it was killed");

    let (worker, mut parent) = start();
    parent.kill().unwrap();
    parent.wait().unwrap();
    let status = || fs::read_to_string(format!("/proc/{worker}/stat"));
    wait_for(|| status().map_or(Some(()), |status| status.contains(") Z ").then_some(())));
}
