//! A policy and an operator that do what a test says, and a bench to put them on.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use image::RgbImage;
use tendon_driver::StopHandle;
use tendon_motion::arm::Purpose;
use tendon_motion::control::Report;
use tendon_policy::{
    Answer, Policy, PolicyError, PolicyInfo, Progress, Question, Reply, Timings, prompt,
};
use tendon_runtime::locator::{Detector, GripperLocator};
use tendon_runtime::run::{Agent, Run};
use tendon_runtime::{Ending, Episode, EpisodeOptions, Event, Observer, Operator, Rig, Session};
use tendon_sim::{Scene, Simulation, Simulator, Table};
use tendon_types::Action;

pub const STILL: Action = shift(0.0, 0.0, 0.0);

pub const fn shift(x: f64, y: f64, z: f64) -> Action {
    Action([x, y, z, 0.0, 0.0, 0.0, 1.0])
}

/// Gives a question's actions, and the virtual seconds that they take to come.
type Script = Box<dyn FnMut(&Question) -> (Vec<Action>, f64)>;

pub struct FakePolicy {
    pub info: PolicyInfo,
    pub failure: Option<PolicyError>,
    clock: Simulation,
    script: Script,
    open: Option<(Vec<Action>, Duration)>,
}

impl Policy for FakePolicy {
    fn info(&self) -> &PolicyInfo {
        &self.info
    }

    fn check_instruction(&self, instruction: &str) -> Result<(), PolicyError> {
        prompt::check_text(instruction)
    }

    fn restart(&mut self) -> Result<(), PolicyError> {
        self.failure = None;
        Ok(())
    }

    fn begin_episode(&mut self) -> Result<(), PolicyError> {
        self.open = None;
        Ok(())
    }

    fn look(&mut self, _: &RgbImage) -> Result<(), PolicyError> {
        Ok(())
    }

    fn ask(&mut self, question: &Question) -> Result<(), PolicyError> {
        let (actions, seconds) = (self.script)(question);
        self.open = Some((actions, self.clock.world().now() + Duration::from_secs_f64(seconds)));
        Ok(())
    }

    fn poll(&mut self, _: Duration) -> Result<Progress, PolicyError> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let now = self.clock.world().now();
        let Some((actions, _)) = self.open.take_if(|(_, due)| now >= *due) else {
            return Ok(Progress::Silent);
        };
        Ok(Progress::Done(Box::new(Reply {
            text: String::new(),
            tokens: Vec::new(),
            answer: Ok(Answer { actions, plan: None }),
            forward_passes: 1,
            timings: Timings::default(),
            plan_use: None,
        })))
    }
}

/// Answers each question with the next of its answers, and leaves when they run out.
#[derive(Default)]
pub struct FakeOperator {
    pub stop: StopHandle,
    pub finishes: Cell<bool>,
    pub answers: RefCell<VecDeque<&'static str>>,
    pub asked: RefCell<Vec<String>>,
    /// Takes the place of `answers` for typed lines.
    pub typist: RefCell<Option<Typist>>,
}

type Typist = Box<dyn FnMut(&str) -> String>;

impl FakeOperator {
    fn answer(&self, question: &str) -> Option<&'static str> {
        self.asked.borrow_mut().push(question.into());
        self.answers.borrow_mut().pop_front()
    }
}

impl Operator for FakeOperator {
    fn stop_handle(&self) -> &StopHandle {
        &self.stop
    }

    fn is_present(&self) -> bool {
        !self.answers.borrow().is_empty()
    }

    fn dismiss(&self) {
        self.answers.borrow_mut().clear();
    }

    fn wants_to_finish(&self) -> bool {
        self.finishes.get()
    }

    fn choose(&self, question: &str, keys: &[u8], _: &mut dyn FnMut()) -> Option<u8> {
        self.answer(question)
            .map(|key| key.as_bytes()[0])
            .inspect(|key| assert!(keys.contains(key)))
    }

