//! The controller's decisions, with servos that are always where they were meant to be.

use tendon_types::Action;

use super::{Chunk, Command, Controller, Inputs, Jog, Report, Route};
use crate::PERIOD;
use crate::arm::{
    Attached, GRIPPER, JOINTS, Joints, Purpose, Reading, Readings, Ticks, poses, ticks_of,
};
use crate::kinematics::{RotationRule, loads, tool_position};
use crate::safety::{Cause, Limit, Limits};

const SLOW: Jog = Jog::Joints([0.1, 0.0, 0.0, 0.0, 0.0, 0.0]);

type Change = fn(&mut Bench);

struct Bench {
    controller: Controller,
    readings: Readings,
    report: Report,
    stop: Option<Cause>,
    button_down: bool,
    /// The waist stays here and reports this torque.
    held: Option<(f64, f64)>,
    is_sending: bool,
}

impl Bench {
    fn new(joints: Joints, purpose: Purpose, limits: Limits) -> Self {
        let healthy = Reading { volts: 12.0, torque_on: true, ..Reading::default() };
        let mut readings = Readings { servos: [healthy; 9], ..Readings::default() };
        readings.servos[GRIPPER].position = Ticks(2048);
        measure(&mut readings, &joints);
        let attached = Attached {
            goals: joints,
            gripper_pwm: 0,
            readings,
            temperature_limits: [80; 9],
            purpose,
        };
        let mut bench = Self {
            controller: Controller::new(limits, &attached),
            readings,
            report: Report { intended: joints, ..Report::default() },
            stop: None,
            button_down: false,
            held: None,
            is_sending: true,
        };
        bench.settle();
        bench
    }

    fn ready() -> Self {
        Self::new(poses::START, Purpose::Work, Limits::default())
    }

    fn latched() -> Self {
        let mut bench = Self::ready();
        bench.stop = Some(Cause::StopKey);
        bench.settle();
        bench
    }

    fn tick_with(&mut self, command: Option<&Command>, is_cancelled: bool) -> Report {
        measure(&mut self.readings, &self.report.intended);
        if let Some((angle, torque)) = self.held {
            (self.readings.servos[0].position, self.readings.servos[0].torque) =
                (ticks_of(angle), torque);
        }
        let (approved, report) = self.controller.tick(&Inputs {
            now: self.report.time + PERIOD,
            missed_cycles: 0,
            readings: &self.readings,
            stop: self.stop.take(),
            button_down: self.button_down,
            command,
            is_cancelled,
        });
        assert!(approved.is_none_or(|approved| approved.goals() == report.goals));
        assert_eq!(report.readings, self.readings);
        (self.report, self.is_sending) = (report, approved.is_some());
        report
    }

    fn run(&mut self, ticks: usize) -> Report {
        (0..ticks).fold(self.report, |_, _| self.tick_with(None, false))
    }

    /// Every report until the arm has settled.
    fn settle(&mut self) -> Vec<Report> {
        let mut reports = vec![self.run(1)];
        while !self.report.settled {
            assert!(reports.len() < 600, "it never settles");
            reports.push(self.run(1));
        }
        reports
    }

    fn obeys(&mut self, command: Command) -> bool {
        let before = self.report;
        let after = self.tick_with(Some(&command), false);
        assert!(after.last_taken.0 == before.last_taken.0 + 1 && !after.settled);
        after.commands_discarded == before.commands_discarded
    }

    fn sideways(&self, metres: f64, actions: usize) -> Command {
        let actions = vec![Action([0.0, metres, 0.0, 0.0, 0.0, 0.0, 0.4]); actions];
        Command::Act(Chunk::new(&actions, RotationRule::Add, self.report.time).unwrap())
    }

    fn turn(&self, angle: f64) -> Route {
        let mut joints = self.report.intended;
        joints[0] += angle;
        Route::new(&[joints]).unwrap()
    }

    fn waist(&self) -> f64 {
        self.report.intended[0]
    }

    /// Whether each of Act, Travel, Recover, Jog, Grip and Reset is obeyed by a bench like this.
    fn obeyed(make: impl Fn() -> Self) -> [bool; 6] {
        let bench = make();
        let (route, grip) = (bench.turn(0.05), Command::Grip(1.0));
        let moves = [Command::Travel(route), Command::Recover(route), Command::Jog(SLOW)];
        [bench.sideways(0.01, 1), moves[0], moves[1], moves[2], grip, Command::Reset]
            .map(|command| make().obeys(command))
    }
}

