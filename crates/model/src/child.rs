//! A child process of this program that runs a model. The two speak in lines of JSON.
//!
//! ggml aborts on a failed assertion, and the kernel kills the largest process when memory runs
//! out. Neither may take the control thread with it.

use std::{
    env,
    io::{self, BufRead, BufReader, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{self, ChildStderr, Command, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use rustix::process::{Signal, getpid, kill_process};
use serde::{Serialize, de::DeserializeOwned};

use crate::Tuning;

/// OpenMP's threads sleep after this many spins, about 50 µs. Spinning for longer wastes the
/// core that a displaced thread needs.
const SPINS_BEFORE_SLEEP: &str = "3000";

/// The parent's side. Threads own the pipes, so a frozen child blocks no caller. Dropping it ends
/// the process.
pub struct Child<Event> {
    process: process::Child,
    requests: mpsc::Sender<Vec<u8>>,
    events: mpsc::Receiver<Event>,
    last_words: Option<JoinHandle<String>>,
}

impl<Event: Send + 'static> Child<Event> {
    /// Call it from an ordinary thread: a child inherits real-time scheduling.
    pub fn spawn(subcommand: &str, tuning: Tuning) -> io::Result<Self>
    where
        Event: DeserializeOwned,
    {
        Self::spawn_reading(subcommand, tuning, |mut pipe| receive(&mut pipe))
    }

    /// The same for a child that sends bytes after its lines. `read` takes one whole event.
    pub fn spawn_reading(
        subcommand: &str,
        tuning: Tuning,
        read: fn(&mut dyn BufRead) -> Option<Event>,
    ) -> io::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        // In a group of its own, Ctrl-C reaches only the parent, which first stops the arm.
        command.arg(subcommand).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Otherwise ggml attaches a debugger before it aborts.
        command.env("GGML_NO_BACKTRACE", "1");
        if tuning == Tuning::Tendon && env::var_os("GOMP_SPINCOUNT").is_none() {
            command.env("GOMP_SPINCOUNT", SPINS_BEFORE_SLEEP);
        }
        let mut process = command.spawn()?;

        let (requests, outbox) = mpsc::channel::<Vec<u8>>();
        let mut input = process.stdin.take().expect("piped");
        thread::spawn(move || outbox.iter().try_for_each(|bytes| input.write_all(&bytes)));
        let (inbox, events) = mpsc::channel();
        let mut output = BufReader::new(process.stdout.take().expect("piped"));
        thread::spawn(
            move || while read(&mut output).is_some_and(|event| inbox.send(event).is_ok()) {},
        );
        let errors = process.stderr.take().expect("piped");
        let last_words = Some(thread::spawn(move || last_words(errors)));
        Ok(Self { process, requests, events, last_words })
    }

    /// Queues a message, and the bytes that follow its line. If the child has gone, the next
    /// [`Self::event`] finds out why.
    pub fn send(&self, message: &impl Serialize, attached: &[u8]) {
        let _ = self.requests.send([&line(message), attached].concat());
    }

    /// The next event if one comes within `wait`, or why the child has ended.
    pub fn event(&mut self, wait: Duration) -> Result<Option<Event>, String> {
        match self.events.recv_timeout(wait) {
            Ok(event) => Ok(Some(event)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(self.reason_for_ending()),
        }
    }

    fn reason_for_ending(&mut self) -> String {
        // Its pipes close a moment before its status can be read.
        let deadline = Instant::now() + Duration::from_millis(20);
        let mut status = None;
        while Instant::now() < deadline
            && (status.is_none() || self.last_words.as_ref().is_some_and(|w| !w.is_finished()))
        {
            status = self.process.try_wait().ok().flatten();
            thread::yield_now();
        }
        let reason = match status {
            Some(status) if status.signal() == Some(Signal::KILL.as_raw()) => {
                "it was killed, perhaps for lack of memory; if so, try a smaller level".into()
            }
            Some(status) => status.to_string(),
            None => "it stopped answering".into(),
        };
        let words =
            self.last_words.take_if(|words| words.is_finished()).and_then(|w| w.join().ok());
        match words.filter(|words| !words.is_empty()) {
            Some(words) => format!("{reason}, after saying: {words}"),
            None => reason,
        }
    }
}

impl<Event> Child<Event> {
    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// Ends the process, and returns once its memory is free.
    pub fn end(&mut self) {
        // Both fail only if it has already been reaped.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl<Event> Drop for Child<Event> {
    fn drop(&mut self) {
        self.end();
    }
}

/// The child's side: steps behind the parent, and calls `read` for its requests until it goes.
pub fn requests<Request: Send + 'static>(read: fn() -> Option<Request>) -> mpsc::Receiver<Request> {
    volunteer_for_oom();
    // Inference fills every core, and the parent's camera and runner must not queue behind it.
    let _ = rustix::process::nice(10);
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        while read().is_some_and(|request| sender.send(request).is_ok()) {}
        // The parent has gone, however it went. `exit` would run ggml's destructors under the
        // feet of the thread that is computing.
        let _ = kill_process(getpid(), Signal::KILL);
    });
    requests
}

/// When memory runs out, the kernel should pick this process and not the one holding the arm.
pub fn volunteer_for_oom() {
    // Some sandboxes forbid saying so, and it is the larger one anyway.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
}

/// Sends the parent an event.
pub fn tell(event: &impl Serialize) {
    tell_with(event, &[]);
}

/// The same, with bytes that follow its line.
pub fn tell_with(event: &impl Serialize, attached: &[u8]) {
    let mut output = io::stdout().lock();
    // This fails only once the parent has gone, which the reading thread deals with.
    let _ = output.write_all(&[&line(event), attached].concat()).and_then(|()| output.flush());
}

/// The next message. `None` once the other side has gone, or has stopped making sense.
pub fn receive<T: DeserializeOwned>(pipe: &mut impl BufRead) -> Option<T> {
    let mut line = String::new();
    pipe.read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("messages are plain data");
    line.push(b'\n');
    line
}

/// The last two lines of the child's standard error, which is where an abort says why.
fn last_words(errors: ChildStderr) -> String {
    let mut last = [String::new(), String::new()];
    for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
        last = [std::mem::take(&mut last[1]), String::from_utf8_lossy(&line).into_owned()];
    }
    last.join(" ").trim().into()
}
