//! Everything between an end-effector action and the servos of a WidowX 250 S.
//!
//! Imports point one way: `realtime → control → safety → kinematics → arm`. Units are SI, and
//! poses are in the base frame: x forward, y left, z up.

pub mod arm;
pub mod kinematics;
