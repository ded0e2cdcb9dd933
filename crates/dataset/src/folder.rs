//! A dataset on disk: `dataset.json`, and a folder for each episode under `episodes`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tendon_host::{OutputFolder, WriteError};

use super::{Episode, Fatal, VERSION};

const MARK: &str = "dataset.json";
const EPISODES: &str = "episodes";
pub(super) const EPISODE: &str = "episode.json";
pub(super) const PICTURES: &str = "pictures";
pub(super) const WRIST_PICTURES: &str = "wrist_pictures";
const MAX_JSON_BYTES: u64 = 32 << 20;
const MAX_STEM_CHARACTERS: usize = 40;

#[derive(Serialize, Deserialize)]
struct Mark {
    version: u32,
}

/// Episodes are only ever added, each whole or not at all.
pub struct Dataset {
    episodes: PathBuf,
}

/// One episode's folder.
#[derive(derive_more::Display)]
#[display("{}", _0.file_name().unwrap_or_default().display())]
pub struct Stored(PathBuf);

impl Dataset {
    /// Whether `folder` is one.
    pub fn is_at(folder: &Path) -> bool {
        folder.join(MARK).exists()
    }

    /// Opens an existing one.
    pub fn open(folder: &Path) -> anyhow::Result<Self> {
        ensure!(
            Self::is_at(folder),
            "{} is not a dataset; make one with `tendon dataset record`, `tendon dataset import` or `tendon jog --demonstrate`",
            folder.display()
        );
        let Mark { version } = read_json(&folder.join(MARK))?;
        check_version(version).with_context(|| format!("in the dataset {}", folder.display()))?;
        Ok(Self { episodes: folder.join(EPISODES) })
    }

    /// Opens one, or makes it in a folder that is new or empty.
    pub fn open_or_create(folder: &Path) -> anyhow::Result<Self> {
        if !Self::is_at(folder) {
            // A hidden file may be another writer's, which is making the same dataset.
            let others = listed(folder).unwrap_or_default();
            ensure!(
                others.is_empty() || Self::is_at(folder),
                "{} holds other files; name a new folder for the dataset",
                folder.display()
            );
            let mark = serde_json::to_vec(&Mark { version: VERSION })?;
            tendon_host::write(&folder.join(MARK), &mark)?;
        }
        let dataset = Self::open(folder)?;
        fs::create_dir_all(&dataset.episodes).with_context(|| {
            format!("cannot write in {}; check its permissions", folder.display())
        })?;
        Ok(dataset)
    }

    /// Every episode, by name. There is at least one.
    pub fn episodes(&self) -> anyhow::Result<Vec<Stored>> {
        let folders = listed(&self.episodes).unwrap_or_default();
        let episodes: Vec<_> = folders.into_iter().filter(|f| f.is_dir()).map(Stored).collect();
        ensure!(
            !episodes.is_empty(),
            "{} is empty; record or import some",
            self.episodes.display()
        );
        Ok(episodes)
    }

    /// Whether an episode has this name.
    pub fn has(&self, name: &str) -> bool {
        self.episodes.join(name).exists()
    }

    /// Adds an episode under `stem` and a checksum, so that the same one is never added twice.
    /// `view` tells one camera's pictures from another's, without their being decoded. If the
    /// episode is there with no pictures, it gets these.
    pub fn add_once(
        &self,
        stem: &str,
        episode: Episode,
        view: &[u8],
        pictures: impl FnOnce() -> anyhow::Result<Vec<Vec<u8>>>,
    ) -> anyhow::Result<bool> {
        let own = name(stem, &episode, view)?;
        if self.has(&own) {
            return Ok(false);
        }
        let pictures = pictures()?;
        let bare = Stored(self.episodes.join(name(stem, &episode, &[])?));
        let earlier = bare.0.exists().then(|| bare.episode()).transpose()?;
        let Some(earlier) = earlier.filter(|earlier| earlier.picture_bytes.is_empty()) else {
            return self.add(&own, episode, &pictures, &[]);
        };
        // The stored one keeps any notes that were written into it.
        bare.write_bytes(PICTURES, &pictures.concat())?;
        bare.write(EPISODE, &Episode { picture_bytes: lengths(&pictures), ..earlier })?;
        fs::rename(&bare.0, self.episodes.join(own)).context(Fatal)?;
        Ok(true)
    }

