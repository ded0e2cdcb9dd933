//! Serves one episode's requests on the robot's thread, and watches the arm between them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::anyhow;
use image::RgbImage;
use tendon_motion::PERIOD;
use tendon_motion::arm::poses;
use tendon_motion::control::{ACTION_SECONDS, Command};
use tendon_motion::kinematics::ToolPose;
use tendon_motion::safety::{Cause, Limit};
use tendon_policy::prompt::check_text;
use tendon_remote::server::{ArmJob, ArmReply, ArmRequest, Reason, Refusal, Target};
use tendon_types::{Action, ToolState};
use tokio::sync::oneshot;

use super::steps;
use crate::jog::Goal;
use crate::scheduler::shortened;
use crate::{Ending, Event, Observer, Robot, RunError, Session};

/// How long a request is waited for before the arm is looked at again.
const GLANCE: Duration = Duration::from_millis(1);
/// Frames are recorded at Bridge's rate at most.
const RECORD_EVERY: Duration = Duration::from_millis(195);
/// The stops that only the operator may answer, even in the simulator, and of those, the ones that
/// end the program when nobody is at a terminal.
const OPERATORS: [Cause; 5] =
    [Cause::StopKey, Cause::Interrupt, Cause::Terminate, Cause::Hangup, Cause::TerminalBlocked];
const LEAVING: &[Cause] = OPERATORS.split_at(1).1;

type Jobs = Receiver<ArmJob>;
type Replier = oneshot::Sender<Result<ArmReply, Refusal>>;

/// A reset that has been accepted, and is answered once the next episode's recording is open.
pub struct Reset {
    pub seed: Option<u64>,
    instruction: Option<String>,
    reply: Replier,
}

/// What has held the arm back since the last reply.
#[derive(Default)]
struct Limited(Vec<Limit>);

impl Limited {
    fn add(&mut self, limit: Limit) {
        if !self.0.contains(&limit) {
            self.0.push(limit);
        }
    }
}

impl Observer for Limited {
    fn observe(&mut self, event: Event) {
        if let Event::Limited(limit) = event {
            self.add(limit);
        }
    }
}

#[derive(Default)]
pub struct Attendant {
    pub instruction: String,
    /// Whether a client has moved the arm, other than to its start.
    pub has_moved: bool,
    /// Whether the arm has stopped or parked, which its recording should show even so.
    pub is_worth_keeping: bool,
    steps: usize,
    has_client: bool,
    limited: Rc<RefCell<Limited>>,
    /// The newest frames, decoded ahead of the request that wants them.
    frames: [Option<Arc<RgbImage>>; 2],
    recorded_at: Option<Duration>,
    /// What the last step asked for.
    goal: Option<ToolState>,
    /// How far a simulated clock has been told to run.
    due: Duration,
}

impl Attendant {
    pub fn new(robot: &Robot, instruction: String) -> Self {
        Self { instruction, limited: robot.events.subscribe(Limited::default()), ..Self::default() }
    }

    /// First carries out `reset`, if one began this episode. Returns the reset that begins the next,
    /// or `None` if serving is over.
    pub fn attend(
        &mut self,
        session: &mut Session,
        jobs: &Jobs,
        reset: Option<Reset>,
    ) -> Option<Reset> {
        if let Some(Reset { instruction, reply, .. }) = reset {
            self.instruction = instruction.unwrap_or(std::mem::take(&mut self.instruction));
            let begun = self.begin(&mut session.robot);
            self.conclude(session, begun, reply);
        } else {
            session.robot.events.emit(Event::Began { instruction: &self.instruction });
        }
        let next = self.serve(session, jobs);
        let robot = &session.robot;
        let ending = match robot.arm.latest().cause {
            Some(cause) => Ending::Stopped(cause.into()),
            None if robot.supervisors.is_done() => Ending::Success,
            None => Ending::Key,
        };
        robot.events.emit(Event::Ended { ending: &ending, steps: self.steps });
        next
    }

    fn serve(&mut self, session: &mut Session, jobs: &Jobs) -> Option<Reset> {
        let mut is_reported = session.is_latched();
        loop {
            self.watch(&mut session.robot);
            let report = session.robot.arm.latest();
            self.is_worth_keeping |= report.cause.is_some() || report.released;
            if let Some(cause) = report.cause {
                if !std::mem::replace(&mut is_reported, true) {
                    session.halt(cause.into());
                }
                if self.needs_operator(&session.robot) && !self.await_operator(session, jobs) {
                    return None;
                }
            }
            if session.operator.wants_to_finish() {
                session.robot.scheduler.hold();
                let _ = session.robot.arm.settle();
                session.offer_parking();
                return None;
            }
            is_reported &= session.is_latched();
            let job = jobs.recv_timeout(GLANCE);
            // A parked arm latches nothing, and a reset would switch it on again.
            let arm = &session.robot.arm;
            if arm.latest().released && arm.stop_handle().standing().is_some() {
                return None;
            }
            match job {
                Ok(ArmJob::Asked(ArmRequest::Reset { seed, instruction }, reply)) => {
                    match self.check_reset(&mut session.robot, instruction.as_deref()) {
                        Ok(()) => return Some(Reset { seed, instruction, reply }),
                        Err(refusal) => drop(reply.send(Err(refusal))),
                    }
                }
                Ok(ArmJob::Asked(request, reply)) => {
                    let was_latched = session.is_latched();
                    self.obey(session, request, reply);
                    is_reported |= !was_latched && session.is_latched();
                }
                Ok(ArmJob::Left) => self.let_go(&mut session.robot),
                Err(_) => {}
            }
        }
    }

