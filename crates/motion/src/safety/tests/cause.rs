use crate::safety::Cause;

#[test]
fn all_causes_has_each_joint_and_servo_once() {
    let count = |name| Cause::all().filter(|cause| cause.name() == name).count();
    assert_eq!(["stop_key", "collision", "overheat"].map(count), [1, 6, 9]);
    assert!(Cause::all().any(|cause| cause == Cause::Voltage { servo: 8 }));
}

#[test]
fn the_loop_cannot_be_told_of_what_it_finds_itself() {
    let causes = [Cause::StopKey, Cause::LateCycles, Cause::Collision { joint: 0 }];
    assert_eq!(causes.map(Cause::can_be_called), [true, false, false]);
}
