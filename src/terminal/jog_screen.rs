//! The jogging screen.

use tendon_motion::arm::{GRIPPER, JOINTS, SERVOS};
use tendon_record::text::printable;
use tendon_runtime::Robot;

use super::console;

/// Switches to the terminal's other screen, and hides the cursor.
pub const ENTER: &str = "\x1b[?1049h\x1b[?25l";
pub const LEAVE: &str = "\x1b[?25h\x1b[?1049l";
const BAR: usize = 21;

pub fn draw(robot: &Robot, chosen: usize, heading: &str, footer: &str) {
    let report = robot.arm.latest();
    let servos = &report.readings.servos;
    let angles = report.readings.joints();
    let current = |&index: &usize| {
        let model = &SERVOS[index].model;
        servos[index].torque.abs() * model.stall_current / model.stall_torque
    };
    let effort = |indices: &[usize]| {
        let amps: f64 = indices.iter().map(current).sum();
        let celsius = indices.iter().map(|&index| servos[index].celsius).max().unwrap_or(0);
        format!("{amps:5.2} A  {celsius:3} °C")
    };
    let mut text = format!("{heading}\n\n");
    text += &format!("    {:13} {:>7}  {:^33}  current   heat\n", "joint", "angle", "range");
    for (index, joint) in JOINTS.iter().enumerate() {
        let (low, high) = robot.rig.limits.joint_range[index];
        let place = (angles[index] - low) / (high - low) * (BAR - 1) as f64;
        let place = place.round().clamp(0.0, (BAR - 1) as f64) as usize;
        let bar = format!("{}●{}", "─".repeat(place), "─".repeat(BAR - 1 - place));
        let [angle, low, high] = [angles[index], low, high].map(f64::to_degrees);
        let mark = if index == chosen { '>' } else { ' ' };
        text += &format!("{mark} {} {:13} {angle:6.1}°  ", index + 1, joint.name);
        text += &format!("{low:4.0}° {bar} {high:4.0}°  {}\n", effort(joint.servos));
    }
    let [x, y, z, roll, pitch, yaw, opening] = report.measured_state().0;
    let percent = opening * 100.0;
    text += &format!("    {:13} {percent:6.0}%  {:33}  {}\n", "gripper", "", effort(&[GRIPPER]));
    let [roll, pitch, yaw] = [roll, pitch, yaw].map(f64::to_degrees);
    text += &format!("\ntool  x {x:.3}  y {y:.3}  z {z:.3} m   ");
    text += &format!("roll {roll:.0}°  pitch {pitch:.0}°  yaw {yaw:.0}°\n\n{footer}");
    console::draw(format!("\x1b[H{}\x1b[J", printable(&text).replace('\n', "\x1b[K\n")));
}