fn measure(readings: &mut Readings, joints: &Joints) {
    let gravity = loads(joints).gravity;
    for (joint, spec) in JOINTS.iter().enumerate() {
        for &servo in spec.servos {
            readings.servos[servo].position = ticks_of(joints[joint]);
            readings.servos[servo].torque = gravity[joint] / spec.servos.len() as f64;
        }
    }
}

fn after(mut bench: Bench, command: fn(&Bench) -> Command, ticks: usize) -> Bench {
    assert!(bench.obeys(command(&bench)));
    bench.run(ticks);
    bench
}

fn acting() -> Bench {
    after(Bench::ready(), |bench| bench.sideways(0.02, 4), 30)
}

#[test]
fn each_state_obeys_its_own_commands() {
    let travelling = |ticks| after(Bench::ready(), |bench| Command::Travel(bench.turn(0.3)), ticks);
    let with = |mut bench: Bench, change: Change| {
        change(&mut bench);
        bench.run(1);
        bench
    };
    let (y, n) = (true, false);
    assert_eq!(Bench::obeyed(Bench::ready), [y, y, y, y, y, n]);
    assert_eq!(Bench::obeyed(acting), [y, n, n, n, y, n]);
    assert_eq!(Bench::obeyed(|| travelling(20)), [n, n, n, n, y, n]);
    assert_eq!(Bench::obeyed(|| travelling(38)), [n, n, n, n, y, n], "the goals trail the path");
    assert_eq!(Bench::obeyed(Bench::latched), [n, n, y, y, y, y]);
    let braking = || with(acting(), |bench| bench.stop = Some(Cause::StopKey));
    assert_eq!(Bench::obeyed(braking), [n, n, n, n, y, n]);
    let pressed = || with(Bench::latched(), |bench| bench.button_down = true);
    assert_eq!(Bench::obeyed(pressed), [n, n, n, n, y, n]);
    let hot = || with(Bench::latched(), |bench| bench.readings.servos[0].celsius = 75);
    assert_eq!(Bench::obeyed(hot), [n, n, y, y, y, n]);
    let watched = || Bench::new(poses::START, Purpose::Watch, Limits::default());
    assert_eq!(Bench::obeyed(watched), [n, n, n, n, y, n]);
}

#[test]
fn a_cancelled_command_is_discarded() {
    let mut bench = Bench::ready();
    let report = bench.tick_with(Some(&Command::Grip(1.0)), true);
    assert_eq!((report.last_taken.0, report.commands_discarded, report.gripper_pwm), (1, 1, 0));
    assert!(bench.obeys(Command::Grip(1.0)) && bench.report.gripper_pwm == 350);
    assert!(!bench.obeys(Command::Grip(f64::NAN)));
}

#[test]
fn taking_over_keeps_the_goals_and_the_sag_between_them_and_the_arm() {
    let bench = Bench::ready();
    for (sag, correction) in [(0.1, 0.1), (-0.3, -0.25)] {
        let mut goals = bench.readings.joints();
        goals[1] += sag;
        let attached = Attached {
            goals,
            gripper_pwm: -300,
            readings: bench.readings,
            temperature_limits: [80; 9],
            purpose: Purpose::Work,
        };
        let controller = Controller::new(Limits::default(), &attached);
        assert_eq!(controller.blend_delay_ticks(), 12);
        let report = Bench { controller, ..Bench::ready() }.run(1);
        assert_eq!((report.goals, report.gripper_pwm), (goals.map(ticks_of), -300));
        assert!((report.intended[1] - goals[1] + correction).abs() < 1e-9);
    }
}

#[test]
fn a_chunk_runs_to_its_end_and_sets_the_fingers() {
    let mut bench = Bench::ready();
    let from = tool_position(&bench.report.intended);
    assert!(bench.obeys(bench.sideways(0.02, 3)) && bench.report.queued == 2);
    assert_eq!(bench.settle().iter().filter_map(|report| report.finished).count(), 3);
    assert!((tool_position(&bench.report.intended).y - from.y - 0.06).abs() < 1e-6);
    assert!(bench.report.gripper_pwm > 0, "the fingers are at 0.38");
}

