//! An API key. It has no `Display` or `Debug`, so that it cannot be printed by mistake.

use anyhow::ensure;
use subtle::ConstantTimeEq;

const MAX_BYTES: usize = 4096;

/// A secret that fits in a header.
#[derive(Clone)]
pub struct ApiKey(String);

impl ApiKey {
    /// Takes the key from between any white space.
    pub fn new(text: &str) -> anyhow::Result<Self> {
        let key = text.trim();
        ensure!(!key.is_empty(), "the API key is empty");
        ensure!(
            key.len() <= MAX_BYTES && key.bytes().all(|byte| byte.is_ascii_graphic()),
            "the API key must be one word of at most {MAX_BYTES} ASCII characters; give the key alone"
        );
        Ok(Self(key.into()))
    }

    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }

    /// Whether an `Authorization` header holds it.
    pub(crate) fn is_in(&self, header: &str) -> bool {
        header.split_once(' ').is_some_and(|(scheme, key)| {
            ["api-key", "bearer"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
                && key.trim().as_bytes().ct_eq(self.0.as_bytes()).into()
        })
    }
}
