//! Reads a TOML file that a user typed: strictly, but with keys in any letter case.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use anyhow::{anyhow, bail};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// A value that may be left out, with its place in the file.
pub(super) type Setting<T> = Option<Spanned<T>>;

/// A file's text, for errors that name a line.
pub(super) struct Source<'t> {
    pub text: &'t str,
    /// False where a user might type a secret.
    pub is_quotable: bool,
}

impl Source<'_> {
    /// The whole file, which must say that it is of `version`.
    pub fn read<T: DeserializeOwned>(&self, version: u32) -> anyhow::Result<T> {
        let mut table = DeTable::parse(self.text).map_err(|error| self.explain(&error))?;
        self.lower_keys(table.get_mut())?;
        // First, because a later version's keys would all be unknown.
        let Some(found) = table.get_ref().get("version") else {
            bail!("it has no version; begin it with `version = {version}`")
        };
        if found.get_ref().as_integer().is_none_or(|found| found.as_str() != version.to_string()) {
            let remedy = format!("write `version = {version}`, or upgrade Tendon");
            return Err(
                self.at(found.span(), format!("this Tendon reads version {version}; {remedy}"))
            );
        }
        T::deserialize(toml::de::Deserializer::from(table)).map_err(|error| self.explain(&error))
    }

    pub fn at(&self, span: Range<usize>, message: impl Display) -> anyhow::Error {
        let index = self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count();
        let line: String =
            self.text.lines().nth(index).unwrap_or_default().trim().chars().take(80).collect();
        let quoted = if self.is_quotable { format!(" (`{line}`)") } else { String::new() };
        anyhow!("line {}{quoted}: {message}", index + 1)
    }

    fn explain(&self, error: &toml::de::Error) -> anyhow::Error {
        self.at(error.span().unwrap_or_default(), error.message())
    }

    fn lower_keys(&self, table: &mut DeTable) -> anyhow::Result<()> {
        for (key, mut value) in std::mem::take(table) {
            let nested = match value.get_mut() {
                DeValue::Array(items) => items.iter_mut().map(Spanned::get_mut).collect(),
                value => vec![value],
            };
            for value in nested {
                if let DeValue::Table(table) = value {
                    self.lower_keys(table)?;
                }
            }
            if table
                .insert(Spanned::new(key.span(), key.get_ref().to_lowercase().into()), value)
                .is_some()
            {
                return Err(self.at(
                    key.span(),
                    "this key is also written in another letter case; use one spelling",
                ));
            }
        }
        Ok(())
    }

    pub fn within(
        &self,
        span: Range<usize>,
        values: &[f64],
        allowed: &RangeInclusive<f64>,
        unit: &str,
    ) -> anyhow::Result<()> {
        match values.iter().find(|value| !allowed.contains(value)) {
            Some(value) => Err(self.at(
                span,
                format!(
                    "{value} is out of range; give {} to {} {unit}",
                    allowed.start(),
                    allowed.end()
                ),
            )),
            None => Ok(()),
        }
    }
}
