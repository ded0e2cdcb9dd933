//! The arguments that say how a local model is run.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use tendon_model::Head;
use tendon_policy::LocalOptions;

use super::DialectArgs;

#[derive(clap::Args)]
pub struct RunningArgs {
    /// Where actions come from: tokens, or the model's flow or query head
    #[arg(long, value_name = "HEAD", default_value = "tokens")]
    pub head: Head,
    /// Threads for inference [default: as many as help]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    dialect: DialectArgs,
}

impl RunningArgs {
    pub fn options(&self, model: Option<PathBuf>) -> LocalOptions {
        LocalOptions {
            model,
            head: self.head,
            dialect: self.dialect.choice(),
            threads: self.threads.map(NonZeroUsize::get),
            ..LocalOptions::default()
        }
    }
}
