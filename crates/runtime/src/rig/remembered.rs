//! Reads and stores the devices that a rig remembers.

use std::path::{Path, PathBuf};

use super::{Devices, Rig, choice, set_value};

impl Devices {
    /// Those of the rig that is `named`, or else of the usual one. Paths in it are from its folder.
    pub fn of_rig(named: Option<PathBuf>) -> anyhow::Result<Self> {
        let Some(path) = choice::find(named)? else { return Ok(Self::default()) };
        let devices = Rig::load(&path)?.devices;
        let folder = path.parent().unwrap_or(Path::new(""));
        let whole =
            |own: Option<PathBuf>| own.map(|own| folder.join(tendon_host::expand_home(own)));
        Ok(Self { port: whole(devices.port), model: whole(devices.model), ..devices })
    }

    /// Stores those that are given in that rig, which is started if need be. Returns its path.
    pub fn remember(&self, named: Option<PathBuf>) -> anyhow::Result<PathBuf> {
        let rig = choice::find(named)?.unwrap_or_else(Rig::default_path);
        let text = |path: &Option<PathBuf>| {
            let whole = path.as_ref().map(std::path::absolute).transpose()?;
            anyhow::Ok(whole.map(|path| path.display().to_string()))
        };
        let given = [
            ("port", text(&self.port)?),
            ("camera", self.camera.clone()),
            ("wrist_camera", self.wrist_camera.clone()),
            ("model", text(&self.model)?),
        ];
        Rig::update(&rig, |document| {
            for (key, value) in given.into_iter().filter_map(|(key, value)| Some((key, value?))) {
                set_value(document, "devices", key, value, "unless a flag names another");
            }
        })?;
        Ok(rig)
    }
}
