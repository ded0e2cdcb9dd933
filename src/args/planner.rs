//! The arguments that choose a vision-language model, and starting it.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use tendon_planner::{LocalModel, Server, ServerOptions, VisionLanguage};
use tendon_record::text::one_line;
use tendon_runtime::planner_source::chat_files;
use tracing::info;

const KEY_VARIABLE: &str = "TENDON_PLANNER_KEY";

#[derive(clap::Args)]
#[command(next_help_heading = "Planner")]
pub struct PlannerArgs {
    /// A vision-language model: a GGUF file, a hub name, or an OpenAI-compatible server's URL
    #[arg(long, value_name = "GGUF|NAME|URL")]
    pub planner: Option<String>,
    /// The GGUF's image encoder [default: the mmproj file beside it]
    #[arg(long, value_name = "FILE", requires = "planner")]
    planner_mmproj: Option<PathBuf>,
    /// The server's name for the model [default: its only one]
    #[arg(long, value_name = "NAME", requires = "planner")]
    planner_model: Option<String>,
    /// The environment variable that holds the server's key [default: TENDON_PLANNER_KEY]
    #[arg(long, value_name = "VARIABLE", requires = "planner")]
    planner_key_env: Option<String>,
    /// The longest wait for one of its answers
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    planner_timeout: u64,
    /// Threads for a GGUF [default: every core]
    #[arg(long, value_name = "N", requires = "planner")]
    planner_threads: Option<NonZeroUsize>,
}

impl PlannerArgs {
    /// The model, if one is named. A hub name is downloaded once.
    pub fn open(&self) -> anyhow::Result<Option<Box<dyn VisionLanguage>>> {
        let Some(source) = &self.planner else { return Ok(None) };
        let timeout = Duration::from_secs(self.planner_timeout);
        let model: Box<dyn VisionLanguage> = if source.contains("://") {
            ensure!(
                self.planner_mmproj.is_none(),
                "a server has its own image encoder, so leave out --planner-mmproj"
            );
            let url = source.clone();
            let model = self.planner_model.clone();
            Box::new(Server::open(ServerOptions { url, model, key: self.key()?, timeout })?)
        } else {
            ensure!(
                self.planner_model.is_none(),
                "--planner-model is for a server; give --planner the file, or a hub name as NAME:LEVEL"
            );
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let threads = self.planner_threads.map_or(cores, |threads| threads.get().min(cores));
            let files = chat_files(source, self.planner_mmproj.as_deref())?;
            Box::new(LocalModel::start(files, threads, timeout)?)
        };
        info!("Planner: {}", one_line(model.name()));
        Ok(Some(model))
    }

    fn key(&self) -> anyhow::Result<Option<String>> {
        let Some(variable) = &self.planner_key_env else {
            return Ok(std::env::var(KEY_VARIABLE).ok());
        };
        // The name is not repeated, in case the key itself was given in its place.
        let unset =
            "--planner-key-env names a variable that is not set; give its name, not the key";
        std::env::var(variable).ok().context(unset).map(Some)
    }
}
