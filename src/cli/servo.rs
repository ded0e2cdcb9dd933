//! `tendon servo`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use firmware_bridge::control_table::*;
use serde_json::{Map, json};
use tendon::runner::maintenance::{Address, Snapshot, Workbench, register_named};
use tendon_motion::arm::{BAUD, SERVOS};

use super::operator::is_yes;
use super::{Exit, Output, console};

/// The only registers in RAM that may be written. None of them is a goal.
const SETTINGS_IN_RAM: [Register; 10] = [
    LED,
    STATUS_RETURN_LEVEL,
    VELOCITY_I_GAIN,
    VELOCITY_P_GAIN,
    POSITION_D_GAIN,
    POSITION_I_GAIN,
    POSITION_P_GAIN,
    BUS_WATCHDOG,
    PROFILE_ACCELERATION,
    PROFILE_VELOCITY,
];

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
        #[arg(value_parser = servo_id)]
        servo: u8,
        #[arg(value_parser = register_named)]
        register: Option<Register>,
    },
    /// Change one register. The EEPROM is backed up first
    Write {
        #[arg(value_parser = servo_id)]
        servo: u8,
        #[arg(value_parser = register_named)]
        register: Register,
        #[arg(allow_negative_numbers = true)]
        value: i32,
    },
    /// Restart a servo, which clears its hardware error and leaves it limp
    Reboot {
        #[arg(value_parser = servo_id)]
        servo: u8,
    },
    /// Give a new or changed servo the profile's settings
    Provision {
        #[arg(value_parser = servo_id)]
        servo: u8,
    },
    /// Put a backup's settings back
    Restore {
        #[arg(value_parser = servo_id)]
        servo: u8,
        backup: PathBuf,
    },
}

fn servo_id(text: &str) -> Result<u8, String> {
    let named = SERVOS
        .iter()
        .find(|servo| servo.name.eq_ignore_ascii_case(&text.replace('-', "_")))
        .map(|servo| servo.id);
    named.or(text.parse().ok().filter(|id| *id <= 252)).ok_or_else(|| {
        format!(
            "expected an id up to 252, or one of {}",
            SERVOS.each_ref().map(|servo| servo.name).join(", ")
        )
    })
}

fn bit_rate(text: &str) -> Result<u32, String> {
    text.parse()
        .ok()
        .filter(|baud| BAUD_RATES.contains(baud))
        .ok_or_else(|| format!("expected one of {BAUD_RATES:?}"))
}

pub fn run(args: Args, output: &Output) -> anyhow::Result<Exit> {
    let mut bench = Workbench::open(
        args.port
            .as_deref()
            .context("name the arm's port with --port; `tendon doctor` finds it")?,
    )?;
    let at = |id| Address { id, baud: args.baud.unwrap_or(BAUD) };
    match args.command {
        Command::Scan => scan(&mut bench, args.baud, output)?,
        Command::Read { servo, register } => read(&bench.read(at(servo))?, register, output)?,
        Command::Write { servo, register, value } => {
            let servo = bench.read(at(servo))?;
            check_write(register, value)?;
            let is_harmless = [LED, STATUS_RETURN_LEVEL].contains(&register);
            if register.address >= RAM_START && !is_harmless && !args.supported {
                ensure!(
                    !bench.reaches_torque(&servo),
                    "this could drop or move the arm; run `tendon park` first, or hold the arm and add --supported"
                );
            }
            change(&mut bench, &servo, vec![(register, value)], args.yes, output)?;
        }
        Command::Reboot { servo } => {
            let is_limp = bench.read(at(servo))?.get(TORQUE_ENABLE) == 0;
            ensure!(
                is_limp || args.supported,
                "servo {servo} is holding, and a reboot would let go; run `tendon park` first, or hold the arm and add --supported"
            );
            bench.reboot(at(servo))?;
            output.report(
                &json!({ "id": servo, "rebooted": true }),
                format_args!("Servo {servo} has restarted, with torque off."),
            )?;
        }
        Command::Provision { servo } => {
            let index = SERVOS
                .iter()
                .position(|spec| spec.id == servo)
                .context("the profile has ids 1 to 9")?;
            let servo = bench.find_replacement(index)?;
            let settings = bench.profile_settings(index, &servo)?;
            change(&mut bench, &servo, settings, args.yes, output)?;
        }
        Command::Restore { servo, ref backup } => {
            let servo = bench.read(at(servo))?;
            change(&mut bench, &servo, servo.settings_from(backup)?, args.yes, output)?;
        }
    }
    Ok(Exit::Normal)
}

