//! One servo's registers, and their backup.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use firmware_bridge::control_table::*;
use serde::{Deserialize, Serialize};

use crate::preflight::Table;

const BACKUP_VERSION: u32 = 1;

/// A servo on the bus.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Address {
    pub id: u8,
    pub baud: u32,
}

/// A servo's control table, as read at one moment.
#[derive(derive_more::Deref)]
pub struct Snapshot {
    /// Where it was read.
    pub address: Address,
    #[deref]
    pub(super) table: Table,
}

impl Snapshot {
    /// Writes the EEPROM's settings to a new file in the user's state folder.
    pub fn back_up(&self) -> anyhow::Result<PathBuf> {
        let registers =
            eeprom().map(|register| (register.name.to_owned(), self.get(register))).collect();
        let backup = Backup { version: BACKUP_VERSION, model: self.get(MODEL_NUMBER), registers };
        let stamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let path = tendon_host::state_folder()
            .join(format!("servo-backups/{stamp}-id{}.json", self.address.id));
        tendon_host::write(&path, &serde_json::to_vec_pretty(&backup)?)?;
        Ok(path)
    }

    /// The settings in a backup of a servo of this model.
    pub fn settings_from(&self, path: &Path) -> anyhow::Result<Vec<(Register, i32)>> {
        let text = tendon_host::read_text(path, 64 * 1024)?;
        let Backup { version, model, registers } = serde_json::from_str(&text)
            .with_context(|| format!("{} is not a servo backup", path.display()))?;
        ensure!(version == BACKUP_VERSION, "the backup is version {version}; upgrade Tendon");
        let own = self.get(MODEL_NUMBER);
        ensure!(model == own, "the backup is of model {model}, and this servo is {own}");
        let saved = |register: Register| Some((register, *registers.get(register.name)?));
        Ok(eeprom().filter_map(saved).collect())
    }
}

#[derive(Serialize, Deserialize)]
struct Backup {
    version: u32,
    model: i32,
    registers: BTreeMap<String, i32>,
}

fn eeprom() -> impl Iterator<Item = Register> {
    REGISTERS.iter().copied().filter(|register| register.writable && register.address < RAM_START)
}

/// The register with the manual's name, in any case and with any separators, or with this address.
pub fn register_named(name: &str) -> Result<Register, String> {
    let plain = |name: &str| {
        name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
    };
    let mut wanted = plain(name);
    if wanted == "presentcurrent" || wanted == "presentload" {
        wanted = plain(PRESENT_EFFORT.name);
    }
    let found = REGISTERS
        .iter()
        .find(|register| plain(register.name) == wanted || register.address.to_string() == wanted);
    found.copied().ok_or_else(|| "unknown register; `tendon servo read ID` lists them".into())
}
