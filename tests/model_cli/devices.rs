//! The path that a GPU takes, on a stand-in with memory of its own.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{fs, io, thread};

use serde_json::Value;

use crate::{Desk, FRAME, TASK, expect_error, finish};

/// Starts one in this process, and returns its address.
fn stand_in() -> String {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let server = thread::spawn(move || tendon_ggml::stand_in::serve(address).unwrap());
    while TcpStream::connect(address).is_err() {
        assert!(!server.is_finished());
        thread::yield_now();
    }
    address.to_string()
}

/// Passes connections on to `device`. Returns its own address, and the bytes that went each way.
fn counted(device: String) -> (String, Arc<[AtomicU64; 2]>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let counted = (listener.local_addr().unwrap().to_string(), Arc::<[AtomicU64; 2]>::default());
    let counts = counted.1.clone();
    thread::spawn(move || {
        for client in listener.incoming() {
            let ends = [client.unwrap(), TcpStream::connect(&device).unwrap()];
            for way in [0, 1] {
                let [mut from, mut to] = [way, 1 - way].map(|end| ends[end].try_clone().unwrap());
                let counts = counts.clone();
                to.set_nodelay(true).unwrap();
                thread::spawn(move || {
                    let mut bytes = vec![0; 1 << 16];
                    while let Ok(count @ 1..) = io::Read::read(&mut from, &mut bytes) {
                        counts[way].fetch_add(count as u64, SeqCst);
                        let _ = io::Write::write_all(&mut to, &bytes[..count]);
                    }
                    to.shutdown(Shutdown::Both)
                });
            }
        }
    });
    counted
}

fn run_on(desk: &Desk, device: &str, arguments: &[&[&str]]) -> Value {
    finish(desk.command(&arguments.concat()).env("TENDON_DEVICE", device).spawn().unwrap(), 0)
}

#[test]
fn at_f32_trees_and_padding_change_no_token_on_either_device() {
    let desk = Desk::new();
    let model = desk.convert("F32");
    let episode = ["eval", "--sim", "--trials", "1", "--answers", "--model", &model];
    let passes = |run: &Value| run["forward_passes"].as_f64().unwrap();
    let chains = run_on(&desk, "cpu", &[&episode]);
    for device in ["cpu".into(), stand_in()] {
        let plain = run_on(&desk, &device, &[&episode, &["--draft", "off"]]);
        assert!(plain["results"][0]["answers"].as_array().unwrap().len() > 5);
        for width in [&[][..], &["--width", "24"]] {
            let trees = run_on(&desk, &device, &[&episode, &["--costs", "orin"], width]);
            assert_eq!(trees["results"][0]["answers"], plain["results"][0]["answers"], "{device}");
            assert!(passes(&trees) < 0.75 * passes(&chains));
        }
    }
}

#[test]
fn with_an_orins_costs_guesses_last_from_one_trial_to_the_next() {
    let desk = Desk::new();
    let last_trial = |trials: &[&str]| {
        let run = desk.ok(&[&["eval", "--sim", "--answers", "--costs=orin"], trials].concat());
        run["results"].as_array().unwrap().last().unwrap().clone()
    };
    let (alone, later) = (last_trial(&["--seed=2", "--trials=1"]), last_trial(&["--trials=3"]));
    assert_eq!(alone["answers"], later["answers"]);
    assert!(later["forward_passes"].as_u64() < alone["forward_passes"].as_u64());
}

#[test]
fn the_demo_models_own_answers_take_a_quarter_fewer_passes_than_with_chains_of_copies() {
    /// Tendon 0.1.0's mean on the first twenty seeds, with an Orin's costs.
    const COPYING: f64 = 11.07;
    let run = Desk::new().ok(&["eval", "--sim", "--trials=5", "--costs=orin"]);
    let trials = run["results"].as_array().unwrap();
    let sum = |field| trials.iter().map(|trial| trial[field].as_f64().unwrap()).sum::<f64>();
    assert!(sum("forward_passes") / sum("steps") < 0.75 * COPYING);
}

#[test]
fn at_a_fixed_width_only_an_answers_first_passes_build_a_graph() {
    let (desk, device) = (Desk::new(), stand_in());
    let bench = ["bench", "policy", "--baseline-steps=0", "--changing-steps=0", "--costs=orin"];
    let built = |width: &[&str]| {
        let model = &run_on(&desk, &device, &[&bench, width])["models"][0];
        assert!(model["description"].as_str().unwrap().contains("stand-in"));
        model["forward_passes"].as_f64().unwrap() * (1.0 - model["graphs_reused"].as_f64().unwrap())
    };
    // The pass that holds the prompt, and the one after it.
    assert!(built(&["--width", "16"]) < 2.1 && built(&[]) > 4.0);
}

