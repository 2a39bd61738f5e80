//! One table of the configuration file, read part by part. An error gives its line.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

#[derive(Clone)]
pub struct Section {
    file: &'static str,
    table: Spanned<DeTable<'static>>,
    /// The keys that were split off, which an error about an unknown key must list too.
    other_keys: Vec<&'static str>,
}

impl Section {
    pub fn parse(file: String) -> Result<Self> {
        // The parsed tables borrow from the text, and the file is read once for the program's life.
        let file: &'static str = file.leak();
        Ok(Self {
            file,
            other_keys: Vec::new(),
            table: DeTable::parse(file).map_err(|error| explain(file, &error))?,
        })
    }

    pub fn line(&self) -> usize {
        line(self.file, self.table.span().start)
    }

    pub fn has(&self, key: &str) -> bool {
        self.table.get_ref().contains_key(key)
    }

    /// Moves these keys into a section of their own.
    pub fn split_off(&mut self, keys: &[&'static str]) -> Self {
        self.other_keys.extend(keys);
        let taken = keys.iter().filter_map(|key| self.table.get_mut().remove_entry(*key)).collect();
        Self {
            file: self.file,
            other_keys: Vec::new(),
            table: Spanned::new(self.table.span(), taken),
        }
    }

    /// Takes out the tables `[KEY.NAME]`, with their names.
    pub fn take_named(&mut self, key: &'static str) -> Result<Vec<(String, Self)>> {
        self.other_keys.push(key);
        let Some(group) = self.table.get_mut().remove(key) else { return Ok(Vec::new()) };
        let named = self.nested(key, group)?.table.into_inner().into_iter();
        named
            .map(|(name, table)| Ok((name.into_inner().into_owned(), self.nested(key, table)?)))
            .collect()
    }

    fn nested(&self, key: &str, value: Spanned<DeValue<'static>>) -> Result<Self> {
        let span = value.span();
        match value.into_inner() {
            DeValue::Table(table) => Ok(Self {
                file: self.file,
                other_keys: Vec::new(),
                table: Spanned::new(span, table),
            }),
            _ => Err(anyhow!(
                "line {}: expected a table, headed [{key}.NAME]",
                line(self.file, span.start)
            )),
        }
    }

    /// Reads it, with each `${NAME}` in a string replaced from the environment.
    pub fn read<T: DeserializeOwned>(mut self) -> Result<T> {
        self.table.get_mut().iter_mut().try_for_each(|(_, value)| expand(self.file, value))?;
        serde_path_to_error::deserialize(Deserializer::from(self.table)).map_err(|error| {
            let explained = explain(self.file, error.inner());
            match error.path().iter().count() {
                1 if error.inner().message().starts_with("unknown field")
                    && !self.other_keys.is_empty() =>
                {
                    anyhow!("{explained}, `{}`", self.other_keys.join("`, `"))
                }
                0 => explained,
                _ => anyhow!("{explained} (in `{}`)", error.path()),
            }
        })
    }
}

fn expand(file: &str, value: &mut Spanned<DeValue>) -> Result<()> {
    let line = line(file, value.span().start);
    match value.get_mut() {
        DeValue::String(text) => {
            *text =
                with_variables(text).map_err(|problem| anyhow!("line {line}: {problem}"))?.into()
        }
        DeValue::Array(values) => values.iter_mut().try_for_each(|value| expand(file, value))?,
        DeValue::Table(table) => table.iter_mut().try_for_each(|(_, value)| expand(file, value))?,
        _ => {}
    }
    Ok(())
}

fn with_variables(mut rest: &str) -> Result<String, String> {
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        text.push_str(before);
        let (name, after) = after.split_once('}').unwrap_or_default();
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err("`${` must be followed by the name of a variable and `}`".to_owned());
        }
        text.push_str(&std::env::var(name).map_err(|_| format!("the variable {name} is not set"))?);
        rest = after;
    }
    Ok(text + rest)
}

/// The library's own report quotes the line and the value, which may hold a secret.
fn explain(file: &str, error: &toml::de::Error) -> anyhow::Error {
    let message = match error.message().rsplit_once(", expected ") {
        Some((found, expected)) if found.contains(": string \"") => {
            format!("expected {expected}, not that string")
        }
        _ => error.message().to_owned(),
    };
    anyhow!("line {}: {message}", line(file, error.span().unwrap_or_default().start))
}

fn line(file: &str, offset: usize) -> usize {
    file.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1
}
