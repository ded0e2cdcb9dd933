//! One servo's registers, and their backup.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, ensure};
use firmware_bridge::control_table::*;
use serde::{Deserialize, Serialize};

const BACKUP_VERSION: u32 = 1;

/// A servo on the bus.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Address {
    pub id: u8,
    pub baud: u32,
}

/// A servo's control table, as read at one moment.
pub struct Snapshot {
    /// Where it was read.
    pub address: Address,
    pub(super) block: Vec<u8>,
}

impl Snapshot {
    /// A register's value.
    pub fn get(&self, register: Register) -> i32 {
        register.extract(0, &self.block).unwrap_or_default()
    }

    /// Those of `wanted` that differ, with the id and bit rate last since they move the servo.
    pub fn changes(
        &self,
        wanted: impl IntoIterator<Item = (Register, i32)>,
    ) -> Vec<(Register, i32)> {
        let mut changes: Vec<_> =
            wanted.into_iter().filter(|(register, value)| self.get(*register) != *value).collect();
        changes.sort_by_key(|(register, _)| (*register == BAUD_RATE, *register == ID));
        changes
    }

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
        let backup: Backup = serde_json::from_str(&tendon_host::read_text(path, 64 * 1024)?)
            .with_context(|| format!("{} is not a servo backup", path.display()))?;
        ensure!(
            backup.version == BACKUP_VERSION,
            "the backup is version {}; upgrade Tendon",
            backup.version
        );
        ensure!(
            backup.model == self.get(MODEL_NUMBER),
            "the backup is of model {}, and this servo is {}",
            backup.model,
            self.get(MODEL_NUMBER)
        );
        Ok(eeprom()
            .filter_map(|register| Some((register, *backup.registers.get(register.name)?)))
            .collect())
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
    let wanted = match plain(name) {
        effort if effort == "presentcurrent" || effort == "presentload" => {
            plain(PRESENT_EFFORT.name)
        }
        other => other,
    };
    let found = REGISTERS
        .iter()
        .find(|register| plain(register.name) == wanted || register.address.to_string() == wanted);
    found.copied().ok_or_else(|| "unknown register; `tendon servo read ID` lists them".into())
}
