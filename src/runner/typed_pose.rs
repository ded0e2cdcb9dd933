//! The check of a tool pose that a person wrote.

use std::f64::consts::{PI, TAU};

/// Half a turn, with room for however π was rounded. Every rotation can be written within it.
const MAX_ANGLE: f64 = 3.2;

/// Refuses a roll, pitch and yaw that look like degrees. As radians they would wrap round to
/// some other rotation.
pub fn check_angles(angles: &[f64]) -> anyhow::Result<()> {
    for (name, angle) in ["roll", "pitch", "yaw"].iter().zip(angles) {
        anyhow::ensure!(
            angle.abs() <= MAX_ANGLE,
            "a {name} of {angle} looks like degrees; give radians, from -3.14 to 3.14 ({angle}° is {:.4})",
            (angle.to_radians() + PI).rem_euclid(TAU) - PI
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check_angles;

    #[test]
    fn degrees_are_refused_with_their_radians() {
        assert!(check_angles(&[-3.15, 0.0, 3.15]).is_ok());
        assert!(check_angles(&[0.0, -5.0, 0.0]).is_err());
        let refusal = check_angles(&[0.0, 0.0, 90.0]).unwrap_err().to_string();
        assert!(refusal.starts_with("a yaw of 90") && refusal.ends_with("1.5708)"), "{refusal}");
    }
}