fn scan(bench: &mut Workbench, only: Option<u32>, output: &Output) -> anyhow::Result<()> {
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for baud in BAUD_RATES.into_iter().filter(|baud| only.is_none_or(|only| only == *baud)) {
        for (Address { id, baud }, number) in bench.scan(baud)? {
            let model = [XM430_W350, XL430_W250]
                .iter()
                .find(|model| model.number == number)
                .map_or_else(|| format!("model {number}"), |model| model.name.into());
            let name =
                SERVOS.iter().find(|servo| servo.id == id && baud == BAUD).map(|servo| servo.name);
            lines.push(format!(
                "id {id:3}  {baud:7} bit/s  {model}  {}",
                name.unwrap_or("not in the profile")
            ));
            rows.push(json!({ "id": id, "baud": baud, "model": number, "name": name }));
        }
    }
    ensure!(
        !rows.is_empty(),
        "no servo answers; check that the 12 V supply is on and the servo cable is in the adapter"
    );
    output.report(&json!({ "servos": rows }), lines.join("\n"))
}

fn read(servo: &Snapshot, only: Option<Register>, output: &Output) -> anyhow::Result<()> {
    let registers =
        || REGISTERS.iter().copied().filter(|register| only.is_none_or(|only| only == *register));
    let values: Map<_, _> = registers()
        .map(|register| (register.name.to_owned(), servo.get(register).into()))
        .collect();
    let lines: Vec<_> = registers()
        .map(|register| {
            format!("{:3}  {:24} {}", register.address, register.name, servo.get(register))
        })
        .collect();
    output.report(&json!({ "id": servo.address.id, "registers": values }), lines.join("\n"))
}

fn check_write(register: Register, value: i32) -> anyhow::Result<()> {
    ensure!(register.writable, "{} is read-only", register.name);
    let fits = register.extract(register.address, &register.encode(value).collect::<Vec<_>>())
        == Some(value);
    ensure!(fits, "{value} does not fit in {}, which has {} bytes", register.name, register.size);
    // The EEPROM takes writes only with torque off. Torque on would send a servo to a stale goal.
    let is_allowed = register.address < RAM_START
        || SETTINGS_IN_RAM.contains(&register)
        || (register == TORQUE_ENABLE && value == 0);
    ensure!(is_allowed, "that would move the arm past every limit check; use `tendon jog`");
    Ok(())
}

fn change(
    bench: &mut Workbench,
    servo: &Snapshot,
    wanted: Vec<(Register, i32)>,
    yes: bool,
    output: &Output,
) -> anyhow::Result<()> {
    let (id, changes) = (servo.address.id, servo.changes(wanted));
    for (register, value) in &changes {
        output.note(format_args!(
            "servo {id}: {} {} → {value}",
            register.name,
            servo.get(*register)
        ));
    }
    let mut backup = None;
    if changes.iter().any(|(register, _)| register.address < RAM_START) {
        ensure!(
            servo.get(TORQUE_ENABLE) == 0,
            "the EEPROM is locked while the servo holds; run `tendon park`, or hold the arm and run `tendon park --release`"
        );
        ensure!(yes || is_confirmed()?, "nothing was written; answer y, or add --yes");
        let path = backup.insert(servo.back_up()?);
        output.note(format_args!(
            "The old settings are in {}; `tendon servo restore` puts them back.",
            path.display()
        ));
    }
    bench.apply(servo.address, &changes)?;
    let rows: Vec<_> = changes.iter().map(|(register, value)| json!({ "register": register.name, "from": servo.get(*register), "to": value })).collect();
    output.report(
        &json!({ "id": id, "changes": rows, "backup": backup }),
        if changes.is_empty() { "Nothing to change." } else { "Written, and read back." },
    )
}

fn is_confirmed() -> anyhow::Result<bool> {
    console::ask("Write this to the EEPROM? [y/N]\n");
    console::flush();
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(is_yes(&answer, false))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_goal_can_be_written_and_torque_only_goes_off() {
        let goals: Vec<_> = REGISTERS.iter().filter(|r| r.name.starts_with("Goal")).collect();
        assert_eq!(goals.len(), 4);
        for (register, value) in
            goals.into_iter().map(|goal| (*goal, 0)).chain([(TORQUE_ENABLE, 1)])
        {
            let refusal = check_write(register, value).unwrap_err().to_string();
            assert!(refusal.contains("tendon jog"), "{}", register.name);
        }
        for (register, value) in [(TORQUE_ENABLE, 0), (LED, 1), (RETURN_DELAY_TIME, 0)] {
            assert!(check_write(register, value).is_ok(), "{}", register.name);
        }
    }
}
