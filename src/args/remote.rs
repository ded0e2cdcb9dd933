//! The arguments that choose a policy on a server, and the API key of either end.

use std::path::{Path, PathBuf};

use anyhow::Context;
use tendon_remote::layout::{Layout, PRESETS};
use tendon_remote::{Address, ApiKey, RemoteOptions, Trust};
use tendon_runtime::policy_file;

const KEY_VARIABLE: &str = "TENDON_API_KEY";
/// Room for a bundle of every public authority.
pub const MAX_PEM_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Remote policy")]
pub struct RemoteArgs {
    /// A policy server: ws:// or wss:// for openpi's protocol, http:// or https:// for OpenVLA's
    #[arg(long = "policy", id = "policy", value_name = "URL", conflicts_with_all = ["model", "answer_layout", "gripper_point", "threads", "head", "draft", "costs", "think_every", "overlap", "think_ms"])]
    pub url: Option<String>,
    /// The server's key names and action layout [default: tendon for ws, openvla for http]
    #[arg(long, value_name = "NAME", value_parser = PRESETS, ignore_case = true)]
    preset: Option<String>,
    /// The same from a TOML file, which may start from a preset
    #[arg(long, value_name = "FILE", conflicts_with = "preset")]
    policy_file: Option<PathBuf>,
    /// A file that holds the server's API key [default: the key in TENDON_API_KEY, if any]
    #[arg(long, value_name = "FILE")]
    api_key_file: Option<PathBuf>,
    /// Trust the certificate authorities in this PEM file, in place of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Send the key to another machine even over ws:// or http://
    #[arg(long)]
    allow_unencrypted_key: bool,
}

impl RemoteArgs {
    /// One of the flags given that mean nothing without a server.
    pub fn setting(&self) -> Option<&str> {
        let flags = [
            ("--preset", self.preset.is_some()),
            ("--policy-file", self.policy_file.is_some()),
            ("--api-key-file", self.api_key_file.is_some()),
            ("--ca-file", self.ca_file.is_some()),
            ("--allow-unencrypted-key", self.allow_unencrypted_key),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    pub fn options(&self, url: &str, drives_real_arm: bool) -> anyhow::Result<RemoteOptions> {
        let address = Address::parse(url)?;
        let preset = self.preset.as_deref().and_then(Layout::preset);
        let mut layout = preset.unwrap_or_else(|| Layout::usual(address.protocol));
        if let Some(path) = &self.policy_file {
            layout = policy_file::load(path, layout)?;
        }
        anyhow::ensure!(
            address.is_encrypted || self.ca_file.is_none(),
            "--ca-file is for an encrypted connection; begin the URL with wss:// or https://"
        );
        let pem = self.ca_file.as_ref().map(|path| tendon_host::read_text(path, MAX_PEM_BYTES));
        let pem = pem.transpose()?;
        Ok(RemoteOptions {
            trust: address.is_encrypted.then(|| Trust::new(pem.as_deref())).transpose()?,
            address,
            layout,
            key: api_key(self.api_key_file.as_deref())?,
            allow_unencrypted_key: self.allow_unencrypted_key,
            drives_real_arm,
        })
    }
}

/// From `file`, or else the environment. A command line can be read by every user.
pub fn api_key(file: Option<&Path>) -> anyhow::Result<Option<ApiKey>> {
    let Some(file) = file else {
        let text = std::env::var_os(KEY_VARIABLE).filter(|text| !text.is_empty());
        let key = text.map(|text| ApiKey::new(&text.to_string_lossy()));
        return key.transpose().with_context(|| format!("in {KEY_VARIABLE}"));
    };
    // The path is not shown, in case it is the key itself.
    let text = tendon_host::read_text(file, MAX_PEM_BYTES).ok();
    let text =
        text.context("cannot read the --api-key-file; give the path of a file that holds the key")?;
    ApiKey::new(&text).map(Some).context("in the --api-key-file")
}
