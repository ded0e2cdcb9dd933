//! What the arm is doing, from its encoders and not from what it was asked.

use std::time::Duration;

use tendon_motion::arm::{SERVO_COUNT, SILENT_CYCLES};
use tendon_motion::control::Report;

/// A resting encoder flickers by a tick each way.
const MOVED_TICKS: i32 = 3;
/// The arm is at rest once no servo has moved for this long.
const STILL_FOR: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Activity {
    last: Option<Report>,
    /// Where the servos were when one last moved.
    anchor: [i32; SERVO_COUNT],
    moved_at: Option<Duration>,
    /// The move under way leads to the cradle.
    pub is_parking: bool,
}

impl Activity {
    pub fn follow(&mut self, report: &Report) {
        let positions = report.readings.servos.map(|servo| servo.position.0);
        let has_moved =
            positions.iter().zip(self.anchor).any(|(now, then)| (now - then).abs() >= MOVED_TICKS);
        if has_moved || self.last.is_none() {
            self.anchor = positions;
            self.moved_at = self.last.map(|_| report.time);
        }
        // The loop measures rest too, and the program may exit as soon as it has.
        let has_settled = report.settled && self.last.is_some_and(|last| !last.settled);
        self.moved_at.take_if(|then| has_settled || report.time.saturating_sub(*then) >= STILL_FOR);
        self.is_parking &= !report.settled;
        self.last = Some(*report);
    }

    pub fn is_moving(&self) -> bool {
        self.moved_at.is_some()
    }

    /// The words for the page, and their tone. `waits_for` is what keeps a healthy arm at rest.
    pub fn describe(&self, is_dry_run: bool, waits_for: Option<&str>) -> (String, &'static str) {
        let Some(report) = &self.last else { return ("Getting ready".into(), "") };
        let servos = &report.readings.servos;
        let is_unread =
            report.readings.link_lost || servos.iter().all(|servo| servo.missed >= SILENT_CYCLES);
        let rest = match report.readings.torque_on() {
            _ if is_unread => return ("No reading from the arm".into(), "bad"),
            _ if self.is_moving() => {
                return (if self.is_parking { "Parking" } else { "Moving" }.into(), "");
            }
            _ if report.released => return ("Parked, torque off".into(), ""),
            _ if is_dry_run => "at rest (dry run)",
            true => "holding",
            false => "at rest, without torque on every servo",
        };
        match (report.cause, waits_for) {
            (Some(cause), _) => (format!("Stopped ({cause}), {rest}"), "bad"),
            (None, waits_for) => {
                let waiting =
                    waits_for.map(|what| format!(", waiting for {what}")).unwrap_or_default();
                (format!("{}{}{waiting}", rest[..1].to_uppercase(), &rest[1..]), "")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tendon_motion::PERIOD;
    use tendon_motion::safety::Cause;

    use super::*;

    /// The words after half a second in which the waist follows `position`.
    fn after(activity: &mut Activity, report: &mut Report, position: fn(i32) -> i32) -> String {
        let start = report.readings.servos[0].position.0;
        for tick in 0..=50 {
            report.time += PERIOD;
            report.readings.servos[0].position.0 = start + position(tick);
            activity.follow(report);
        }
        activity.describe(false, Some("approval")).0
    }

    #[test]
    fn the_words_follow_the_encoders_whatever_the_latch_says() {
        let (activity, report) = (&mut Activity::default(), &mut Report::default());
        report.readings.servos.iter_mut().for_each(|servo| servo.torque_on = true);
        assert_eq!(
            after(activity, report, |tick| [0, 1, -1][tick as usize % 3]),
            "Holding, waiting for approval"
        );
        assert_eq!(after(activity, report, |tick| tick / 5), "Moving");
        report.cause = Some(Cause::StopKey);
        assert_eq!(after(activity, report, |_| 0), "Stopped (stop_key), holding");
        activity.is_parking = true;
        assert_eq!(after(activity, report, |tick| tick), "Parking");
        report.released = true;
        report.settled = true;
        activity.follow(report);
        assert_eq!(activity.describe(false, None).0, "Parked, torque off");
        report.readings.link_lost = true;
        assert_eq!(after(activity, report, |_| 0), "No reading from the arm");
    }
}
