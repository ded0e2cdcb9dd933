//! tendon-motion
