//! Work on many episodes, on every core, where one broken episode costs only itself.

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde::Serialize;
use tendon_record::text::one_line;

const PROGRESS_EVERY: Duration = Duration::from_secs(10);

/// As an error's context: the next episode would fail too, so the work ends here.
#[derive(Debug)]
pub struct Fatal;

impl Display for Fatal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("stopped (what is done is kept, and the same command goes on)")
    }
}

/// An episode that was left out.
#[derive(Debug, Serialize)]
#[allow(missing_docs)]
pub struct Skipped {
    pub episode: String,
    pub cause: String,
}

/// How a batch went.
#[derive(Debug, Default, Serialize)]
pub struct Tally {
    /// Episodes that were worked on.
    pub done: usize,
    /// Episodes that an earlier run had finished.
    pub unchanged: usize,
    /// Broken ones.
    pub skipped: Vec<Skipped>,
}

impl Tally {
    /// Counts whether an episode was worked on, or names it as skipped.
    pub fn count(&mut self, name: impl Display, work: anyhow::Result<bool>) -> anyhow::Result<()> {
        match work {
            Ok(true) => self.done += 1,
            Ok(false) => self.unchanged += 1,
            Err(error) if error.is::<Fatal>() => return Err(error),
            Err(error) => {
                let (episode, cause) = (name.to_string(), format!("{error:#}"));
                tracing::warn!("Skipped {}: {}", one_line(&episode), one_line(&cause));
                self.skipped.push(Skipped { episode, cause });
            }
        }
        Ok(())
    }
}

/// Runs `work` on each item, and counts as [`Tally::count`] does.
pub fn in_parallel<T: Display + Sync>(
    items: &[T],
    work: impl Fn(&T) -> anyhow::Result<bool> + Sync,
) -> anyhow::Result<Tally> {
    let (next, state) = (AtomicUsize::new(0), Mutex::new((Tally::default(), Instant::now())));
    let worker = || -> anyhow::Result<()> {
        while let Some(item) = items.get(next.fetch_add(1, Ordering::Relaxed)) {
            let outcome = work(item);
            let (tally, told) = &mut *state.lock().expect("counting does not panic");
            tally
                .count(item, outcome)
                .inspect_err(|_| next.store(items.len(), Ordering::Relaxed))?;
            if told.elapsed() >= PROGRESS_EVERY {
                *told = Instant::now();
                tracing::info!("{} of {} episodes", tally.done + tally.unchanged, items.len());
            }
        }
        Ok(())
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..cores.min(items.len())).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
    })?;
    let (mut tally, _) = state.into_inner().expect("counting does not panic");
    tally.skipped.sort_by(|a, b| a.episode.cmp(&b.episode));
    Ok(tally)
}