    /// Takes the reports that have come. A simulated clock stands still between requests.
    fn watch(&mut self, robot: &mut Robot) {
        while robot.arm.has_news() {
            let _ = robot.tick();
            if robot.camera.is_present() && !robot.is_settled() {
                let _ =
                    robot.check_camera().map_err(|stop| robot.arm.stop_handle().stop(stop.cause()));
            }
            if robot.arm.is_cut_off() {
                break;
            }
        }
        if self.has_client && !robot.arm.has_virtual_clock() {
            self.keep(robot.camera.take(), robot);
        }
    }

    fn keep(&mut self, frame: Option<RgbImage>, robot: &mut Robot) {
        if let Some(frame) = frame {
            self.frames = [Some(frame.into()), robot.camera.take_wrist().map(Arc::new)];
        }
    }

    fn let_go(&mut self, robot: &mut Robot) {
        robot.scheduler.hold();
        (self.has_client, self.goal, self.frames) = (false, None, [None, None]);
    }

    fn needs_operator(&self, robot: &Robot) -> bool {
        let standing = robot.arm.stop_handle().standing();
        !robot.arm.has_virtual_clock() || standing.is_some_and(|cause| OPERATORS.contains(&cause))
    }

    /// Returns whether to go on serving. With nobody at a terminal, the arm stays latched.
    fn await_operator(&mut self, session: &mut Session, jobs: &Jobs) -> bool {
        self.goal = None;
        if !session.operator.wants_menu() {
            let standing = session.robot.arm.stop_handle().standing();
            return !standing.is_some_and(|cause| LEAVING.contains(&cause));
        }
        let chosen = session.offer_choices(Some(&[]), &mut |robot| match jobs.try_recv() {
            Ok(ArmJob::Asked(ArmRequest::Observe, reply)) => {
                self.keep(robot.camera.take(), robot);
                drop(reply.send(Ok(self.describe(robot))));
            }
            Ok(ArmJob::Asked(_, reply)) => drop(reply.send(Err(held_for_operator()))),
            Ok(ArmJob::Left) => self.let_go(robot),
            Err(_) => {}
        });
        if session.robot.camera.is_present() && session.robot.check_camera().is_err() {
            let _ = session.reopen_camera().inspect_err(|failure| tracing::warn!("{failure:#}"));
        }
        chosen.is_some()
    }

    fn check_reset(&self, robot: &mut Robot, instruction: Option<&str>) -> Result<(), Refusal> {
        let checked = instruction.map_or(Ok(()), check_text);
        checked.map_err(|error| Refusal(Reason::BadRequest, error.to_string()))?;
        robot.scheduler.hold();
        if robot.arm.settle().is_err() {
            if self.needs_operator(robot) {
                return Err(held_for_operator());
            }
            robot.arm.acknowledge_stop();
        }
        Ok(())
    }

    fn begin(&mut self, robot: &mut Robot) -> Result<(), RunError> {
        if !self.instruction.is_empty() {
            robot.supervisors.iter().for_each(|each| each.begin_task(&self.instruction, false));
        }
        robot.events.emit(Event::Began { instruction: &self.instruction });
        robot.go_to_start(|_| Ok(()))?;
        self.look(robot)
    }

    fn obey(&mut self, session: &mut Session, request: ArmRequest, reply: Replier) {
        let robot = &mut session.robot;
        let done = match request {
            ArmRequest::Observe => self.observe(robot),
            _ if robot.arm.latest().cause.is_some() && self.needs_operator(robot) => {
                return drop(reply.send(Err(held_for_operator())));
            }
            _ if robot.arm.latest().cause.is_some() || robot.arm.latest().released => {
                let words = "the arm is stopped or parked; reset it".into();
                return drop(reply.send(Err(Refusal(Reason::Stopped, words))));
            }
            ArmRequest::Step { target, seconds } => self.step(robot, target, seconds),
            ArmRequest::GoTo(target) => self.go_to(robot, target),
            ArmRequest::Park | ArmRequest::Reset { .. } => park(robot),
        };
        self.conclude(session, done, reply);
    }