#[test]
fn an_answer_copies_neither_weights_nor_the_cache() {
    let (desk, (device, counts)) = (Desk::new(), counted(stand_in()));
    let bench = ["bench", "policy", "--baseline-steps=0", "--changing-steps=0", "--costs=orin"];
    let per_answer = |width: &[&str]| {
        let [few, many] = ["--steps=2", "--steps=12"].map(|steps| {
            run_on(&desk, &device, &[&bench, &[steps], width]);
            [0, 1].map(|way| counts[way].swap(0, SeqCst))
        });
        [0, 1].map(|way| (many[way] - few[way]) / 10)
    };
    let (fixed, changing) = (per_answer(&["--width", "16"]), per_answer(&[]));
    println!("bytes to and from the device: {fixed:?} at a fixed width, or else {changing:?}");
    // The demo model's weights would add 1.6 MB, and its cache 2 MB.
    assert!(fixed.iter().all(|&bytes| (100_000..2_000_000).contains(&bytes)));
    // Each new graph is sent too.
    assert!(fixed[0] < changing[0]);
}

#[test]
fn an_images_rows_get_no_logits() {
    let (desk, (device, counts)) = (Desk::new(), counted(stand_in()));
    let [towers, with_a_token] = ["0", "1"].map(|tokens| {
        let trace = ["model", "trace", TASK, "--image", FRAME, "--tokens", tokens, "--out", tokens];
        run_on(&desk, &device, &[&trace]);
        counts[1].swap(0, SeqCst)
    });
    let card = &tendon_policy::local::open_model(None).unwrap().card;
    let row = size_of::<f32>() * card.language.vocabulary;
    assert!((row..row * card.patches()).contains(&((with_a_token - towers) as usize)));
}

#[test]
fn the_self_check_compares_every_stage_and_writes_one_file() {
    let desk = Desk::new();
    let check = run_on(&desk, &stand_in(), &[&["model", "self-check", "--image", FRAME]]);
    assert_eq!(
        check,
        serde_json::from_slice::<Value>(&fs::read(desk.path("self-check.json")).unwrap()).unwrap()
    );
    assert!(check["cpu"]["description"].as_str().unwrap().starts_with("CPU"));
    assert!(check["device"]["description"].as_str().unwrap().contains("stand-in"));
    let cosines = check["comparisons"]
        .as_array()
        .unwrap()
        .iter()
        .map(|stage| stage["cosine"].as_f64().unwrap());
    // Its kernels are not the CPU's, so the values are close and not the same.
    assert_eq!(cosines.filter(|cosine| (0.995..1.0).contains(cosine)).count(), 5, "{check}");
    assert!(check["action_error"]["compared"].as_u64() > Some(0));
    assert_eq!(check["steady_pass_seconds"].as_array().unwrap().len(), 11);
}

#[test]
fn a_device_that_is_not_there_is_named() {
    let desk = Desk::new();
    let mut refusals = vec![("tpu", "cpu or gpu"), ("tpu:1", "cpu or gpu")];
    refusals.extend((!cfg!(feature = "cuda")).then_some(("GPU", "FEATURES=cuda")));
    for (device, words) in refusals {
        let mut check = desk.command(&["model", "self-check"]);
        expect_error(check.env("TENDON_DEVICE", device).spawn().unwrap(), words);
    }
}

#[test]
fn a_devices_costs_are_remembered_and_timed_again_if_that_file_is_damaged() {
    let desk = Desk::new();
    let bench = ["bench", "policy", "--baseline-steps=0", "--changing-steps=0", "--steps=1"];
    let costs = || desk.ok(&bench)["models"][0]["pass_seconds"].clone();
    let first = costs();
    let file = desk.path("cache/tendon/shapes").read_dir().unwrap().next().unwrap().unwrap().path();
    let stored = fs::read(&file).unwrap();
    assert!(
        costs().as_array().unwrap().len() == first.as_array().unwrap().len()
            && fs::read(&file).unwrap() == stored
    );
    for damage in [&b"{"[..], br#"{"costs":[[0,1.0]],"branches":1}"#] {
        fs::write(&file, damage).unwrap();
        assert!(!costs().as_array().unwrap().is_empty() && fs::read(&file).unwrap() != damage);
    }
}
