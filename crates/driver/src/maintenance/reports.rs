//! What the work on a servo has found or done.

use std::fmt::{self, Display};
use std::path::PathBuf;

use firmware_bridge::control_table::*;
use serde::Serialize;

use super::{Address, Snapshot};

/// The servos that answer.
#[derive(Serialize)]
pub struct Scan {
    pub(super) servos: Vec<Found>,
}

#[derive(Serialize)]
pub(super) struct Found {
    #[serde(flatten)]
    pub address: Address,
    pub model: u16,
    /// In the profile.
    pub name: Option<&'static str>,
}

impl Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = |&Found { address: Address { id, baud }, model, name }| {
            let known = [XM430_W350, XL430_W250].into_iter().find(|known| known.number == model);
            let model = known.map_or_else(|| format!("model {model}"), |known| known.name.into());
            format!("id {id:3}  {baud:7} bit/s  {model}  {}", name.unwrap_or("not in the profile"))
        };
        f.write_str(&self.servos.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// Some of a servo's registers.
#[derive(Serialize)]
pub struct Registers {
    id: u8,
    #[serde(serialize_with = "by_name")]
    registers: Vec<(Register, i32)>,
}

fn by_name<S: serde::Serializer>(
    values: &[(Register, i32)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(values.iter().map(|(register, value)| (register.name, value)))
}

impl Registers {
    /// All, or `only` one.
    pub fn of(servo: &Snapshot, only: Option<Register>) -> Self {
        let wanted = REGISTERS.iter().filter(|register| only.is_none_or(|only| only == **register));
        Self {
            id: servo.address.id,
            registers: wanted.map(|&register| (register, servo.get(register))).collect(),
        }
    }
}

impl Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line =
            |(Register { address, name, .. }, value): &_| format!("{address:3}  {name:24} {value}");
        f.write_str(&self.registers.iter().map(line).collect::<Vec<_>>().join("\n"))
    }
}

/// What was written to a servo, and where its old settings are.
#[derive(Serialize)]
pub struct Changes {
    pub(super) id: u8,
    pub(super) changes: Vec<Change>,
    pub(super) backup: Option<PathBuf>,
}

#[derive(Serialize)]
pub(super) struct Change {
    pub register: &'static str,
    pub from: i32,
    pub to: i32,
}

impl Display for Changes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(if self.changes.is_empty() {
            "Nothing to change."
        } else {
            "Written, and read back."
        })
    }
}