    /// A stop is no refusal: the reply says what became of the arm.
    fn conclude(&mut self, session: &mut Session, done: Result<(), RunError>, reply: Replier) {
        self.has_client = true;
        match done {
            Err(RunError::Failed(error)) => {
                return drop(reply.send(Err(Refusal(Reason::BadRequest, format!("{error:#}")))));
            }
            Err(RunError::Stopped(stop)) => drop(session.halt(stop)),
            Ok(()) => {}
        }
        let _ = reply.send(Ok(self.describe(&session.robot)));
        self.record_frames(&session.robot);
    }

    fn observe(&mut self, robot: &mut Robot) -> Result<(), RunError> {
        if self.frames[0].is_none() {
            self.keep(robot.camera.take(), robot);
        }
        // A client must not act on a picture that no longer changes.
        if robot.camera.is_present() && robot.arm.latest().cause.is_none() {
            robot.check_camera()?;
        }
        Ok(())
    }

    fn step(
        &mut self,
        robot: &mut Robot,
        target: Target,
        seconds: Option<f64>,
    ) -> Result<(), RunError> {
        self.observe(robot)?;
        let Robot { scheduler, arm, rig, .. } = &mut *robot;
        let (start, waiting) = scheduler.end(arm);
        let goal = steps::state_of(target, &waiting, rig)?;
        let last = waiting.state(0.0);
        steps::check_length(target, &goal, [last, self.goal.unwrap_or(last)])?;
        let whole = Action::between(&start.state(0.0), &goal, goal.opening());
        let (action, is_short) = shortened(whole, seconds, arm.limits());
        if is_short {
            self.limited.borrow_mut().add(Limit::Speed);
        }
        scheduler.replace_waiting(action, seconds.unwrap_or(ACTION_SECONDS), arm);
        (self.goal, self.has_moved) = (Some(goal), true);
        self.steps += 1;
        robot.begin_step(self.steps);
        match seconds {
            Some(_) if !robot.arm.has_virtual_clock() => {}
            Some(seconds) => {
                self.due = self.due.max(robot.arm.now().saturating_sub(PERIOD));
                self.due += Duration::from_secs_f64(seconds);
                while robot.arm.now() < self.due {
                    robot.tick()?;
                }
                self.keep(robot.camera.take(), robot);
            }
            None => {
                while !robot.is_settled() {
                    robot.tick()?;
                }
                self.look(robot)?;
            }
        }
        Ok(())
    }

    fn go_to(&mut self, robot: &mut Robot, target: Target) -> Result<(), RunError> {
        robot.scheduler.hold();
        robot.arm.settle()?;
        let here = ToolPose::from_joints(&robot.arm.latest().intended);
        let goal = steps::state_of(target, &here, &robot.rig)?;
        let joints = match target {
            Target::Joints(joints, _) => Goal::joints(joints, &robot.rig).map(|_| joints)?,
            _ => robot.joints_within_limits(&goal.into(), &poses::START)?,
        };
        (self.goal, self.has_moved) = (None, true);
        robot.arm.travel(&joints)?;
        robot.arm.perform(Command::Grip(goal.opening()))?;
        self.look(robot)
    }

    /// Waits for a frame that shows the arm as it is now.
    fn look(&mut self, robot: &mut Robot) -> Result<(), RunError> {
        if robot.camera.is_present() {
            self.keep(Some(robot.fresh_frame(|| Ok(()))?), robot);
        }
        Ok(())
    }

    fn record_frames(&mut self, robot: &Robot) {
        let now = robot.arm.now();
        if let [Some(frame), wrist] = &self.frames
            && self.recorded_at.is_none_or(|then| now - then >= RECORD_EVERY)
        {
            self.recorded_at = Some(now);
            robot.events.emit(Event::Looked(frame));
            wrist.iter().for_each(|frame| robot.events.emit(Event::LookedFromWrist(frame)));
        }
    }

    fn describe(&self, robot: &Robot) -> ArmReply {
        let report = robot.arm.latest();
        let [image, wrist_image] = self.frames.clone();
        ArmReply {
            time: report.time.as_secs_f64(),
            state: report.measured_state(),
            joints: report.readings.joints(),
            limited: self.limited.take().0.into_iter().map(|it| robot.rig.describe(it)).collect(),
            stopped: report.cause.map(|cause| cause.name()),
            instruction: self.instruction.clone(),
            success: robot.supervisors.is_done(),
            simulated: robot.arm.has_virtual_clock(),
            image,
            wrist_image,
        }
    }
}

fn park(robot: &mut Robot) -> Result<(), RunError> {
    robot.scheduler.hold();
    robot.arm.park().map_err(|failure| match robot.arm.latest().cause {
        Some(cause) => cause.into(),
        None => anyhow!(failure).into(),
    })
}

fn held_for_operator() -> Refusal {
    let words = "the arm is latched; a client can only observe until the operator resets it";
    Refusal(Reason::Stopped, words.into())
}
