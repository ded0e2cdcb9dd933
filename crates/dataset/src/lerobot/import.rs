//! Adds a LeRobot dataset whose states are tool poses, an episode at a time.

use std::path::Path;

use anyhow::Context;

use super::info::{Info, Version};
use super::source::Listed;
use super::{v2, v3};
use crate::batch::{cores, share_out};
use crate::{Dataset, Fatal, Tally};

/// So many episodes show what a dataset's numbers mean.
const SURVEYED: usize = 20;

type Listing<'a> = Box<dyn Iterator<Item = anyhow::Result<Listed>> + Send + 'a>;

/// Adds every episode, seen from `camera`, or from the only one. Also returns how many new ones
/// came with no pictures.
pub fn import(root: &Path, camera: Option<&str>, into: &Path) -> anyhow::Result<(Tally, usize)> {
    let place = || format!("in the LeRobot dataset {}", root.display());
    let info = Info::read(root, camera).with_context(place)?;
    let tasks = match info.version {
        Version::V2 => v2::tasks(&info).with_context(place)?,
        Version::V3 => v3::tasks(&info).with_context(place)?,
    };
    survey(&info).with_context(place)?;
    let dataset = Dataset::open_or_create(into)?;
    let view = info.camera.as_deref().unwrap_or_default().as_bytes();
    let damaged_list =
        |cause: anyhow::Error| Listed { name: String::new(), source: Err(cause.context(Fatal)) };
    let listed = episodes(&info)?.map(|listed| listed.unwrap_or_else(damaged_list));
    let tally = share_out(cores(), listed, info.total_episodes, |Listed { name, source }| {
        let source = source?;
        dataset.add_once(&name, source.episode(&info, &tasks)?, view, || source.pictures(&info))
    })?;
    let without_pictures = if info.camera.is_none() { tally.done } else { 0 };
    Ok((tally, without_pictures))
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
