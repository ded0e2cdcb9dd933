//! What the work on a servo has found or done.

use std::path::PathBuf;

use derive_more::Display;
use firmware_bridge::control_table::*;
use itertools::Itertools;
use serde::{Serialize, Serializer};

use super::{Address, Snapshot};

/// The servos that answer.
#[derive(Display, Serialize)]
#[display("{}", servos.iter().map(Found::line).join("\n"))]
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

impl Found {
    fn line(&self) -> String {
        let Self { address: Address { id, baud }, model, name } = *self;
        let known = [XM430_W350, XL430_W250].into_iter().find(|known| known.number == model);
        let model = known.map_or_else(|| format!("model {model}"), |known| known.name.into());
        format!("id {id:3}  {baud:7} bit/s  {model}  {}", name.unwrap_or("not in the profile"))
    }
}

/// Some of a servo's registers.
#[derive(Display, Serialize)]
#[display("{}", registers.iter().map(line).join("\n"))]
pub struct Registers {
    id: u8,
    #[serde(serialize_with = "by_name")]
    registers: Vec<(Register, i32)>,
}

fn line((Register { address, name, .. }, value): &(Register, i32)) -> String {
    format!("{address:3}  {name:24} {value}")
}

fn by_name<S: Serializer>(values: &[(Register, i32)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(values.iter().map(|(register, value)| (register.name, value)))
}

impl Registers {
    /// All, or `only` one.
    pub fn of(servo: &Snapshot, only: Option<Register>) -> Self {
        let wanted = REGISTERS.iter().filter(|register| only.is_none_or(|only| only == **register));
        let registers = wanted.map(|&register| (register, servo.get(register))).collect();
        Self { id: servo.address.id, registers }
    }
}

/// What was written to a servo, and where its old settings are.
#[derive(Display, Serialize)]
#[display("{}", if changes.is_empty() { "Nothing to change." } else { "Written, and read back." })]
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
