//! The progress of a download or a conversion.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use tendon_model::convert::Monitor;
use tendon_record::text::printable;

/// As [`show_progress`], for a command that does nothing else. Signals are caught, so that the
/// partial file is removed. A limit on file size then shows as a write error.
pub fn until_interrupted<T, E: Into<anyhow::Error>>(
    work: impl FnOnce(&Monitor) -> Result<T, E>,
) -> anyhow::Result<T> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGHUP, SIGINT, SIGTERM, SIGXFSZ] {
        signal_hook::flag::register(signal, interrupted.clone())?;
    }
    show_progress(&interrupted, work)
}

/// Runs `work` under a progress bar.
pub fn show_progress<T, E: Into<anyhow::Error>>(
    interrupted: &AtomicBool,
    work: impl FnOnce(&Monitor) -> Result<T, E>,
) -> anyhow::Result<T> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let last_logged = Cell::new(Duration::ZERO);
    let progress = |activity: &str, done: u64, total: u64| {
        if bar.message() != printable(activity) {
            bar.set_message(printable(activity));
            bar.reset_eta();
        }
        bar.set_length(total);
        bar.set_position(done);
        // A log gets a line now and then in place of the bar.
        if bar.is_hidden() && bar.elapsed() >= last_logged.get() + Duration::from_secs(5) {
            last_logged.set(bar.elapsed());
            tracing::info!("{activity}: {}%", 100 * done / total.max(1));
        }
    };
    work(&Monitor { progress: &progress, interrupted }).map_err(Into::into)
}
