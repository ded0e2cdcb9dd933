//! Fetches files from the Hugging Face hub into its standard cache, all from one commit.

mod client;

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use hf_hub::{Cache, CacheRepo, Repo, RepoType};
use serde::{Deserialize, Serialize};

pub use client::https;

use super::{
    ConvertError, Monitor,
    checkpoint::{INDEX, shard_names},
    files::{check_disk, read_json},
};
use client::{Client, Remote, is_word, setting};

const MAIN: &str = "main";

/// One repository on the hub.
pub struct Hub {
    pub name: String,
    cache: Cache,
    client: Client,
}

/// A repository at one commit.
pub struct Snapshot<'a> {
    hub: &'a Hub,
    pub commit: String,
    /// All its files, fetched or not.
    pub names: Vec<String>,
    /// Where the fetched ones are.
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Listing {
    sha: String,
    siblings: Vec<Sibling>,
}

#[derive(Serialize, Deserialize)]
struct Sibling {
    rfilename: String,
}

impl Hub {
    pub fn named(source: &Path) -> Result<Self, ConvertError> {
        let name = source.to_str().unwrap_or_default();
        match name.split_once('/') {
            Some((owner, model)) if is_word(owner) && is_word(model) && !source.exists() => {
                Ok(Self::at(name))
            }
            _ => Err(ConvertError::NoSource(source.into())),
        }
    }

    /// With the settings that the hub's own Python client would take.
    pub fn at(name: &str) -> Self {
        let home = setting("HF_HOME").map_or_else(|| user_cache().join("huggingface"), Into::into);
        let usual = Cache::new(home.join("hub"));
        let client = Client::new(setting("HF_TOKEN").or_else(|| usual.token()));
        let cache = setting("HF_HUB_CACHE").map_or(usual, |path| Cache::new(path.into()));
        Self { name: name.into(), cache, client }
    }

    /// For what Tendon makes of this repository, which has no place in the hub's cache.
    pub fn own_folder(&self) -> PathBuf {
        user_cache().join("tendon/checkpoints").join(self.name.replace('/', "--"))
    }

    /// The folder of `main` as it was last fetched, by any program. It may lack some files.
    pub fn cached_folder(&self) -> Option<PathBuf> {
        self.repo(MAIN).get("")
    }

    /// Asks the hub which commit `revision` is. Where it cannot be reached, its last answer stands.
    pub fn snapshot(&self, revision: Option<&str>) -> Result<Snapshot<'_>, ConvertError> {
        let revision = revision.unwrap_or(MAIN);
        let invalid = |problem: &str| ConvertError::invalid(self.name.as_ref(), problem);
        if !revision.split('/').all(is_word) {
            return Err(invalid(&format!("{revision:?} is not a branch, a tag or a commit")));
        }
        let escaped = revision.replace('/', "%2F");
        let saved = self.own_folder().join(format!("{escaped}.listing.json"));
        let asked = self.client.json(&format!("api/models/{}/revision/{escaped}", self.name));
        let listing: Listing = match asked {
            Err(ConvertError::Unreachable { .. }) if saved.exists() => read_json(&saved)?,
            // Under a folder that exists, it may be a mistyped path.
            Err(error) if Path::new(&self.name).parent().is_some_and(Path::is_dir) => {
                let name = self.name.clone();
                return Err(ConvertError::NoSourceHere { name, problem: error.to_string() });
            }
            asked => asked?,
        };
        if !is_word(&listing.sha) {
            return Err(invalid("the hub names no commit for it"));
        }
        let repo = self.repo(revision);
        let folder = repo.pointer_path(&listing.sha);
        let unwritable = |cause| ConvertError::write(&folder, cause);
        fs::create_dir_all(&folder).map_err(unwritable)?;
        repo.create_ref(&listing.sha).map_err(unwritable)?;
        tendon_host::write(&saved, &serde_json::to_vec(&listing).expect("plain data"))?;
        let names = listing.siblings.into_iter().map(|file| file.rfilename).collect();
        Ok(Snapshot { hub: self, commit: listing.sha, names, folder })
    }

    fn repo(&self, revision: &str) -> CacheRepo {
        self.cache.repo(Repo::with_revision(self.name.clone(), RepoType::Model, revision.into()))
    }
}

impl Snapshot<'_> {
    /// Fetches those that are missing, if the disk has room for them all.
    pub fn fetch(&self, names: &[impl AsRef<str>], monitor: &Monitor) -> Result<(), ConvertError> {
        let Hub { name: repository, client, .. } = self.hub;
        let blobs = self.folder.ancestors().nth(2).expect("the repository's folder").join("blobs");
        let mut missing: Vec<(PathBuf, Remote)> = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            let link = self.folder.join(name);
            if !link.exists() {
                monitor.check()?;
                let path = format!("{repository}/resolve/{}/{name}", self.commit);
                missing.push((link, client.describe(&path)?));
            }
        }
        let needed = missing.iter().map(|(_, remote)| remote.bytes_lacking_in(&blobs));
        check_disk(&self.folder, needed.fold(0, u64::saturating_add))?;
        for (link, remote) in missing {
            client.download(&remote, &blobs, monitor)?;
            // One whose blob was deleted may be in the way, and another program may be quicker.
            let _ = fs::remove_file(&link);
            symlink(Path::new("../../blobs").join(&remote.tag), &link)
                .or_else(|cause| if link.exists() { Ok(()) } else { Err(cause) })
                .map_err(|cause| ConvertError::write(&link, cause))?;
        }
        Ok(())
    }

    pub fn fetch_if_there(&self, name: &str, monitor: &Monitor) -> Result<(), ConvertError> {
        let is_there = self.names.iter().any(|own| own == name);
        if is_there { self.fetch(&[name], monitor) } else { Ok(()) }
    }

    /// Fetches the safetensors shards, and their index.
    pub fn fetch_weights(&self, monitor: &Monitor) -> Result<(), ConvertError> {
        self.fetch_if_there(INDEX, monitor)?;
        self.fetch(&Vec::from_iter(shard_names(&self.folder)?), monitor)
    }
}

fn user_cache() -> PathBuf {
    let usual = || env::home_dir().unwrap_or_default().join(".cache");
    setting("XDG_CACHE_HOME").map_or_else(usual, PathBuf::from)
}
