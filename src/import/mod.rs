//! Turns another scheduler's configuration into `PriorityParameters`.

pub mod maui;
pub mod multifactor;

use std::io::Read;

use indexmap::IndexMap;
use serde::Serialize;

use crate::conf::MAX_CONF_BYTES;
use crate::input::{InputError, Lines};
use crate::settings::{Class, Settings, SettingsError};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error("it holds no Maui setting that we know")]
    NotMaui,
    #[error("its settings cannot be combined: {0}")]
    Unusable(#[from] SettingsError),
}

/// A line of the source, or part of one, and what there is to say about it.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Remark {
    pub location: String,
    pub text: String,
    pub comment: String,
}

#[derive(Debug, Serialize)]
pub struct Import {
    pub parameters: String,
    pub formula: String,
    /// Carried over, though not exactly.
    pub approximated: Vec<Remark>,
    pub no_equivalent: Vec<Remark>,
}

/// Whether the first setting is written `Key=value`, as no Maui setting is.
pub fn is_slurm_conf(source: impl Read) -> Result<bool, InputError> {
    let mut lines = Lines::new(source, MAX_CONF_BYTES)?;
    while let Some((_, line)) = lines.next_line()? {
        let line = without_comment(line);
        let rest = line.trim_start_matches(char::is_alphanumeric);
        if !line.is_empty() {
            let key = &line[..line.len() - rest.len()];
            return Ok(rest.trim_start().starts_with('=') || key.eq_ignore_ascii_case("include"));
        }
    }
    Ok(false)
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or(line).trim()
}

/// Settings as they are gathered. It starts from no weights and no guard, as both sources do.
struct Draft {
    items: IndexMap<String, String>,
    approximated: Vec<Remark>,
    no_equivalent: Vec<Remark>,
}

impl Draft {
    fn new() -> Self {
        let mut items = IndexMap::new();
        for class in Class::ALL {
            items.insert(class.name().to_owned(), "1".to_owned());
            items.extend(class.factors().map(|factor| (factor.name().to_owned(), "0".to_owned())));
        }
        items.insert("starve_after".to_owned(), "0".to_owned());
        Self { items, approximated: Vec::new(), no_equivalent: Vec::new() }
    }

    /// Fails with the reason if our parser, or slurm.conf, would not take the item.
    fn set(&mut self, key: &str, value: impl ToString) -> Result<(), String> {
        let value = value.to_string();
        let breaks_the_line = |c: char| c.is_whitespace() || c.is_control() || ",=#\"\\".contains(c);
        if key.contains(breaks_the_line) || value.contains(breaks_the_line) {
            return Err("PriorityParameters cannot hold that name or value".to_owned());
        }
        Settings::parse(&format!("{key}={value}")).map_err(|error| error.to_string())?;
        self.items.insert(key.to_owned(), value);
        Ok(())
    }

    /// Leaves out our defaults, and the classes that add nothing.
    fn finish(self) -> Result<Import, ImportError> {
        let all = Settings::parse(&joined(self.items))?;
        let counts = |class: Class| {
            let by_tres = class == Class::Res && all.class(class).weight != 0.0 && !all.tres.is_empty();
            by_tres || class.factors().any(|factor| all.weighs(factor))
        };
        let idle: Vec<_> = Class::ALL.into_iter().filter(|&class| !counts(class)).collect();
        let is_idle = |key: &str| {
            let name = key.strip_suffix(".cap").unwrap_or(key);
            idle.iter()
                .any(|class| class.name() == name || class.factors().any(|factor| factor.name() == name))
        };
        let defaults = Settings::default().effective();
        let kept = all.effective().into_iter().filter(|item| !is_idle(&item.0) && !defaults.contains(item));
        let no_res = idle.contains(&Class::Res).then(|| ("res".to_owned(), "0".to_owned()));
        let parameters = joined(no_res.into_iter().chain(kept));
        let formula = Settings::parse(&parameters)?.formula();
        Ok(Import { parameters, formula, approximated: self.approximated, no_equivalent: self.no_equivalent })
    }
}

fn joined(items: impl IntoIterator<Item = (String, String)>) -> String {
    items.into_iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}
