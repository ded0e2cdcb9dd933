//! Taking over an arm, limp or holding, without moving it.

use std::time::Duration;

use firmware_bridge::bus::Bus;
use firmware_bridge::control_table::*;
use firmware_bridge::link::Link;
use tendon_motion::arm::*;

use crate::AttachError;
use crate::preflight::{self, Tables, retry};

/// Checks the arm, clears what another program left in it, and has it hold where it is.
pub fn attach<L: Link>(bus: &mut Bus<L>, purpose: Purpose) -> Result<Attached, AttachError> {
    preflight::identify(bus)?;
    let tables = preflight::read_tables(bus)?;
    preflight::check_settings(&tables)?;
    preflight::check_round_trip(bus, &tables)?;
    let tables = wait_until_still(bus, tables)?;
    preflight::check_twins(&tables, purpose == Purpose::Park)?;
    if purpose == Purpose::Work {
        preflight::check_health(&tables)?;
    }

    preflight::check_travel(&tables)?;

    let goals = JOINTS.each_ref().map(|joint| goal_that_holds(joint, &tables));
    let gripper = &tables[GRIPPER];
    let gripper_pwm =
        (gripper.get(GOAL_PWM) * gripper.get(TORQUE_ENABLE)).clamp(-gripper::MAX_PWM, 0);

    let describe = |tables: &Tables| Attached {
        goals: goals.map(angle_of),
        gripper_pwm,
        readings: preflight::readings(tables),
        temperature_limits: preflight::temperature_limits(tables),
        purpose,
    };
    if purpose == Purpose::Watch {
        return Ok(describe(&tables));
    }

    // In this order no step can start a move: goals before the profile that would slow a stale one,
    // and everything before torque.
    let mut writes: Vec<_> = (0..SERVO_COUNT).map(|index| (index, BUS_WATCHDOG, 0)).collect();
    for (joint, goal) in JOINTS.iter().zip(&goals) {
        let Model { p_gain, d_gain, .. } = joint.master().model;
        let mut settings = vec![
            (GOAL_POSITION, goal.0),
            (PROFILE_ACCELERATION, 0),
            (PROFILE_VELOCITY, 0),
            (GOAL_PWM, FULL_PWM),
        ];
        // New gains would shift a joint that is holding, and the sag correction copes with any.
        if holder(joint, &tables).is_none() {
            settings.extend([
                (POSITION_P_GAIN, p_gain),
                (POSITION_I_GAIN, 0),
                (POSITION_D_GAIN, d_gain),
            ]);
        }
        writes.extend(settings.iter().flat_map(|&(register, value)| {
            joint.servos.iter().map(move |&index| (index, register, value))
        }));
    }
    writes.push((GRIPPER, GOAL_PWM, gripper_pwm));
    writes.extend(
        (0..SERVO_COUNT)
            .filter(|&index| tables[index].get(HARDWARE_ERROR_STATUS) == 0)
            .map(|index| (index, TORQUE_ENABLE, 1)),
    );
    for (index, register, value) in writes {
        write_and_verify(bus, &SERVOS[index], register, value)?;
    }

    Ok(describe(&preflight::read_tables(bus)?))
}

/// Whether torque may be all that holds the arm up. An arm that cannot be read counts so.
pub fn could_fall<L: Link>(bus: &mut Bus<L>) -> Result<bool, AttachError> {
    if preflight::roll_call(bus)?.contains(&None) {
        return Ok(true);
    }
    let readings = preflight::readings(&preflight::read_tables(bus)?);
    let is_powered = readings.servos[..GRIPPER].iter().any(|servo| servo.torque_on);
    Ok(is_powered && !poses::is_on_cradle(&readings.joints()))
}

/// Turns torque off on every servo that answers, wherever the arm is. It falls unless supported.
pub fn release<L: Link>(bus: &mut Bus<L>) -> Result<(), AttachError> {
    let models = preflight::roll_call(bus)?;
    if models.iter().all(Option::is_none) {
        return Err(AttachError::Silence);
    }
    let mut answering = SERVOS.iter().zip(models).filter(|(_, model)| model.is_some());
    answering.try_for_each(|(servo, _)| write_and_verify(bus, servo, TORQUE_ENABLE, 0))
}

/// Another program's profile may still be carrying the arm to its last goal.
fn wait_until_still<L: Link>(bus: &mut Bus<L>, mut before: Tables) -> Result<Tables, AttachError> {
    let give_up = bus.now() + Duration::from_secs(5);
    while bus.now() < give_up {
        bus.discard_until(bus.now() + Duration::from_millis(100))?;
        let after = preflight::read_tables(bus)?;
        if (0..GRIPPER).all(|index| {
            after[index].get(PRESENT_POSITION).abs_diff(before[index].get(PRESENT_POSITION)) <= 1
        }) {
            return Ok(after);
        }
        before = after;
    }
    Err(AttachError::StillMoving)
}

/// A servo of `joint` that is holding it up.
fn holder(joint: &Joint, tables: &Tables) -> Option<usize> {
    let holds = |index: &usize| {
        tables[*index].get(TORQUE_ENABLE) != 0
            && tables[*index].get(POSITION_P_GAIN) >= joint.master().model.p_gain / 4
    };
    joint.servos.iter().copied().find(holds)
}

fn goal_that_holds(joint: &Joint, tables: &Tables) -> Ticks {
    let (low, high) = joint.travel;
    let position = tables[joint.servos[0]].get(PRESENT_POSITION);
    // Keep the held goal, not the measured angle: gravity holds the joint below its goal, so
    // copying the measurement would drop it by the same sag again.
    let held = holder(joint, tables).map(|index| tables[index].get(GOAL_POSITION));
    let goal = held
        .filter(|goal| f64::from(goal.abs_diff(position)) * RADIANS_PER_TICK <= MAX_SAG)
        .unwrap_or(position);
    Ticks(goal).clamp(low, high)
}

/// Acknowledgements can be switched off, so the value is read back.
fn write_and_verify<L: Link>(
    bus: &mut Bus<L>,
    servo: &'static ServoSpec,
    register: Register,
    value: i32,
) -> Result<(), AttachError> {
    for _ in 0..4 {
        bus.sync_write(register, [(servo.id, value)])?;
        let block = &mut [0; 4][..register.size];
        retry(bus, |bus, deadline| bus.read(servo.id, register.address, block, deadline))?;
        if register.extract(register.address, block) == Some(value) {
            return Ok(());
        }
    }
    Err(AttachError::NotAccepted { servo, register: register.name, value })
}
