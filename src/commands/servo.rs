//! `tendon servo`

use std::path::PathBuf;
use std::str::FromStr;

use anyhow::Context;
use firmware_bridge::control_table::{BAUD_RATES, Register};
use serde_json::json;
use tendon_driver::maintenance::{Address, Registers, Workbench, register_named};
use tendon_motion::arm::{BAUD, SERVOS};

use crate::terminal::{Exit, Output, confirm_by_line};

#[derive(clap::Args)]
pub struct Args {
    /// The arm's serial port
    #[arg(long, value_name = "DEVICE", global = true)]
    port: Option<PathBuf>,
    /// The servo's bit rate [default: 1000000; for scan, every rate]
    #[arg(long, value_name = "N", global = true, value_parser = bit_rate)]
    baud: Option<u32>,
    /// Change the EEPROM without asking
    #[arg(long, global = true)]
    yes: bool,
    /// You are holding the arm, so a servo may lose or change its torque
    #[arg(long, global = true)]
    supported: bool,
    #[command(subcommand)]
    command: Command,
}

/// SERVO is an id, or a name such as `elbow_shadow`.
#[derive(clap::Subcommand)]
enum Command {
    /// List the servos on the bus. It writes nothing
    Scan,
    /// Show one register, or all
    Read {
        servo: ServoId,
        #[arg(value_parser = register_named)]
        register: Option<Register>,
    },
    /// Change one register. The EEPROM is backed up first
    Write {
        servo: ServoId,
        #[arg(value_parser = register_named)]
        register: Register,
        #[arg(allow_negative_numbers = true)]
        value: i32,
    },
    /// Restart a servo, which clears its hardware error and leaves it limp
    Reboot { servo: ServoId },
    /// Give a new or changed servo the profile's settings
    Provision { servo: ServoId },
    /// Put a backup's settings back
    Restore { servo: ServoId, backup: PathBuf },
}

#[derive(Clone, Copy)]
struct ServoId(u8);

impl FromStr for ServoId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.replace('-', "_");
        let named = SERVOS.iter().find(|servo| servo.name.eq_ignore_ascii_case(&name));
        let id = named.map(|servo| servo.id).or(text.parse().ok().filter(|id| *id <= 252));
        let names = SERVOS.each_ref().map(|servo| servo.name).join(", ");
        id.map(Self).ok_or_else(|| format!("expected an id up to 252, or one of {names}"))
    }
}

fn bit_rate(text: &str) -> Result<u32, String> {
    let baud = text.parse().ok().filter(|baud| BAUD_RATES.contains(baud));
    baud.ok_or_else(|| format!("expected one of {BAUD_RATES:?}"))
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let port = args.port.context("name the arm's port with --port; `tendon doctor` finds it")?;
    let mut bench = Workbench::open(&port)?;
    let at = |ServoId(id)| Address { id, baud: args.baud.unwrap_or(BAUD) };
    let confirm = &|| args.yes || confirm_by_line("Write this to the EEPROM? [y/N]\n");
    match args.command {
        Command::Scan => output.show(&bench.scan(args.baud)?),
        Command::Read { servo, register } => {
            output.show(&Registers::of(&bench.read(at(servo))?, register))
        }
        Command::Write { servo, register, value } => {
            output.show(&bench.write(at(servo), (register, value), args.supported, confirm)?)
        }
        Command::Reboot { servo } => {
            bench.reboot(at(servo), args.supported)?;
            let words = format!("Servo {} has restarted, with torque off.", servo.0);
            output.report(&json!({ "id": servo.0, "rebooted": true }), words)
        }
        Command::Provision { servo } => output.show(&bench.provision(at(servo), confirm)?),
        Command::Restore { servo, backup } => {
            output.show(&bench.restore(at(servo), &backup, confirm)?)
        }
    }
}
