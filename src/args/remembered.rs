//! Adds to a command line the devices that the rig remembers.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::ArgMatches;
use tendon_runtime::rig::Devices;

/// The commands that take each flag from the rig.
const PORT: [&str; 9] =
    ["run", "eval", "jog", "park", "replay", "servo", "doctor", "calibrate", "arm serve"];
const CAMERA: [&str; 7] =
    ["run", "eval", "doctor", "calibrate camera", "arm serve", "camera snap", "camera overlay"];
const WRIST_CAMERA: [&str; 4] = ["run", "eval", "doctor", "arm serve"];
const MODEL: [&str; 9] = [
    "run",
    "eval",
    "doctor",
    "serve",
    "model ask",
    "model quiz",
    "model self-check",
    "model trace",
    "bench policy",
];

/// `words` as typed, and then a flag for each device that the command takes and was not given.
/// The simulator takes none.
pub fn with_devices(command: clap::Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let Ok(matches) = command.ignore_errors(true).try_get_matches_from(&words) else {
        return words;
    };
    let levels: Vec<(&str, &ArgMatches)> =
        std::iter::successors(matches.subcommand(), |(_, own)| own.subcommand()).collect();
    let Some((_, own)) = levels.last() else { return words };
    let name = levels.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" ");
    let is_among = |names: &[&str]| names.iter().any(|one| name == *one || levels[0].0 == *one);
    // As typed, since a lenient parse ends at the first slip.
    let has = |flag: &str| {
        let is_it = |word: &str| word.split('=').next() == Some(flag);
        words.iter().take_while(|word| *word != "--").any(|word| word.to_str().is_some_and(is_it))
    };
    let demonstrates = name == "jog" && has("--demonstrate");
    if has("--sim") || !(is_among(&PORT) || is_among(&CAMERA) || is_among(&MODEL)) {
        return words;
    }
    let named = own.try_get_one::<PathBuf>("rig").ok().flatten().cloned();
    let devices = Devices::of_rig(named).unwrap_or_else(|failure| {
        // With a port, the command itself goes on to say this, or has no need of the rig.
        if !has("--port") && is_among(&PORT) && name != "doctor" {
            eprintln!("Note: no port could be taken from the rig: {failure:#}");
        }
        Devices::default()
    });
    let has_usual_camera = !has("--camera");
    let takes_wrist = (is_among(&WRIST_CAMERA) || demonstrates) && has_usual_camera;
    let remembered = [
        ("--port", devices.port.map(OsString::from), is_among(&PORT)),
        ("--camera", devices.camera.map(Into::into), is_among(&CAMERA) || demonstrates),
        ("--wrist-camera", devices.wrist_camera.map(Into::into), takes_wrist),
        ("--model", devices.model.map(Into::into), is_among(&MODEL) && !has("--policy")),
    ];
    let wanted = remembered.into_iter().filter(|(flag, _, is_taken)| *is_taken && !has(flag));
    let added: Vec<_> = wanted.filter_map(|(flag, value, _)| Some([flag.into(), value?])).collect();
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end..end, added.concat());
    words
}
