//! Where a run's answers come from.

use std::path::Path;

use anyhow::Context;
use tendon_policy::local::{is_demo, open_model};
use tendon_policy::{LocalOptions, LocalPolicy, Policy, prompt};

use super::journal::fingerprint;

/// A policy that has been chosen, and not yet started.
#[derive(Clone)]
pub enum PolicySource {
    /// A model on this machine.
    Local(LocalOptions),
}

impl PolicySource {
    /// Returns once the policy is ready for a question.
    pub fn start(&self) -> anyhow::Result<Box<dyn Policy>> {
        Ok(match self {
            Self::Local(options) => Box::new(LocalPolicy::start(options)?),
        })
    }

    /// A short name, for a table's heading.
    pub fn name(&self) -> String {
        match self {
            Self::Local(options) => (options.model.as_deref().and_then(Path::file_stem))
                .map_or("demo".into(), |stem| stem.to_string_lossy().into()),
        }
    }

    /// Tells it from another of the same name.
    pub fn fingerprint(&self) -> anyhow::Result<String> {
        match self {
            Self::Local(options) => fingerprint(options.model.as_deref()),
        }
    }

    /// As [`Policy::wants_marker`], without loading a model.
    pub fn wants_marker(&self) -> anyhow::Result<bool> {
        match self {
            Self::Local(options) => Ok(is_demo(&open_model(options.model.as_deref())?.card)),
        }
    }

    /// As [`Policy::check_instruction`] on each task's, without loading a model.
    pub fn check_tasks<'a>(&self, tasks: impl Iterator<Item = &'a str>) -> anyhow::Result<()> {
        let Self::Local(options) = self;
        let vocabulary = open_model(options.model.as_deref())?.vocabulary;
        (1..).zip(tasks).try_for_each(|(number, instruction)| {
            prompt::check_instruction(&vocabulary, instruction)
                .with_context(|| format!("task {number}"))
        })
    }
}