    fn poll_line(&self, question: &str) -> Poll<Option<String>> {
        let typed = self.typist.borrow_mut().as_mut().map(|typist| typist(question));
        Poll::Ready(typed.or_else(|| self.answer(question).map(Into::into)))
    }

    fn poll_yes(&self, question: &str, _: bool) -> Poll<bool> {
        Poll::Ready(self.answer(question) == Some("y"))
    }
}

/// Every tick, and when each question was put.
#[derive(Default)]
pub struct Trace {
    pub ticks: Vec<Report>,
    pub asked_at: Vec<f64>,
    pub instructions: Vec<String>,
    pub misses: usize,
}

impl Observer for Trace {
    fn observe(&mut self, event: Event) {
        match event {
            Event::Tick(report) => self.ticks.push(*report),
            Event::Asked { .. } => {
                self.asked_at.extend(self.ticks.last().map(|tick| tick.time.as_secs_f64()))
            }
            Event::Began { instruction } => self.instructions.push(instruction.into()),
            Event::NotLocated { .. } => self.misses += 1,
            _ => {}
        }
    }
}

impl Trace {
    /// When each action was finished, in seconds.
    pub fn finish_times(&self) -> Vec<f64> {
        let finishing = self.ticks.iter().filter(|tick| tick.finished.is_some());
        finishing.map(|tick| tick.time.as_secs_f64()).collect()
    }
}

/// Calls its function in each tick.
pub struct EachTick<F>(pub F);

impl<F: FnMut(&Report)> Observer for EachTick<F> {
    fn observe(&mut self, event: Event) {
        if let Event::Tick(report) = event {
            self.0(report);
        }
    }
}

pub struct Bench {
    pub sim: Simulation,
    pub session: Session,
    pub operator: Rc<FakeOperator>,
    pub trace: Rc<RefCell<Trace>>,
}

impl Bench {
    /// A limp arm at a bare table. `faults` are as `--fault` takes them.
    pub fn new(faults: &[&str]) -> Self {
        Self::with(faults, Rig::default(), Purpose::Work)
    }

    pub fn with(faults: &[&str], rig: Rig, purpose: Purpose) -> Self {
        let faults = faults.iter().map(|fault| fault.parse().unwrap()).collect();
        let simulator = Simulator::new(Scene { table: Table::Empty, faults, ..Scene::seeded(0) });
        let operator = Rc::new(FakeOperator::default());
        let mut session =
            Session::open(simulator.hardware(), rig, purpose, operator.clone()).unwrap();
        session.stops_folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/stops").into();
        let trace = session.robot.events.subscribe(Trace::default());
        Self { sim: simulator.simulation, session, operator, trace }
    }

    pub fn answering(self, answers: &[&'static str]) -> Self {
        self.operator.answers.borrow_mut().extend(answers);
        self
    }

    pub fn policy(
        &self,
        script: impl FnMut(&Question) -> (Vec<Action>, f64) + 'static,
    ) -> FakePolicy {
        FakePolicy {
            info: PolicyInfo::default(),
            failure: None,
            clock: self.sim.clone(),
            script: Box::new(script),
            open: None,
        }
    }

    /// Each answer is `action`, 50 ms late.
    pub fn repeating(&self, action: Action) -> FakePolicy {
        self.policy(move |_| (vec![action], 0.05))
    }

    /// Returns the ending and the steps taken.
    pub fn play(&mut self, policy: &mut FakePolicy, max_steps: usize) -> (Ending, usize) {
        let locator = &mut GripperLocator::new(Detector::Marker);
        let options = EpisodeOptions { max_steps, ..EpisodeOptions::default() };
        let mut episode = Episode::new(&mut self.session.robot, locator, policy, options);
        (episode.start("go").unwrap(), episode.steps)
    }
}

pub fn agent(policy: FakePolicy) -> Agent {
    Agent {
        policy: Box::new(policy),
        locator: GripperLocator::new(Detector::Marker),
        planning: None,
    }
}

pub fn run(session: Session, agent: Agent, max_steps: usize) -> Run {
    Run::new(session, agent, EpisodeOptions { max_steps, ..EpisodeOptions::default() })
}
