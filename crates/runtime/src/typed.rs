//! Numbers and angles as people write them.

use tendon_types::wrap_angle;

/// Half a turn, with room for however π was rounded. Every rotation can be written within it.
const MAX_ANGLE: f64 = 3.2;

/// Refuses a roll, pitch and yaw that look like degrees. As radians they would wrap round to
/// some other rotation.
pub fn check_angles(angles: &[f64]) -> anyhow::Result<()> {
    for (name, angle) in ["roll", "pitch", "yaw"].iter().zip(angles) {
        anyhow::ensure!(
            angle.abs() <= MAX_ANGLE,
            "a {name} of {angle} looks like degrees; give radians, from -3.14 to 3.14 ({angle}° is {:.4})",
            wrap_angle(angle.to_radians())
        );
    }
    Ok(())
}

/// Parses a finite number. One pasted from a document may have a true minus sign, or a dash.
pub fn number(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().replace(['−', '–'], "-").parse::<f64>();
    number.ok().filter(|number| number.is_finite()).ok_or("expected a number such as -0.25")
}

/// Parses `N` finite numbers with commas between.
pub fn numbers<const N: usize>(text: &str) -> Result<[f64; N], String> {
    let parsed: Result<Vec<f64>, _> = text.split(',').map(number).collect();
    (parsed.ok().and_then(|numbers| numbers.try_into().ok()))
        .ok_or_else(|| format!("expected {N} numbers with commas between"))
}

/// Parses `X,Y`.
pub fn pixel(text: &str) -> Result<[i32; 2], &'static str> {
    let coordinate = |text: &str| text.trim().parse().ok().filter(|value| (0..224).contains(value));
    text.split_once(',')
        .and_then(|(x, y)| Some([coordinate(x)?, coordinate(y)?]))
        .ok_or("give X,Y as whole numbers from 0 to 223: a pixel of the image squeezed to 224×224")
}

/// A number as people write it: with its `unit` and no other, or with a decimal comma.
pub(crate) fn measurement(line: &str, unit: &str) -> Option<f64> {
    let line = line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_lowercase();
    number(&line.strip_suffix(unit).unwrap_or(&line).replace(',', ".")).ok()
}

#[cfg(test)]
mod tests {
    use super::{check_angles, measurement};

    #[test]
    fn a_measurement_keeps_its_sign() {
        for line in ["-1.5", "−1.5", "–1,5MM", "\u{a0}−1.5 mm\r\n"] {
            assert_eq!(measurement(line, "mm"), Some(-1.5), "{line}");
        }
        assert_eq!(measurement("–1,5°", "°"), Some(-1.5));
    }

    #[test]
    fn a_measurement_in_another_unit_is_refused() {
        for (line, unit) in [("1.5 cm", "mm"), ("0.012 m", "mm"), ("2°", "mm"), ("2 mm", "°")] {
            assert_eq!(measurement(line, unit), None, "{line}");
        }
    }

    #[test]
    fn degrees_are_refused_with_their_radians() {
        assert!(check_angles(&[-3.15, 0.0, 3.15]).is_ok());
        assert!(check_angles(&[0.0, -5.0, 0.0]).is_err());
        let refusal = check_angles(&[0.0, 0.0, 90.0]).unwrap_err().to_string();
        assert!(refusal.starts_with("a yaw of 90") && refusal.ends_with("1.5708)"), "{refusal}");
    }
}
