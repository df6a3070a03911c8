//! Finds settings that are valid but can change nothing.

use super::{Class, Factor, Settings, Standing};
use crate::model::Kind;

impl Settings {
    /// One sentence for each setting that the site wrote in vain.
    pub fn without_effect(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let mut note =
            |key: &str, why: String| notes.push(format!("{} has no effect: {why}", key.escape_debug()));
        let written = |key: &str| self.explicit.iter().any(|explicit| explicit == key);
        let weightless = |name: &str| format!("{name} weighs 0");

        let tres = self.tres.iter().map(|(name, weight)| (format!("tres.{name}"), Class::Res, weight, None));
        let factors =
            Factor::ALL.iter().map(|&f| (f.name().to_owned(), f.class(), self.factor(f), self.lacks(f)));
        for (name, class, weight, lack) in factors.chain(tres) {
            if weight.weight == 0.0 && weight.cap.is_finite() && written(&format!("{name}.cap")) {
                note(&format!("{name}.cap"), weightless(&name));
            } else if weight.weight == 0.0 || !written(&name) {
                continue;
            } else if self.class(class).weight == 0.0 {
                note(&name, weightless(&format!("its class {}", class.name())));
            } else if let Some(lack) = lack {
                note(&name, lack);
            }
        }
        for class in Class::ALL {
            let by_tres = class == Class::Res && self.tres.values().any(|tres| tres.weight != 0.0);
            let empty = !by_tres && class.factors().all(|factor| self.factor(factor).weight == 0.0);
            if empty && self.class(class).weight != 0.0 && written(class.name()) {
                note(class.name(), "all its factors weigh 0".to_owned());
            }
        }
        for kind in Kind::ALL {
            for (field, factor, is_set) in fields(kind) {
                let first = self.credentials[kind as usize].iter().find(|(_, standing)| is_set(standing));
                if let Some((name, _)) = first.filter(|_| self.factor(factor).weight == 0.0) {
                    note(&format!("{}.{name}.{field}", kind.name()), weightless(factor.name()));
                }
            }
        }
        notes
    }

    /// Why a credential's factor is always 0, if it is.
    fn lacks(&self, factor: Factor) -> Option<String> {
        Kind::ALL.into_iter().find_map(|kind| {
            let (field, _, is_set) = fields(kind).into_iter().find(|&(_, fed, _)| fed == factor)?;
            (!self.standings(kind).any(is_set)).then(|| format!("no {}.NAME.{field} is set", kind.name()))
        })
    }
}

/// A field of a credential's entry, the factor that it feeds, and whether an entry has it.
type Field = (&'static str, Factor, fn(&Standing) -> bool);

fn fields(kind: Kind) -> [Field; 2] {
    [
        ("priority", Factor::priority_of(kind), |standing| standing.priority.is_some()),
        ("target", Factor::share_of(kind), |standing| standing.target.is_some()),
    ]
}
