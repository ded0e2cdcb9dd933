//! The control loop's ticks, thinned for plotting so that no peak is lost.

use serde::Serialize;

use crate::recording::Tick;

/// A plot has no use for more.
const MAX_POINTS: usize = 1000;
const MAX_PATH_POINTS: usize = 5000;
/// The planner advances by this in every tick, however late the tick is.
const PERIOD: f64 = 0.01;
/// Joints by their servos. Two servos share the shoulder's load, and two the elbow's.
const SERVOS_OF: [&[usize]; 5] = [&[0], &[1, 2], &[3, 4], &[5], &[6]];

#[derive(Clone, Copy, Default, Serialize)]
pub struct Point {
    time: f32,
    /// The largest of the joints' commanded jerks.
    jerk: f32,
    /// The five joints that measure it.
    amperes: [f32; 5],
    opening: f32,
    wakeup_us: f32,
    compute_us: f32,
}

#[derive(Default, Serialize)]
pub struct Series {
    seconds: f32,
    ticks: usize,
    wakeup_p99_us: f32,
    points: Vec<Point>,
    /// Time, then the measured tool's x, y and z.
    path: Vec<[f32; 4]>,
}

#[derive(Default)]
pub struct Ticks {
    points: Vec<Point>,
    path: Vec<[f32; 4]>,
    /// The last four set-points, newest first, and how many of them follow one another.
    recent: ([[f64; 6]; 4], usize),
}

impl Ticks {
    pub fn push(&mut self, time: f64, tick: &Tick) {
        let is_next =
            self.points.last().is_some_and(|last| time - f64::from(last.time) < 1.9 * PERIOD);
        let (recent, count) = &mut self.recent;
        recent.rotate_right(1);
        (recent[0], *count) = (tick.intended, if is_next { *count + 1 } else { 1 });
        let third_difference = |joint: usize| {
            let [now, before, earlier, first] = recent.map(|joints| joints[joint]);
            (now - 3.0 * before + 3.0 * earlier - first).abs()
        };
        let jerk = (0..6).filter(|_| *count >= 4).map(third_difference).fold(0.0, f64::max);
        self.points.push(Point {
            time: rounded(time, 1e3),
            jerk: rounded(jerk / PERIOD.powi(3), 1.0),
            amperes: SERVOS_OF.map(|servos| {
                rounded(servos.iter().map(|&servo| f64::from(tick.amperes[servo].abs())).sum(), 1e3)
            }),
            opening: rounded(tick.state[6], 1e2),
            wakeup_us: tick.wakeup_us.round(),
            compute_us: tick.compute_us.round(),
        });
        let [x, y, z, ..] = tick.state.map(|metres| rounded(metres, 1e4));
        if self.path.last().is_none_or(|last| last[1..] != [x, y, z]) {
            self.path.push([rounded(time, 1e3), x, y, z]);
        }
    }

    pub fn thin(self) -> Series {
        let mut wakeups: Vec<f32> = self.points.iter().map(|point| point.wakeup_us).collect();
        let rank = (wakeups.len() * 99).div_ceil(100).checked_sub(1);
        let stride = |length: usize, most| length.div_ceil(most).max(1);
        let path_stride = stride(self.path.len(), MAX_PATH_POINTS);
        Series {
            seconds: self.points.last().map_or(0.0, |point| point.time),
            ticks: self.points.len(),
            wakeup_p99_us: rank
                .map_or(0.0, |rank| *wakeups.select_nth_unstable_by(rank, f32::total_cmp).1),
            points: self.points.chunks(stride(self.points.len(), MAX_POINTS)).map(peaks).collect(),
            path: self.path.into_iter().step_by(path_stride).collect(),
        }
    }
}

fn peaks(points: &[Point]) -> Point {
    points.iter().fold(points[0], |peak, point| Point {
        jerk: peak.jerk.max(point.jerk),
        amperes: std::array::from_fn(|joint| peak.amperes[joint].max(point.amperes[joint])),
        wakeup_us: peak.wakeup_us.max(point.wakeup_us),
        compute_us: peak.compute_us.max(point.compute_us),
        ..peak
    })
}

/// Fewer digits make a smaller page.
fn rounded(value: f64, per_unit: f64) -> f32 {
    ((value * per_unit).round() / per_unit) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cubic_gives_its_jerk_and_one_late_tick_survives_thinning() {
        let mut ticks = Ticks::default();
        for number in 0..5000 {
            let time = f64::from(number) * PERIOD;
            let wakeup_us = if number == 1234 { 900.0 } else { 10.0 };
            let intended = [0.0, 0.0, 12.0 * time.powi(3) / 6.0, 0.0, 0.0, 0.0];
            ticks.push(time, &Tick { intended, wakeup_us, ..Tick::default() });
        }
        let series = ticks.thin();
        assert_eq!((series.points.len(), series.wakeup_p99_us), (MAX_POINTS, 10.0));
        assert!(series.points.iter().all(|point| point.jerk == 12.0));
        assert_eq!(series.points.iter().filter(|point| point.wakeup_us == 900.0).count(), 1);
    }
}
