//! The jogging screen.

use std::fmt::Write;

use tendon_motion::arm::{GRIPPER, JOINTS, SERVOS};
use tendon_record::text::printable;
use tendon_runtime::Robot;

use super::console;

const BAR: usize = 21;

/// Uses the terminal's other screen for as long as it lives.
pub struct Screen;

impl Screen {
    pub fn open() -> Self {
        console::draw("\x1b[?1049h\x1b[?25l".into());
        Self
    }

    pub fn draw(&self, robot: &Robot, chosen: usize, heading: &str, footer: &str) {
        let report = robot.arm.latest();
        let servos = &report.readings.servos;
        let angles = report.readings.joints();
        let effort = |indices: &[usize]| {
            let amps: f64 = indices
                .iter()
                .map(|&index| {
                    servos[index].torque.abs() * SERVOS[index].model.stall_current
                        / SERVOS[index].model.stall_torque
                })
                .sum();
            format!(
                "{amps:5.2} A  {:3} °C",
                indices.iter().map(|&index| servos[index].celsius).max().unwrap_or(0)
            )
        };
        let mut text = format!(
            "{heading}\n\n    {:13} {:>7}  {:^33}  current   heat\n",
            "joint", "angle", "range"
        );
        for (index, (joint, (low, high))) in
            JOINTS.iter().zip(robot.rig.limits.joint_range).enumerate()
        {
            let place = ((angles[index] - low) / (high - low) * (BAR - 1) as f64)
                .round()
                .clamp(0.0, (BAR - 1) as f64) as usize;
            let bar = format!("{}●{}", "─".repeat(place), "─".repeat(BAR - 1 - place));
            let [angle, low, high] = [angles[index], low, high].map(f64::to_degrees);
            let mark = if index == chosen { '>' } else { ' ' };
            let _ = writeln!(
                text,
                "{mark} {} {:13} {angle:6.1}°  {low:4.0}° {bar} {high:4.0}°  {}",
                index + 1,
                joint.name,
                effort(joint.servos)
            );
        }
        let [x, y, z, roll, pitch, yaw, opening] = report.measured_state().0;
        let _ = writeln!(
            text,
            "    {:13} {:6.0}%  {:33}  {}",
            "gripper",
            opening * 100.0,
            "",
            effort(&[GRIPPER])
        );
        let [roll, pitch, yaw] = [roll, pitch, yaw].map(f64::to_degrees);
        let _ = write!(
            text,
            "\ntool  x {x:.3}  y {y:.3}  z {z:.3} m   roll {roll:.0}°  pitch {pitch:.0}°  yaw {yaw:.0}°\n\n{footer}"
        );
        console::draw(format!("\x1b[H{}\x1b[J", printable(&text).replace('\n', "\x1b[K\n")));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        console::draw("\x1b[?25h\x1b[?1049l".into());
    }
}