#[test]
fn a_stale_chunk_is_dropped_and_a_broken_one_stops_the_arm() {
    let mut bench = Bench::ready();
    let first = bench.sideways(0.0, 1);
    assert!(bench.obeys(first) && !bench.obeys(first));
    assert!(!bench.obeys(bench.sideways(0.2, 1)));
    assert_eq!(bench.report.cause, Some(Cause::AbsurdAction));
    bench.settle();
    let before_the_reset = bench.sideways(0.0, 1);
    assert!(bench.obeys(Command::Reset) && !bench.obeys(before_the_reset));
}

#[test]
fn there_is_no_room_behind_a_full_queue_or_overdue_replies() {
    let mut bench = Bench::ready();
    for has_room in [true, false] {
        assert!(bench.obeys(bench.sideways(0.0, 64)));
        assert_eq!(bench.controller.has_room(), has_room);
    }
    let mut bench = Bench::ready();
    bench.obeys(Command::Grip(0.4));
    for cycle in 1..20 {
        bench.readings.servos.iter_mut().for_each(|servo| servo.missed = cycle);
        bench.readings.blank_cycles = cycle;
        assert!(!bench.run(1).settled && bench.controller.has_room() == (cycle < 2));
    }
}

#[test]
fn a_stop_brakes_drops_the_queue_and_keeps_its_cause() {
    let faults: [(Change, Cause); 3] = [
        (|bench| bench.stop = Some(Cause::Hangup), Cause::Hangup),
        (|bench| bench.button_down = true, Cause::StopButton),
        (|bench| bench.readings.servos[2].celsius = 75, Cause::Overheat { servo: 2 }),
    ];
    for (fault, cause) in faults {
        let mut bench = acting();
        let from = bench.waist();
        fault(&mut bench);
        let report = bench.run(1);
        assert_eq!((report.cause, report.fault, report.queued), (Some(cause), Some(cause), 0));
        bench.stop = Some(Cause::StopKey);
        assert!(bench.settle().len() < 15 && bench.report.cause == Some(cause));
        assert!((0.001..0.02).contains(&(bench.waist() - from)));
    }
}

#[test]
fn a_watched_arm_stops_only_when_told() {
    let mut bench = Bench::new(poses::START, Purpose::Watch, Limits::default());
    bench.readings.servos[0].torque_on = false;
    assert_eq!(bench.run(3).cause, None);
    bench.stop = Some(Cause::StopKey);
    assert_eq!(bench.run(1).cause, Some(Cause::StopKey));
}

#[test]
fn a_recovery_goes_on_through_heat_but_not_through_a_stop_or_silence() {
    let changes: [(Change, bool); 4] = [
        (|bench| bench.readings.servos[0].celsius = 75, true),
        (|bench| bench.stop = Some(Cause::Interrupt), false),
        (|bench| bench.button_down = true, false),
        (|bench| bench.readings.servos[1].missed = 3, false),
    ];
    for (change, arrives) in changes {
        let mut bench = after(Bench::latched(), |bench| Command::Recover(bench.turn(0.3)), 20);
        change(&mut bench);
        bench.settle();
        assert_eq!((bench.waist() - poses::START[0] - 0.3).abs() < 0.002, arrives);
        assert_eq!(bench.report.cause, Some(Cause::StopKey));
        assert_eq!(bench.obeys(Command::Reset), bench.report.fault.is_none(), "it holds again");
    }
}

#[test]
fn a_jog_lapses_after_150_ms_and_leaves_the_latch_as_it_was() {
    for mut bench in [Bench::ready(), Bench::latched()] {
        let (from, cause) = (bench.waist(), bench.report.cause);
        for _ in 0..4 {
            assert!(bench.obeys(Command::Jog(SLOW)));
            bench.run(13);
        }
        let speed = |bench: &mut Bench| (-bench.waist() + bench.run(1).intended[0]) * 100.0;
        assert!((speed(&mut bench) - 0.1).abs() < 1e-6 && speed(&mut bench) < 0.09);
        bench.settle();
        assert!((0.03..0.05).contains(&(bench.waist() - from)) && bench.report.cause == cause);
        assert_eq!(bench.obeys(Command::Reset), cause.is_some());
    }
    for (speed, is_obeyed) in [(1.5, true), (-1.51, false)] {
        let mut bench = Bench::new(poses::START, Purpose::Work, Limits::default().slowed(0.5));
        assert_eq!(bench.obeys(Command::Jog(Jog::Joints([speed; 6]))), is_obeyed);
    }
}

