//! Lists of tasks: the paper's, the simulator's, or a user's own.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use tendon_record::evaluation::Task;
use tendon_tabletop::Challenge;
use toml::{Table, Value};

/// The name of the paper's suite.
pub const PAPER: &str = "paper";
/// The name of the simulator's.
pub const TABLETOP: &str = "tabletop";

/// As a simulated task's instruction: whatever each seed's scene comes with.
pub const OWN_TASK: &str = "each seed's own task";

const VERSION: i64 = 1;
const MAX_BYTES: u64 = 256 * 1024;
const MAX_TASKS: usize = 200;

/// A named list of tasks.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Suite {
    pub name: String,
    pub tasks: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    name: Option<String>,
    #[serde(default)]
    task: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    instruction: String,
    category: Option<String>,
    half_credit: Option<String>,
    max_steps: Option<std::num::NonZeroUsize>,
}

impl Suite {
    /// The simulator's tasks, in the order of [`Challenge::ALL`].
    pub fn tabletop() -> Self {
        let task = |challenge: &Challenge| Task {
            instruction: challenge.pattern().into(),
            category: challenge.category().into(),
            half_credit: "grips the right block".into(),
            max_steps: None,
        };
        Self { name: TABLETOP.into(), tasks: Challenge::ALL.iter().map(task).collect() }
    }

    /// One simulated task.
    pub fn single(instruction: &str) -> Self {
        let task = Task {
            instruction: instruction.into(),
            category: "single".into(),
            ..Self::tabletop().tasks.remove(0)
        };
        Self { name: "single".into(), tasks: vec![task] }
    }

    /// [`PAPER`], or a file.
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        if path.as_os_str().eq_ignore_ascii_case(PAPER) {
            return Self::parse(include_str!("paper.toml"), PAPER);
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        Self::parse(&tendon_host::read_text(path, MAX_BYTES)?, &stem)
            .with_context(|| format!("in the suite {}", path.display()))
    }

    fn parse(text: &str, usual_name: &str) -> anyhow::Result<Self> {
        let mut table = lower_keys(text.parse()?)?;
        match table.remove("version") {
            Some(Value::Integer(VERSION)) => {}
            Some(_) => bail!(
                "this Tendon reads version {VERSION}; write `version = {VERSION}`, or upgrade Tendon"
            ),
            None => bail!("it has no version; begin it with `version = {VERSION}`"),
        }
        let file: File = table.try_into()?;
        ensure!(
            (1..=MAX_TASKS).contains(&file.task.len()),
            "it has {} tasks; give 1 to {MAX_TASKS}, each as [[task]] with an `instruction`",
            file.task.len()
        );
        let mut tasks: Vec<Task> = Vec::new();
        for (number, entry) in (1..).zip(file.task) {
            let task = parse_task(entry).with_context(|| format!("task {number}"))?;
            let is_same = |other: &Task| {
                (&other.instruction, &other.category) == (&task.instruction, &task.category)
            };
            ensure!(
                !tasks.iter().any(is_same),
                "task {number} repeats an earlier one; give it another category, or raise --trials"
            );
            tasks.push(task);
        }
        Ok(Self { name: file.name.unwrap_or(usual_name.into()), tasks })
    }
}

fn parse_task(entry: Value) -> anyhow::Result<Task> {
    let entry: Entry = lower_keys(entry.try_into()?)?.try_into()?;
    ensure!(
        !entry.instruction.trim().is_empty(),
        "its instruction is empty; say what the arm should do"
    );
    ensure!(
        !entry.instruction.contains(char::REPLACEMENT_CHARACTER),
        "its instruction has a letter that is not UTF-8; save the file as UTF-8"
    );
    let category = entry.category.map(|name| name.trim().to_lowercase());
    Ok(Task {
        instruction: entry.instruction.trim().into(),
        category: category.filter(|name| !name.is_empty()).unwrap_or("other".into()),
        half_credit: entry.half_credit.unwrap_or("does part of the task".into()),
        max_steps: entry.max_steps.map(Into::into),
    })
}

fn lower_keys(table: Table) -> anyhow::Result<Table> {
    let mut lowered = Table::new();
    for (key, value) in table {
        ensure!(
            lowered.insert(key.to_lowercase(), value).is_none(),
            "`{key}` is written in two letter cases; keep to one"
        );
    }
    Ok(lowered)
}
