//! One file for each command: its arguments, and the call that does its work.

mod arm;
mod arm_serve;
mod ask;
mod bench;
mod calibrate;
mod camera;
mod dataset;
mod doctor;
mod eval;
mod jog;
mod manual;
mod model;
mod park;
mod replay;
mod report;
mod run;
mod serve;
mod servo;
mod sim;

use std::any::TypeId;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tendon_runtime::locator::dino_worker;

use crate::args::with_devices;
use crate::terminal::{Exit, Output};

/// Runs a vision-language-action model on a WidowX 250 S arm.
///
/// Units are metres and radians in the base frame: x forward, y left, z up. A gripper value of 1
/// is open. Exit status: 0 ended normally, 1 error, 2 usage, 3 safety stop.
#[derive(Parser)]
#[command(name = "tendon", version)]
pub struct Arguments {
    /// Print one JSON object on standard output, and all else on standard error
    #[arg(long, global = true)]
    pub json: bool,
    /// Also log details, such as each command sent to the control loop
    #[arg(long, short, global = true)]
    pub verbose: bool,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Have the model carry out an instruction
    Run(run::Args),
    /// Ask the planner's model a question about a picture; nothing moves
    Ask(ask::Args),
    /// Play a recording, or a Bridge episode's actions
    Replay(replay::Args),
    /// Fold the arm onto its cradle, then turn torque off
    Park(park::Args),
    /// Check the adapter, servos, computer, camera and model. It moves nothing
    Doctor(doctor::Args),
    /// Move the arm by keyboard or gamepad, or make one move
    Jog(jog::Args),
    /// Measure this arm and bench, and store the result in the rig file
    #[command(subcommand)]
    Calibrate(calibrate::Command),
    /// List cameras, save a frame, find the gripper, put the camera back
    #[command(subcommand)]
    Camera(camera::Command),
    /// Find, read, write, reboot and set up single servos
    Servo(servo::Args),
    /// Write the man pages and shell completions into a folder
    Manual(manual::Args),
    /// Make a page of a recording, an evaluation or a dataset
    Report(report::Args),
    /// Score models on a suite of tasks, on an arm or in the simulator
    Eval(eval::Args),
    /// Answer other programs with the model, over openpi's, OpenVLA's and vla-eval's protocols
    Serve(serve::Args),
    /// Serve the arm to other programs, or compute its kinematics
    #[command(subcommand)]
    Arm(arm::Command),
    /// The simulator, for other programs
    #[command(subcommand)]
    Sim(sim::Command),
    /// Measure speed
    #[command(subcommand)]
    Bench(bench::Command),
    /// Convert, inspect, question and compare models
    #[command(subcommand)]
    Model(model::Command),
    /// Record, import, check, label and export demonstrations
    #[command(subcommand)]
    Dataset(dataset::Command),
    #[command(name = tendon_policy::local::WORKER_COMMAND, hide = true)]
    Worker,
    #[command(name = dino_worker::WORKER_COMMAND, hide = true)]
    DetectorWorker,
    #[command(name = tendon_planner::local::WORKER_COMMAND, hide = true)]
    PlannerWorker,
}

/// Has every path in `command` take `~` for the home folder.
fn expanding_home(command: clap::Command) -> clap::Command {
    let expanding = |argument: clap::Arg| {
        if argument.get_value_parser().type_id() == TypeId::of::<PathBuf>() {
            argument.value_parser(PathBufValueParser::new().map(tendon_host::expand_home))
        } else {
            argument
        }
    };
    command.mut_args(expanding).mut_subcommands(expanding_home)
}

/// Exits with the usage, if the command line is wrong.
pub fn parse() -> Arguments {
    let command = expanding_home(Arguments::command());
    let words = with_devices(command.clone(), std::env::args_os().collect());
    let matches = command.get_matches_from(words);
    Arguments::from_arg_matches(&matches).unwrap_or_else(|usage| usage.exit())
}

pub fn run(command: Command, output: &Output) -> anyhow::Result<Exit> {
    match command {
        Command::Run(args) => run::run(args, output),
        Command::Ask(args) => ask::run(args, output),
        Command::Replay(args) => replay::run(args, output),
        Command::Park(args) => park::run(args, output),
        Command::Doctor(args) => doctor::run(args, output),
        Command::Jog(args) => jog::run(args, output),
        Command::Calibrate(command) => calibrate::run(command, output),
        Command::Servo(args) => servo::run(args, output),
        Command::Manual(args) => manual::run(args, Arguments::command(), output),
        Command::Report(args) => report::run(args, output),
        Command::Eval(args) => eval::run(args, output),
        Command::Serve(args) => serve::run(args, output),
        Command::Arm(command) => arm::run(command, output),
        Command::Sim(command) => sim::run(command, output),
        Command::Bench(command) => bench::run(command, output),
        Command::Model(command) => model::run(command, output),
        Command::Dataset(command) => dataset::run(command, output),
        Command::Camera(command) => camera::run(command, output),
        Command::Worker => Ok(tendon_policy::local::serve().map(|()| Exit::Normal)?),
        Command::DetectorWorker => dino_worker::serve().map(|()| Exit::Normal),
        Command::PlannerWorker => {
            tendon_planner::local::serve();
            Ok(Exit::Failed)
        }
    }
}