#[test]
fn torque_goes_off_only_at_rest_on_the_cradle() {
    assert!(!Bench::ready().obeys(Command::Release));
    let asleep = || Bench::new(poses::SLEEP, Purpose::Park, Limits::default());
    assert!(!after(asleep(), |bench| Command::Travel(bench.turn(0.1)), 8).obeys(Command::Release));
    for stop in [None, Some(Cause::StopKey)] {
        let mut bench = Bench { stop, ..asleep() };
        bench.settle();
        assert!(bench.is_sending && !bench.report.released && bench.obeys(Command::Release));
        assert!(!bench.obeys(bench.sideways(0.0, 1)));
        bench.stop = Some(Cause::Interrupt);
        assert!(bench.run(2).released && !bench.is_sending);
    }
}

#[test]
fn the_gate_ends_a_route_at_a_limit_and_the_rest_of_it_is_dropped() {
    let mut limits = Limits::default();
    limits.joint_range[0] = (-0.4, -0.2);
    for cause in [None, Some(Cause::StopKey)] {
        let mut bench =
            Bench { stop: cause, ..Bench::new(poses::START, Purpose::Work, limits.clone()) };
        bench.settle();
        let there_and_back = [bench.turn(0.6).points()[0], poses::START];
        assert!(bench.obeys(Command::Recover(Route::new(&there_and_back).unwrap())));
        assert_eq!(bench.settle().iter().find_map(|report| report.refused), Some(Limit::Joint(0)));
        assert!((-0.23..-0.199).contains(&bench.waist()) && bench.report.cause == cause);
    }
}

#[test]
fn after_a_collision_the_arm_eases_off_unless_it_is_stopped_again() {
    for (stop_after, eases) in [(None, true), (Some(1), false), (Some(12), false)] {
        let mut bench = acting();
        let struck_at = bench.waist() - 0.05;
        bench.held = Some((struck_at, 3.0));
        assert_eq!(bench.run(2).cause, Some(Cause::Collision { joint: 0 }));
        bench.held = Some((struck_at, 0.0));
        if let Some(ticks) = stop_after {
            bench.run(ticks);
            bench.stop = Some(Cause::StopKey);
        }
        bench.settle();
        assert_eq!((bench.waist() - struck_at).abs() < 0.002, eases);
        assert!(bench.obeys(Command::Reset));
    }
}

#[test]
fn a_touch_backs_off_and_ten_blocked_moves_latch() {
    let mut bench = after(Bench::ready(), |bench| bench.sideways(0.004, 12), 45);
    let touched_at = bench.waist() - 0.01;
    bench.held = Some((touched_at, 1.3));
    bench.run(2);
    bench.held = Some((touched_at, 0.0));
    let reports = bench.settle();
    let touch = reports.iter().find(|report| report.refused == Some(Limit::Contact)).unwrap();
    assert_eq!(touch.finished.unwrap().target, touch.measured_pose());
    assert_eq!(touch.finished.unwrap().limit, Some(Limit::Contact));
    let limits: Vec<_> = reports.iter().filter_map(Report::limited).collect();
    assert_eq!(limits, [Limit::Contact; 9]);
    assert_eq!(bench.report.cause, Some(Cause::Collision { joint: 0 }));
    assert!((bench.waist() - touched_at).abs() < 0.002);
}

#[test]
fn a_wild_reading_is_no_panic() {
    let mut bench = Bench::latched();
    for servo in [2, GRIPPER] {
        for position in [i32::MIN, i32::MAX, i32::MIN] {
            let mut readings = bench.readings;
            readings.servos[servo].position = Ticks(position);
            let inputs = Inputs {
                now: bench.report.time,
                missed_cycles: 0,
                readings: &readings,
                stop: None,
                button_down: false,
                command: None,
                is_cancelled: false,
            };
            assert_eq!(bench.controller.tick(&inputs).1.goals, bench.report.goals);
        }
    }
}

#[test]
fn a_miss_is_trimmed_unless_the_arm_is_pressed_or_latched() {
    for (torque, stop, is_trimmed) in
        [(0.0, None, true), (0.8, None, false), (0.0, Some(Cause::StopKey), false)]
    {
        let mut bench = after(Bench::ready(), |bench| bench.sideways(0.01, 1), 0);
        while bench.run(1).finished.is_none() {}
        let goal = bench.run(27).goals[0];
        (bench.held, bench.stop) = (Some((bench.waist() - 0.01, torque)), stop);
        bench.settle();
        if stop.is_some() {
            assert!(bench.obeys(Command::Reset));
            bench.settle();
        }
        assert_eq!(bench.report.goals[0] > goal, is_trimmed);
    }
}
