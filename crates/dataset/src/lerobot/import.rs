//! Adds a LeRobot dataset whose states are tool poses, an episode at a time.

use std::path::Path;

use anyhow::Context;

use super::info::{Info, Version};
use super::source::{Listed, Tasks};
use super::{v2, v3};
use crate::batch::{cores, share_out};
use crate::{Dataset, Fatal, Imported};

/// So many episodes show what a dataset's numbers mean.
const SURVEYED: usize = 20;

type Listing<'a> = Box<dyn Iterator<Item = anyhow::Result<Listed>> + Send + 'a>;

/// Adds every episode, seen from `camera`, or from the only one.
pub fn import(root: &Path, camera: Option<&str>, into: &Path) -> anyhow::Result<Imported> {
    let place = || format!("in the LeRobot dataset {}", root.display());
    let info = Info::read(root, camera).with_context(place)?;
    let tasks = tasks(&info).with_context(place)?;
    survey(&info).with_context(place)?;
    let dataset = Dataset::open_or_create(into)?;
    let view = info.camera.as_deref().unwrap_or_default().as_bytes();
    let tally = share_out(cores(), episodes(&info)?, info.total_episodes, |listed| match listed {
        Ok(Listed { name, source }) => {
            let added = source.and_then(|source| {
                let episode = source.episode(&info, &tasks)?;
                dataset.add_once(&name, episode, view, || source.pictures(&info))
            });
            (name, added)
        }
        Err(damaged_list) => (String::new(), Err(damaged_list.context(Fatal))),
    })?;
    let without_pictures = if info.camera.is_none() { tally.done } else { 0 };
    Ok(Imported { tally, without_pictures })
}

fn tasks(info: &Info) -> anyhow::Result<Tasks> {
    match info.version {
        Version::V2 => v2::tasks(info),
        Version::V3 => v3::tasks(info),
    }
}

fn episodes(info: &Info) -> anyhow::Result<Listing<'_>> {
    Ok(match info.version {
        Version::V2 => Box::new(v2::episodes(info)?),
        Version::V3 => Box::new(v3::episodes(info)?),
    })
}

/// Refuses the whole dataset if most episodes show another convention. The others share it, and
/// only happen not to show it.
fn survey(info: &Info) -> anyhow::Result<()> {
    let mut sound = 0;
    let mut faults = Vec::new();
    for listed in episodes(info)?.take(SURVEYED) {
        let Listed { name, source: Ok(source) } = listed? else { continue };
        match source.motion(info) {
            Ok(_) => sound += 1,
            Err(fault) => faults.push(fault.context(name)),
        }
    }
    if faults.len() > sound { Err(faults.swap_remove(0)) } else { Ok(()) }
}
