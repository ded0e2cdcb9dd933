//! The monitors, with a gate to watch and an arm whose readings a test sets.

use crate::arm::{JOINTS, Joints, Reading, Readings, ticks_of};
use crate::kinematics::loads;
use crate::safety::{Cause, Gate, Limits, Monitors, SetPoint};

pub struct Watch {
    pub gate: Gate,
    pub monitors: Monitors,
    pub readings: Readings,
}

impl Watch {
    /// A healthy arm holding `joints`.
    pub fn at(joints: Joints) -> Self {
        Self::under(Limits::default(), joints)
    }

    pub fn under(limits: Limits, joints: Joints) -> Self {
        let healthy = Reading { volts: 12.0, celsius: 30, torque_on: true, ..Reading::default() };
        let mut watch = Self {
            gate: Gate::new(limits, &SetPoint { joints, correction: [0.0; 6] }),
            monitors: Monitors::new([80, 80, 80, 80, 80, 80, 80, 72, 72]),
            readings: Readings { servos: [healthy; 9], ..Readings::default() },
        };
        watch.measure(joints);
        watch
    }

    pub fn measure(&mut self, joints: Joints) {
        for (joint, spec) in JOINTS.iter().enumerate() {
            for &servo in spec.servos {
                self.readings.servos[servo].position = ticks_of(joints[joint]);
                self.readings.servos[servo].torque =
                    loads(&joints).gravity[joint] / spec.servos.len() as f64;
            }
        }
    }

    /// Brings `joint` smoothly up to `speed`, with the arm following.
    pub fn speed_up(&mut self, joint: usize, speed: f64) {
        for tick in 1..100 {
            self.ask(joint, speed * (f64::from(tick) / 20.0).min(1.0));
            self.measure(self.gate.set_point().joints);
            assert_eq!((self.tick(0), self.monitors.touch()), (None, None));
        }
    }

    /// Moves the set-point on by one tick at `speed`.
    pub fn ask(&mut self, joint: usize, speed: f64) {
        let mut set_point = self.gate.set_point();
        set_point.joints[joint] += speed * 0.01;
        self.gate.advance(&set_point).unwrap();
    }

    pub fn tick(&mut self, missed_cycles: u32) -> Option<Cause> {
        self.monitors.update(&self.gate, &self.readings, missed_cycles);
        self.monitors.fault()
    }
}
