//! The policy file's TOML: a preset, and whatever a server does otherwise.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use tendon_motion::control::STEP_SECONDS;
use tendon_remote::layout::{Keys, Layout, MAX_STEPS, PRESETS, STATE_PARTS};
use toml::Spanned;

use crate::toml_file::{Setting, Source};

const VERSION: u32 = 1;
const MAX_BYTES: u64 = 64 * 1024;
const MAX_BLANK_IMAGES: usize = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: i64,
    preset: Setting<String>,
    timeout_s: Setting<f64>,
    warm_up: Option<bool>,
    key_scheme: Setting<String>,
    keys: Setting<Names>,
    #[serde(default)]
    observation: Observation,
    #[serde(default)]
    actions: Actions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Names {
    image: Option<String>,
    blank_images: Option<Vec<String>>,
    prompt: Option<String>,
    state: Option<String>,
    gripper: Option<String>,
    actions: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Observation {
    image_size: Setting<u32>,
    image_fit: Setting<String>,
    channels_first: Option<bool>,
    state: Option<Vec<Spanned<String>>>,
    unnorm_key: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Actions {
    kind: Setting<String>,
    rate_hz: Setting<f64>,
    width: Setting<u32>,
    first_column: Setting<u32>,
    horizon: Setting<u32>,
    metres_per_unit: Setting<f64>,
    radians_per_unit: Setting<f64>,
    gripper_closed: Setting<f64>,
    gripper_open: Setting<f64>,
    prefetch: Option<bool>,
    blend_steps: Setting<u32>,
}

/// Reads and checks a policy file. One that names no preset changes `usual`.
pub fn load(path: &Path, usual: Layout) -> anyhow::Result<Layout> {
    let text = tendon_host::read_text(path, MAX_BYTES)?;
    // An API key does not belong here, but may be tried here.
    let source = Source { text: &text, is_quotable: false };
    parse(&source, usual).with_context(|| format!("in the policy file {}", path.display()))
}

fn parse(source: &Source, usual: Layout) -> anyhow::Result<Layout> {
    let file: File = source.read(VERSION)?;
    let preset = source.choice(&file.preset, &PRESETS)?;
    let mut layout = preset.and_then(Layout::preset).unwrap_or(usual);
    let timeout = source.number(&file.timeout_s, 0.1..=600.0, "seconds")?;
    set(&mut layout.timeout, timeout.map(Duration::from_secs_f64));
    set(&mut layout.warms_up, file.warm_up);
    set(&mut layout.key_scheme, source.choice(&file.key_scheme, &["Api-Key", "Bearer"])?);
    if let Some(names) = file.keys {
        source.apply_names(names, &mut layout.keys)?;
    }
    source.apply_observation(file.observation, &mut layout)?;
    source.apply_actions(&file.actions, &mut layout)?;
    Ok(layout)
}

fn set<T>(place: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *place = value;
    }
}

impl Source<'_> {
    fn number<T: Copy + Into<f64>>(
        &self,
        setting: &Setting<T>,
        allowed: RangeInclusive<f64>,
        unit: &str,
    ) -> anyhow::Result<Option<T>> {
        setting.as_ref().map(|value| self.scalar(value, allowed, unit)).transpose()
    }

    fn count(
        &self,
        setting: &Setting<u32>,
        allowed: RangeInclusive<usize>,
        unit: &str,
    ) -> anyhow::Result<Option<usize>> {
        let allowed = *allowed.start() as f64..=*allowed.end() as f64;
        Ok(self.number(setting, allowed, unit)?.map(|count| count as usize))
    }

    fn position(&self, word: &Spanned<String>, known: &[&str]) -> anyhow::Result<usize> {
        (known.iter().position(|known| known.eq_ignore_ascii_case(word.get_ref().trim())))
            .ok_or_else(|| self.at(word.span(), format!("give one of {}", known.join(", "))))
    }

    fn choice(
        &self,
        setting: &Setting<String>,
        known: &[&'static str],
    ) -> anyhow::Result<Option<&'static str>> {
        setting.as_ref().map(|word| Ok(known[self.position(word, known)?])).transpose()
    }

    fn apply_names(&self, names: Spanned<Names>, keys: &mut Keys) -> anyhow::Result<()> {
        let (span, names) = (names.span(), names.into_inner());
        set(&mut keys.image, names.image);
        set(&mut keys.blank_images, names.blank_images);
        set(&mut keys.prompt, names.prompt);
        set(&mut keys.state, names.state);
        set(&mut keys.gripper, names.gripper);
        set(&mut keys.actions, names.actions);
        let mut sent = vec![&keys.image, &keys.prompt, &keys.state, &keys.gripper];
        sent.extend(&keys.blank_images);
        sent.retain(|key| !key.is_empty());
        sent.sort();
        let problem = if keys.image.is_empty() || keys.actions.is_empty() {
            "`image` and `actions` need names".into()
        } else if keys.blank_images.len() > MAX_BLANK_IMAGES {
            format!("give at most {MAX_BLANK_IMAGES} `blank_images`")
        } else if let Some(pair) = sent.windows(2).find(|pair| pair[0] == pair[1]) {
            format!("two parts are named `{}`, the preset's included; rename one", pair[0])
        } else {
            return Ok(());
        };
        Err(self.at(span, problem))
    }

    fn apply_observation(&self, table: Observation, layout: &mut Layout) -> anyhow::Result<()> {
        let size = self.number(&table.image_size, 16.0..=1024.0, "pixels")?;
        layout.image_size = size.or(layout.image_size);
        let fit = self.choice(&table.image_fit, &["squeeze", "pad"])?;
        set(&mut layout.pads_image, fit.map(|fit| fit == "pad"));
        set(&mut layout.channels_first, table.channels_first);
        layout.insists_on_unnorm_key = table.unnorm_key.is_some();
        set(&mut layout.unnorm_key, table.unnorm_key);
        if let Some(parts) = table.state {
            if let Some(first) = parts.first().filter(|_| layout.keys.state.is_empty()) {
                let problem = "the state has no name to be sent by; give `state` under [keys]";
                return Err(self.at(first.span(), problem));
            }
            let parts = parts.iter().map(|part| self.position(part, &STATE_PARTS));
            layout.state = parts.collect::<anyhow::Result<_>>()?;
        }
        Ok(())
    }

    fn apply_actions(&self, table: &Actions, layout: &mut Layout) -> anyhow::Result<()> {
        let kind = self.choice(&table.kind, &["displacement", "pose"])?;
        set(&mut layout.as_poses, kind.map(|kind| kind == "pose"));
        let rates = STEP_SECONDS.end().recip()..=STEP_SECONDS.start().recip();
        set(&mut layout.rate_hz, self.number(&table.rate_hz, rates, "Hz")?);
        layout.width = self.count(&table.width, 7..=256, "numbers")?.or(layout.width);
        let last_start = layout.width.map_or(0, |width| width - 7);
        let unit = "so that seven columns fit in `width`";
        set(&mut layout.first_column, self.count(&table.first_column, 0..=last_start, unit)?);
        set(&mut layout.horizon, self.count(&table.horizon, 1..=MAX_STEPS, "steps")?);
        set(&mut layout.blend_steps, self.count(&table.blend_steps, 0..=50, "steps")?);
        set(&mut layout.prefetch, table.prefetch);
        let scales = 1e-6..=10.0;
        let metres = self.number(&table.metres_per_unit, scales.clone(), "metres")?;
        set(&mut layout.metres_per_unit, metres);
        set(&mut layout.radians_per_unit, self.number(&table.radians_per_unit, scales, "radians")?);

        let gripper = |setting| self.number(setting, -1e4..=1e4, "in the policy's units");
        set(&mut layout.gripper_closed, gripper(&table.gripper_closed)?);
        set(&mut layout.gripper_open, gripper(&table.gripper_open)?);
        match table.gripper_closed.as_ref().or(table.gripper_open.as_ref()) {
            Some(given) if layout.gripper_closed == layout.gripper_open => {
                Err(self
                    .at(given.span(), "`gripper_closed` and `gripper_open` must differ; give both"))
            }
            _ => Ok(()),
        }
    }
}
