//! Reads a TOML file that a user typed: strictly, but with keys in any letter case.

use std::fmt::Display;
use std::ops::{Range, RangeInclusive};

use anyhow::{anyhow, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// A value that may be left out, with its place in the file.
pub(crate) type Setting<T> = Option<Spanned<T>>;

/// Exactly `N` numbers. TOML's reader would drop any more from a plain array, and a decimal comma
/// makes more.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Vec<f64>")]
pub(crate) struct Numbers<const N: usize>(pub [f64; N]);

impl<const N: usize> TryFrom<Vec<f64>> for Numbers<N> {
    type Error = String;

    fn try_from(numbers: Vec<f64>) -> Result<Self, String> {
        let found = numbers.len();
        let miscount = |_| format!("expected {N} numbers with decimal points, and found {found}");
        numbers.try_into().map(Self).map_err(miscount)
    }
}

/// A file's text, for errors that name a line.
pub(crate) struct Source<'t> {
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
            let lower = Spanned::new(key.span(), key.get_ref().to_lowercase().into());
            if table.insert(lower, value).is_some() {
                let problem = "this key is also written in another letter case; use one spelling";
                return Err(self.at(key.span(), problem));
            }
        }
        Ok(())
    }

    /// A number, if it is in range.
    pub fn scalar<T: Copy + Into<f64>>(
        &self,
        value: &Spanned<T>,
        allowed: RangeInclusive<f64>,
        unit: &str,
    ) -> anyhow::Result<T> {
        self.within(value.span(), &[(*value.get_ref()).into()], &allowed, unit)?;
        Ok(*value.get_ref())
    }

    /// Several, if all are.
    pub fn numbers<const N: usize>(
        &self,
        values: &Spanned<Numbers<N>>,
        allowed: RangeInclusive<f64>,
        unit: &str,
    ) -> anyhow::Result<[f64; N]> {
        self.within(values.span(), &values.get_ref().0, &allowed, unit)?;
        Ok(values.get_ref().0)
    }

    pub fn within(
        &self,
        span: Range<usize>,
        values: &[f64],
        allowed: &RangeInclusive<f64>,
        unit: &str,
    ) -> anyhow::Result<()> {
        let (least, most) = (allowed.start(), allowed.end());
        let Some(value) = values.iter().find(|value| !allowed.contains(value)) else {
            return Ok(());
        };
        Err(self.at(span, format!("{value} is out of range; give {least} to {most} {unit}")))
    }
}
