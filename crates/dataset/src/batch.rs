//! Work on many episodes, on every core, where one broken episode costs only itself.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::Serialize;
use tendon_record::text::one_line;

const PROGRESS_EVERY: Duration = Duration::from_secs(10);
/// So many causes of a skip are shown, each for its first episode.
const SHOWN_CAUSES: usize = 4;

/// As an error's context: the next episode would fail too, so the work ends here.
#[derive(Debug, derive_more::Display)]
#[display("stopped (what is done is kept, and the same command goes on)")]
pub struct Fatal;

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
    #[serde(skip)]
    shown: Vec<SharedCause>,
}

/// Skips whose causes differ only in their numbers and paths.
#[derive(Debug)]
struct SharedCause {
    words: String,
    first: String,
    episodes: usize,
}

impl Tally {
    /// Counts whether an episode was worked on. A skipped one is named if its cause is new.
    pub fn count(&mut self, name: impl Display, work: anyhow::Result<bool>) -> anyhow::Result<()> {
        match work {
            Ok(true) => self.done += 1,
            Ok(false) => self.unchanged += 1,
            Err(error) if error.is::<Fatal>() => return Err(error),
            Err(error) => self.skip(name.to_string(), format!("{error:#}")),
        }
        Ok(())
    }

    /// A few lines on the skips, unless each has been named already.
    pub fn skips_summary(&self) -> String {
        if self.skipped.len() == self.shown.len() {
            return String::new();
        }
        let line = |cause: &SharedCause| format!("{:>7} like {}\n", cause.episodes, cause.first);
        let shown: usize = self.shown.iter().map(|cause| cause.episodes).sum();
        let mut lines: String = self.shown.iter().map(line).collect();
        if shown < self.skipped.len() {
            lines += &format!("{:>7} for other causes\n", self.skipped.len() - shown);
        }
        lines + "--json lists every one that was skipped.\n"
    }

    fn skip(&mut self, episode: String, cause: String) {
        let is_general = |word: &&str| !word.contains(|c: char| c.is_numeric() || "/.".contains(c));
        let words: String = cause.split(' ').filter(is_general).collect();
        if let Some(shared) = self.shown.iter_mut().find(|shared| shared.words == words) {
            shared.episodes += 1;
        } else if self.shown.len() < SHOWN_CAUSES {
            let first = one_line(&format!("{episode}: {cause}"));
            tracing::warn!("Skipped {first}");
            self.shown.push(SharedCause { words, first, episodes: 1 });
        }
        self.skipped.push(Skipped { episode, cause });
    }
}

/// Runs `work` on each item, and counts as [`Tally::count`] does.
pub fn in_parallel<T: Display + Sync>(
    items: &[T],
    work: impl Fn(&T) -> anyhow::Result<bool> + Sync,
) -> anyhow::Result<Tally> {
    share_out(cores(), items.iter(), items.len(), work)
}

/// The same, where `add` takes what `work` made, one at a time, and says if that counts as work.
pub(super) fn gather<T: Display + Sync, Made>(
    items: &[T],
    work: impl Fn(&T) -> anyhow::Result<Made> + Sync,
    add: impl FnMut(Made) -> bool + Send,
) -> anyhow::Result<Tally> {
    let add = Mutex::new(add);
    in_parallel(items, |item| work(item).map(|made| add.lock().expect("no worker panics")(made)))
}

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The same on so many threads, for about `total` items that are made one at a time.
pub(super) fn share_out<T: Display>(
    threads: usize,
    items: impl Iterator<Item = T> + Send,
    total: usize,
    work: impl Fn(T) -> anyhow::Result<bool> + Sync,
) -> anyhow::Result<Tally> {
    // Emptied after a fatal error.
    let items = Mutex::new(Some(items.fuse()));
    let queue = || items.lock().expect("listing does not panic");
    let next = || queue().as_mut()?.next();
    let state = Mutex::new((Tally::default(), Instant::now()));
    let worker = || -> anyhow::Result<()> {
        while let Some(item) = next() {
            let name = item.to_string();
            let outcome = work(item);
            let (tally, told) = &mut *state.lock().expect("counting does not panic");
            tally.count(name, outcome).inspect_err(|_| *queue() = None)?;
            if told.elapsed() >= PROGRESS_EVERY {
                *told = Instant::now();
                let seen = tally.done + tally.unchanged + tally.skipped.len();
                tracing::info!("{seen} of {} episodes", total.max(seen));
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
    })?;
    let (mut tally, _) = state.into_inner().expect("counting does not panic");
    tally.skipped.sort_by(|a, b| a.episode.cmp(&b.episode));
    Ok(tally)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_of_skips_are_summed_up_by_cause() {
        let mut tally = Tally::default();
        for number in 0..3000 {
            let cause = match number % 3 {
                0 => format!("it has {number} rows in data/{number}.parquet; copy it again"),
                1 => "it has no instruction".into(),
                _ => "x".repeat(number),
            };
            tally.count(number, Err(anyhow::Error::msg(cause))).unwrap();
        }
        let summary = tally.skips_summary();
        let lines: Vec<_> = summary.lines().map(str::trim).collect();
        assert_eq!(lines[0], "1000 like 0: it has 0 rows in data/0.parquet; copy it again");
        assert_eq!(lines[1], "1000 like 1: it has no instruction");
        assert_eq!(lines[4], "998 for other causes");
        assert_eq!((lines.len(), tally.skipped.len()), (6, 3000));
    }
}
