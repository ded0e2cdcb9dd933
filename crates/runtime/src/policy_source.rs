//! Where a run's answers come from.

use std::path::Path;

use anyhow::Context;
use tendon_policy::{Head, LocalOptions, LocalPolicy, PixelNeeds, Policy, prompt};
use tendon_remote::{RemoteOptions, RemotePolicy};

/// A policy that has been chosen, and not yet started.
#[derive(Clone)]
pub enum PolicySource {
    /// A model on this machine.
    Local(LocalOptions),
    /// One on a server.
    Remote(Box<RemoteOptions>),
}

impl PolicySource {
    /// Returns once the policy is ready for a question.
    pub fn start(&self) -> anyhow::Result<Box<dyn Policy + Send>> {
        Ok(match self {
            Self::Local(options) => Box::new(LocalPolicy::start(options)?),
            Self::Remote(options) => {
                let mut policy = RemotePolicy::connect(options)?;
                if policy.needs_warming_up() {
                    tracing::info!("Warming up the server, which may compile its model.");
                    policy.warm_up()?;
                }
                Box::new(policy)
            }
        })
    }

    /// What an operator approves must be all that runs, so no chunk gives way to another.
    pub fn play_chunks_whole(&mut self) {
        match self {
            Self::Local(options) => options.prefetch = false,
            Self::Remote(options) => options.layout.prefetch = false,
        }
    }

    /// A short name, for a table's heading.
    pub fn name(&self) -> String {
        match self {
            Self::Local(LocalOptions { model, head, .. }) => {
                let stem = model.as_deref().and_then(Path::file_stem);
                let name = stem.map_or("demo".into(), |stem| stem.to_string_lossy());
                if *head == Head::Tokens { name.into() } else { format!("{name} ({head})") }
            }
            Self::Remote(options) => options.address.to_string(),
        }
    }

    /// The fingerprint that it would have if it were started now.
    pub fn fingerprint(&self) -> anyhow::Result<String> {
        match self {
            Self::Local(options) => Ok(options.fingerprint(&options.open()?)),
            Self::Remote(options) => Ok(options.layout.fingerprint()),
        }
    }

    /// What it asks of the detector, without loading a model.
    pub fn needs(&self) -> anyhow::Result<PixelNeeds> {
        match self {
            Self::Local(options) => Ok((&options.open()?.card).into()),
            Self::Remote(options) => Ok(RemotePolicy::connect(options)?.info().needs),
        }
    }

    /// As [`Policy::check_instruction`] on each task's, without loading a model.
    pub fn check_tasks<'a>(&self, tasks: impl Iterator<Item = &'a str>) -> anyhow::Result<()> {
        let vocabulary = match self {
            Self::Local(options) => Some(options.open()?.vocabulary),
            Self::Remote(_) => None,
        };
        (1..).zip(tasks).try_for_each(|(number, instruction)| {
            let checked = match &vocabulary {
                Some(vocabulary) => prompt::check_instruction(vocabulary, instruction),
                None => prompt::check_text(instruction),
            };
            checked.with_context(|| format!("task {number}"))
        })
    }
}
