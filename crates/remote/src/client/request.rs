//! What is asked of which server, and the words for its failures.

use std::time::Instant;

use image::RgbImage;
use tendon_policy::{PolicyError, Question, RemoteFault};

use crate::layout::Layout;
use crate::{Address, ApiKey, Trust};

/// Room for the longest chunk many times over.
pub const MAX_REPLY_BYTES: usize = 4 << 20;
/// Of a server's own words.
const MAX_QUOTED_CHARS: usize = 600;

/// How to reach a server, and what it expects.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct RemoteOptions {
    pub address: Address,
    pub layout: Layout,
    pub key: Option<ApiKey>,
    /// Needed if the address is encrypted.
    pub trust: Option<Trust>,
    /// Send a key or password even where the network can read it.
    pub allow_unencrypted_key: bool,
    pub drives_real_arm: bool,
}

/// What went wrong, in words that may still hold a secret.
pub type Failure = (RemoteFault, String);

pub struct Asked {
    pub frame: RgbImage,
    pub question: Question,
    pub at: Instant,
}

impl RemoteOptions {
    pub(super) fn explain(&self, (fault, problem): Failure) -> PolicyError {
        let message = format!("the policy at {} failed: {}", self.address, self.quote(&problem));
        PolicyError::Remote { fault, message }
    }

    /// A server may repeat what it was sent.
    pub(super) fn hide_secrets(&self, text: &str) -> String {
        let mut secrets = self.address.secrets();
        secrets.extend(self.key.iter().map(|key| key.reveal().into()));
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.iter().fold(text.into(), |text: String, secret| text.replace(secret, "…"))
    }

    /// On one line, and short. A traceback says what matters last, so the middle goes.
    pub(super) fn quote(&self, text: &str) -> String {
        let text = self.hide_secrets(text.trim()).replace(['\n', '\r'], " ");
        let (length, kept) = (text.chars().count(), MAX_QUOTED_CHARS / 2);
        if length <= MAX_QUOTED_CHARS {
            return text;
        }
        text.chars().take(kept).chain(['…']).chain(text.chars().skip(length - kept)).collect()
    }
}

pub fn too_large() -> Failure {
    (RemoteFault::Oversized, format!("its reply is over {} MiB", MAX_REPLY_BYTES >> 20))
}
