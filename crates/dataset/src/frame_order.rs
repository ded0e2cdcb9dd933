//! The order of pictures that are named by a count or by a time.

use std::path::{Path, PathBuf};

/// A number in a name, with the digits after its decimal mark if it has one.
struct Number {
    whole: u128,
    fraction: String,
}

/// Sorts by the numbers in the names, so that 2 is before 10, and 0.25 before 0.5.
pub fn sort(paths: &mut [PathBuf]) {
    // A decimal of free length never ends in 0. So after the mark of `take1.10` there is a count,
    // as in ROS's seconds and nanoseconds, or else a fixed number of places, which sorts as one.
    let is_count = |number: &Number| number.fraction.len() > 1 && number.fraction.ends_with('0');
    let has_counts = paths.iter().flat_map(|path| numbers(path)).any(|number| is_count(&number));
    let key = |Number { whole, fraction }| match has_counts {
        true => (whole, format!("{fraction:0>39}")),
        false => (whole, fraction),
    };
    paths.sort_by_cached_key(|path| numbers(path).into_iter().map(key).collect::<Vec<_>>());
}

fn numbers(path: &Path) -> Vec<Number> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy().replace(',', ".");
    let number = |whole: &str, fraction: &str| Number {
        whole: whole.parse().unwrap_or(u128::MAX),
        fraction: fraction.into(),
    };
    let mut numbers = Vec::new();
    for run in name.split(|c: char| !c.is_ascii_digit() && c != '.') {
        let groups: Vec<_> = run.split('.').filter(|digits| !digits.is_empty()).collect();
        // In `12.30.05.25`, only the last mark can be a decimal one.
        match &groups[..] {
            [] => {}
            [whole] => numbers.push(number(whole, "")),
            [before @ .., whole, fraction] => {
                numbers.extend(before.iter().map(|whole| number(whole, "")));
                numbers.push(number(whole, fraction));
            }
        }
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_are_in_the_order_of_their_counts_or_times() {
        for names in [
            "0 0.05 0.25 0.5 1.0 1.125 2 10.5",
            "t_0,25s t_0,5s t_1s",
            "0.050 0.250 0.500 1.000",
            "im_1 im_2 im_10",
            "im.1 im.2 im.10",
            "take1.1 take1.2 take1.9 take1.10 take1.11",
            "1700000000.50000000 1700000000.250000000 1700000001.0",
            "2026-01-31_23.59.59.75 2026-01-31_23.59.59.8 2026-02-01_00.00.00.0",
        ] {
            let wanted: Vec<PathBuf> =
                names.split(' ').map(|name| format!("{name}.png").into()).collect();
            let mut paths: Vec<_> = wanted.iter().rev().cloned().collect();
            sort(&mut paths);
            assert_eq!(paths, wanted);
        }
    }
}