    /// What the episodes that were added under one of these stems are called without pictures.
    pub(super) fn bare_names(&self, stems: impl Iterator<Item = String>) -> HashSet<String> {
        let stems: HashSet<_> = stems.map(|stem| plain_stem(&stem)).collect();
        let bare_name = |stored: Stored| {
            let own = stored.to_string();
            let (stem, _) = own.rsplit_once('-').filter(|(stem, _)| stems.contains(*stem))?;
            name(stem, &stored.episode().ok()?, &[]).ok()
        };
        self.episodes().into_iter().flatten().filter_map(bare_name).collect()
    }

    /// Adds an episode with its encoded pictures. False if the name is taken. Without a wrist
    /// camera, `wrist` is empty.
    pub fn add(
        &self,
        name: &str,
        mut episode: Episode,
        pictures: &[Vec<u8>],
        wrist: &[Vec<u8>],
    ) -> anyhow::Result<bool> {
        episode.picture_bytes = lengths(pictures);
        episode.wrist_picture_bytes = lengths(wrist);
        episode.check()?;
        if self.has(name) {
            return Ok(false);
        }
        let path = self.episodes.join(name);
        let json = serde_json::to_vec(&episode)?;
        let write = || {
            let folder = OutputFolder::begin(&path)?;
            let mut files = vec![(PICTURES, pictures.concat()), (EPISODE, json)];
            files.extend((!wrist.is_empty()).then(|| (WRIST_PICTURES, wrist.concat())));
            for (file, bytes) in files {
                fs::write(folder.partial().join(file), bytes).map_err(WriteError::at(&path))?;
            }
            folder.commit()
        };
        match write() {
            Ok(()) => Ok(true),
            // Another process was given the same episode.
            Err(WriteError::Taken(_)) => Ok(false),
            Err(error) => Err(error).context(Fatal),
        }
    }
}

/// `stem`, and a checksum of the episode and of `view`.
pub(super) fn name(stem: &str, episode: &Episode, view: &[u8]) -> anyhow::Result<String> {
    let content = (&episode.instruction, &episode.states, &episode.actions);
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(&serde_json::to_vec(&content)?);
    checksum.update(view);
    Ok(format!("{}-{:08x}", plain_stem(stem), checksum.finalize()))
}

fn lengths(pictures: &[Vec<u8>]) -> Vec<u32> {
    pictures.iter().map(|picture| picture.len() as u32).collect()
}

fn plain_stem(stem: &str) -> String {
    let plain = |c: char| if c.is_alphanumeric() { c } else { '-' };
    stem.chars().map(plain).take(MAX_STEM_CHARACTERS).collect()
}

impl Stored {
    /// Reads and checks it.
    pub fn episode(&self) -> anyhow::Result<Episode> {
        let episode: Episode = read_json(&self.0.join(EPISODE))?;
        episode.check()?;
        Ok(episode)
    }

    pub(super) fn checksum_of(&self, name: &str) -> anyhow::Result<u32> {
        Ok(crc32fast::hash(&fs::read(self.path(name))?))
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(super) fn remove(&self, name: &str) -> anyhow::Result<()> {
        let path = self.0.join(name);
        if path.exists() { fs::remove_file(path).context(Fatal) } else { Ok(()) }
    }

    /// A file that was made from the episode, or `None` if there is none yet.
    pub(super) fn read<T: DeserializeOwned>(&self, name: &str) -> anyhow::Result<Option<T>> {
        let path = self.0.join(name);
        if !path.exists() {
            return Ok(None);
        }
        let text = tendon_host::read_text(&path, MAX_JSON_BYTES)?;
        let damaged = || format!("{} is damaged; mend it, or delete it", path.display());
        check_version(serde_json::from_str::<Mark>(&text).with_context(damaged)?.version)?;
        serde_json::from_str(&text).map(Some).with_context(damaged)
    }

    pub(super) fn write(&self, name: &str, fields: &impl Serialize) -> anyhow::Result<()> {
        self.write_bytes(name, &serde_json::to_vec(fields)?)
    }

    pub(super) fn write_bytes(&self, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
        tendon_host::write(&self.path(name), bytes).context(Fatal)
    }
}

fn check_version(version: u32) -> anyhow::Result<()> {
    ensure!(
        version == VERSION,
        "it is version {version}, and this Tendon reads {VERSION}; upgrade Tendon"
    );
    Ok(())
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> anyhow::Result<T> {
    serde_json::from_str(&tendon_host::read_text(path, MAX_JSON_BYTES)?)
        .with_context(|| format!("{} is damaged; mend it, or copy it again", path.display()))
}

/// What is in a folder and not hidden, by name.
pub(super) fn listed(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let entries =
        entries.with_context(|| format!("cannot list {}; check the path", folder.display()))?;
    let shown = entries.iter().filter(|e| !e.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = shown.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}
