//! The bus of an attached arm. It takes goals only from the gate.

use std::time::Duration;

use firmware_bridge::bus::{Bus, BusError};
use firmware_bridge::control_table::{GOAL_POSITION, GOAL_PWM, TORQUE_ENABLE};
use firmware_bridge::link::Link;
use tendon_motion::arm::{Attached, GRIPPER, JOINTS, Purpose, Readings, SERVO_COUNT, SERVOS};
use tendon_motion::safety::Approved;

use crate::AttachError;
use crate::attach::attach;
use crate::sensors::Sensors;

/// Reads all nine servos, and writes what the gate has approved. Nothing here allocates.
///
/// ```
/// # use {firmware_bridge::serial::SerialLink, tendon_driver::ServoBus};
/// fn pass_on(bus: &mut ServoBus<SerialLink>, approved: tendon_motion::safety::Approved) {
///     let _ = approved.goals();
///     bus.write(&approved);
/// }
/// ```
///
/// Approved goals cannot be changed,
///
/// ```compile_fail,E0616
/// fn change(mut approved: tendon_motion::safety::Approved) {
///     approved.goals[0].0 = 0;
/// }
/// ```
///
/// or made from others,
///
/// ```compile_fail,E0451
/// use tendon_motion::{arm::Ticks, safety::Approved};
/// fn forge(approved: Approved) -> Approved {
///     Approved { goals: [Ticks(0); 6], ..approved }
/// }
/// ```
///
/// or had from a gate that the controller does not hold,
///
/// ```compile_fail,E0603
/// use tendon_motion::safety::Gate;
/// ```
///
/// and the registers cannot be reached round them.
///
/// ```compile_fail,E0616
/// # use {firmware_bridge::serial::SerialLink, tendon_driver::ServoBus};
/// fn bypass(servos: &mut ServoBus<SerialLink>) {
///     let _ = &servos.bus;
/// }
/// ```
pub struct ServoBus<L> {
    bus: Bus<L>,
    sensors: Sensors,
}

impl<L: Link> ServoBus<L> {
    /// Takes the arm over where it is. `zero_offsets` is what each servo reads beyond the truth.
    pub fn attach(
        link: L,
        purpose: Purpose,
        zero_offsets: [i32; SERVO_COUNT],
    ) -> Result<(Self, Attached), AttachError> {
        let mut bus = Bus::new(link);
        let attached = attach(&mut bus, purpose)?.calibrated(&zero_offsets);
        let sensors = Sensors::new(attached.readings, zero_offsets);
        Ok((Self { bus, sensors }, attached))
    }

    /// Sends one tick's goals and PWM caps. A failure shows in the readings.
    pub fn write(&mut self, approved: &Approved) {
        self.sensors.readings.link_lost |= self.write_goals(approved).is_err();
    }

    /// Turns every servo's torque off.
    pub(crate) fn release(&mut self) {
        let off = SERVOS.iter().map(|servo| (servo.id, 0));
        self.sensors.readings.link_lost |= self.bus.sync_write(TORQUE_ENABLE, off).is_err();
    }

    pub(crate) fn now(&self) -> Duration {
        self.bus.now()
    }

    pub(crate) fn read(&mut self, deadline: Duration) -> Readings {
        self.sensors.read(&mut self.bus, deadline);
        self.sensors.readings
    }

    pub(crate) fn poll(&mut self, deadline: Duration) {
        self.sensors.poll(&mut self.bus, deadline);
    }

    fn write_goals(&mut self, approved: &Approved) -> Result<(), BusError> {
        let masters = || JOINTS.iter().map(|joint| joint.master().id);
        let goals: [i32; 6] = std::array::from_fn(|joint| {
            approved.goals()[joint].0 + self.sensors.zero_offsets[JOINTS[joint].servos[0]]
        });
        self.bus.sync_write(GOAL_POSITION, masters().zip(goals))?;
        if approved.shadow_offsets() != [0; 6] {
            // A shadow obeys its twin's goal too, so its own must come afterwards.
            let shadows = (0..6).filter_map(|joint| {
                let shadow = &SERVOS[*JOINTS[joint].servos.get(1)?];
                Some((shadow.id, goals[joint] + approved.shadow_offsets()[joint]))
            });
            self.bus.sync_write(GOAL_POSITION, shadows)?;
        }
        let gripper = (SERVOS[GRIPPER].id, approved.gripper_pwm());
        self.bus.sync_write(GOAL_PWM, masters().zip(approved.pwm_caps()).chain([gripper]))
    }
}
