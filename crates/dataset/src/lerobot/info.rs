//! What `meta/info.json` says of a dataset that is to be imported.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::layout::Layout;
use super::{ACTION, CODEBASE_VERSION, INFO, STATE};
use crate::RATE_HZ;
use crate::folder::read_json;

const MAX_FPS: f64 = 120.0;
const USUAL_CHUNKS_SIZE: u64 = 1000;

#[derive(Deserialize)]
struct Fields {
    fps: f64,
    chunks_size: Option<NonZeroU64>,
    #[serde(default)]
    total_episodes: usize,
    data_path: String,
    video_path: Option<String>,
    features: BTreeMap<String, Feature>,
}

#[derive(Deserialize)]
struct Feature {
    dtype: String,
    shape: Vec<usize>,
    #[serde(default)]
    names: Value,
}

#[derive(Clone, Copy)]
pub enum Version {
    /// A file for each episode, listed in JSON lines.
    V2,
    /// Many episodes to a file, listed in Parquet.
    V3,
}

pub struct Info {
    pub root: PathBuf,
    pub version: Version,
    pub fps: f64,
    /// Episodes to a folder, in version 2.
    pub chunks_size: u64,
    pub total_episodes: usize,
    pub state: Layout,
    pub action: Layout,
    /// The chosen camera's feature.
    pub camera: Option<String>,
    pub data_path: String,
    /// `None` unless the camera's pictures are in videos.
    pub video_path: Option<String>,
}

impl Info {
    /// For the pictures of `camera`, or of the only one.
    pub fn read(root: &Path, camera: Option<&str>) -> anyhow::Result<Self> {
        let json: Value = read_json(&root.join(INFO))?;
        let version = match json["codebase_version"].as_str() {
            Some("v2.0" | "v2.1") => Version::V2,
            Some(CODEBASE_VERSION) => Version::V3,
            _ => bail!(
                "its version is {}; convert it to v2.0, v2.1 or {CODEBASE_VERSION} with LeRobot",
                json["codebase_version"]
            ),
        };
        let Fields { fps, data_path, video_path, features, chunks_size, total_episodes } =
            Fields::deserialize(json).with_context(|| format!("{INFO} is damaged; mend it"))?;
        ensure!(
            (f64::from(RATE_HZ)..=MAX_FPS).contains(&fps),
            "it has {fps} frames a second; resample it to between {RATE_HZ} and {MAX_FPS}"
        );
        let layout = |name: &str, of: fn(usize, &Value) -> anyhow::Result<Layout>| {
            let Feature { shape, names, .. } =
                features.get(name).with_context(|| format!("it has no `{name}`; add one"))?;
            let width = shape.last().copied().unwrap_or(1);
            of(width, names).with_context(|| format!("`{name}` in {INFO}"))
        };
        let state = layout(STATE, Layout::of_state)?;
        let action = layout(ACTION, Layout::of_action)?;
        let camera = choose_camera(&features, camera)?;
        let video_path = (camera.as_ref().filter(|key| features[*key].dtype == "video"))
            .map(|key| video_path.unwrap_or_default().replace("{video_key}", key));
        for pattern in video_path.iter().chain([&data_path]) {
            ensure!(
                Path::new(pattern).components().all(|part| matches!(part, Component::Normal(_))),
                "the dataset names a file outside its folder, {pattern:?}; mend {INFO}"
            );
        }
        Ok(Self {
            root: root.into(),
            version,
            fps,
            chunks_size: chunks_size.map_or(USUAL_CHUNKS_SIZE, Into::into),
            total_episodes,
            state,
            action,
            camera,
            data_path,
            video_path,
        })
    }

    /// One of the two patterns, with numbers in place of such fields as `{file_index:03d}`.
    pub fn path(&self, pattern: &str, numbers: [(&str, u64); 2]) -> PathBuf {
        let mut path = pattern.to_owned();
        for (key, number) in numbers {
            path = path.replace(&format!("{{{key}}}"), &number.to_string());
            for width in 1..10 {
                path = path.replace(&format!("{{{key}:0{width}d}}"), &format!("{number:0width$}"));
            }
        }
        self.root.join(path)
    }
}

fn choose_camera(
    features: &BTreeMap<String, Feature>,
    wanted: Option<&str>,
) -> anyhow::Result<Option<String>> {
    let is_camera = |name: &&String| matches!(&*features[*name].dtype, "image" | "video");
    let cameras: Vec<&String> = features.keys().filter(is_camera).collect();
    let is_named = |key: &str, name: &str| {
        let short = key.rsplit('.').next().unwrap_or(key);
        key.eq_ignore_ascii_case(name) || short.eq_ignore_ascii_case(name)
    };
    let named = cameras.iter().filter(|key| wanted.is_none_or(|name| is_named(key, name)));
    match (&named.collect::<Vec<_>>()[..], wanted) {
        ([only], _) => Ok(Some(only.to_string())),
        ([], None) => Ok(None),
        _ => bail!("choose one of its cameras with --camera: {cameras:?}"),
    }
}
