//! Where a run's answers come from.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use tendon_policy::local::{is_demo, open_model};
use tendon_policy::{LocalOptions, LocalPolicy, Policy, prompt};

use tendon_remote::layout::Layout;
use tendon_remote::{RemoteOptions, RemotePolicy};

use super::journal::fingerprint;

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
    pub fn start(&self) -> anyhow::Result<Box<dyn Policy>> {
        Ok(match self {
            Self::Local(options) => Box::new(LocalPolicy::start(options)?),
            Self::Remote(options) => Box::new(RemotePolicy::connect(options)?),
        })
    }

    /// A short name, for a table's heading.
    pub fn name(&self) -> String {
        match self {
            Self::Local(options) => (options.model.as_deref().and_then(Path::file_stem))
                .map_or("demo".into(), |stem| stem.to_string_lossy().into()),
            Self::Remote(options) => options.address.to_string(),
        }
    }

    /// Tells it from another of the same name.
    pub fn fingerprint(&self) -> anyhow::Result<String> {
        match self {
            Self::Local(options) => fingerprint(options.model.as_deref()),
            // What a server runs cannot be known from here, only how it is spoken to.
            Self::Remote(options) => {
                let layout = Layout { timeout: Duration::ZERO, ..options.layout.clone() };
                Ok(format!("remote-{:08x}", crc32fast::hash(format!("{layout:?}").as_bytes())))
            }
        }
    }

    /// As [`Policy::wants_marker`], without loading a model.
    pub fn wants_marker(&self) -> anyhow::Result<bool> {
        match self {
            Self::Local(options) => Ok(is_demo(&open_model(options.model.as_deref())?.card)),
            Self::Remote(_) => Ok(self.start()?.wants_marker()),
        }
    }

    /// As [`Policy::takes_pixel`], without loading a model.
    pub fn takes_pixel(&self) -> anyhow::Result<bool> {
        match self {
            Self::Local(options) => {
                let format = open_model(options.model.as_deref())?.card.prompt_format;
                Ok(format == tendon_model::PromptFormat::EmmaX)
            }
            Self::Remote(_) => Ok(self.start()?.takes_pixel()),
        }
    }

    /// As [`Policy::check_instruction`] on each task's, without loading a model.
    pub fn check_tasks<'a>(&self, tasks: impl Iterator<Item = &'a str>) -> anyhow::Result<()> {
        let vocabulary = match self {
            Self::Local(options) => Some(open_model(options.model.as_deref())?.vocabulary),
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
