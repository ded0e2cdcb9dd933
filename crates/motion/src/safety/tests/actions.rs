use tendon_types::Action;

use crate::safety::{Cause, check_actions};

#[test]
fn each_bound_admits_its_edge_and_no_more() {
    for (axis, edge) in
        [(0, 0.1), (1, -0.1), (2, 0.1), (3, -0.8), (4, 0.8), (5, 0.8), (6, 1.5), (6, -0.5)]
    {
        let judge = |value| {
            check_actions(&[
                Action([0.0; 7]),
                Action(std::array::from_fn(|index| if index == axis { value } else { 0.0 })),
            ])
        };
        assert_eq!(judge(edge), Ok(()));
        for value in [edge * 1.001, f64::NAN, f64::INFINITY, -100.0] {
            assert_eq!(judge(value), Err(Cause::AbsurdAction));
        }
    }
    assert_eq!(
        check_actions(&[Action([0.08, 0.08, 0.0, 0.0, 0.0, 0.0, 1.0])]),
        Err(Cause::AbsurdAction)
    );
}

#[test]
fn a_vector_of_minus_100_is_a_parse_failure() {
    assert_eq!(check_actions(&[Action([-100.0; 7])]).map_err(Cause::name), Err("parse_failure"));
}
