//! Jogging by hand, from a pendant that follows a script.

use tendon_motion::arm::poses;
use tendon_motion::safety::Cause;
use tendon_runtime::jog::by_hand;
use tendon_runtime::pendant::{JogView, Pendant, Request};

use crate::fakes::Bench;

const LEFT: Request = Request::Tool([0.0, 1.0, 0.0, 0.0, 0.0, 0.0]);

struct Script(std::vec::IntoIter<Option<Request>>);

impl Pendant for Script {
    fn requests(&mut self) -> Vec<Request> {
        Vec::from_iter(self.0.next().unwrap_or(Some(Request::Quit)))
    }

    fn show(&mut self, _: JogView) {}
}

/// Holds each request for its ticks. Returns how far left the tool went, and the latched cause.
fn jog(script: &[(Option<Request>, usize)]) -> (f64, Option<Cause>) {
    let mut bench = Bench::new(&[]).answering(&["present"]);
    bench.session.robot.arm.travel(&poses::START).unwrap();
    let before = bench.session.robot.arm.latest().measured_state()[1];
    let ticks: Vec<_> = script.iter().flat_map(|&(request, ticks)| vec![request; ticks]).collect();
    by_hand(&mut bench.session, Script(ticks.into_iter()), &mut ());
    let last = bench.session.close().last;
    (last.measured_state()[1] - before, last.cause)
}

#[test]
fn a_key_moves_the_arm_only_while_it_is_held() {
    let (moved, cause) = jog(&[(Some(LEFT), 50), (None, 80)]);
    assert!((0.02..0.035).contains(&moved) && cause.is_none(), "{moved} m, {cause:?}");
}

#[test]
fn a_key_that_is_held_through_a_stop_moves_nothing() {
    let (moved, cause) = jog(&[(Some(Request::Stop), 1), (Some(LEFT), 80)]);
    assert!(moved.abs() < 0.001 && cause == Some(Cause::StopKey), "{moved} m, {cause:?}");
}
