//! `NCCL_ALGO` and `NCCL_PROTO`: which algorithms and protocols they leave to one collective.
//!
//! A value is a list of what is allowed, or after `^` of what is not. From 2.24 it may be several
//! entries, like `ring;allreduce:^tree`, of which the last that applies counts.

use super::choices::{Algorithm, Protocol};
use crate::Collective;
use crate::error::ModelError;
use crate::topology::release::Version;
use crate::topology::settings::Environment;

type Names = Vec<&'static str>;

struct Variable {
    name: &'static str,
    choices: &'static [&'static str],
}

const ALGORITHMS: Variable = Variable {
    name: "NCCL_ALGO",
    choices: &["Tree", "Ring", "CollNetDirect", "CollNetChain", "NVLS", "NVLSTree", "PAT"],
};
const PROTOCOLS: Variable = Variable { name: "NCCL_PROTO", choices: &["LL", "LL128", "Simple"] };
const PREFIXES: [&str; 5] = ["Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce"];

/// `None` where the variable says nothing about the collective.
pub(super) struct Allowed {
    algorithms: Option<Names>,
    protocols: Option<Names>,
}

impl Allowed {
    pub fn read(
        env: Environment,
        collective: Collective,
        version: Version,
        caveats: &mut Vec<String>,
    ) -> Result<Self, ModelError> {
        let mut read = |variable: &Variable| {
            let Some(value) = env(variable.name).filter(|value| !value.is_empty()) else {
                return Ok(None);
            };
            if version.is_at_least(24, 0) {
                return variable.read_entries(&value, collective);
            }
            let list = variable.read_list(&value);
            for word in list.unknown {
                caveats.push(format!("this version ignores {word:?} in {}", variable.name));
            }
            Ok(Some(list.allowed))
        };
        Ok(Self { algorithms: read(&ALGORITHMS)?, protocols: read(&PROTOCOLS)? })
    }

    pub fn has(&self, algorithm: Algorithm, protocol: Protocol) -> bool {
        self.algorithms.as_ref().is_none_or(|names| names.contains(&algorithm.name()))
            && self.protocols.as_ref().is_none_or(|names| names.contains(&protocol.name()))
    }

    /// A list that allows LL128, even by leaving it unmentioned after `^`, waives its conditions.
    pub fn names_protocols(&self) -> bool {
        self.protocols.is_some()
    }

    pub fn fall_back_to_ring(&mut self) {
        self.algorithms = Some(vec![Algorithm::Ring.name()]);
        self.protocols.take_if(|names| names.is_empty());
    }
}

struct List<'a> {
    allowed: Names,
    unknown: Vec<&'a str>,
}

impl Variable {
    fn read_entries(
        &self,
        value: &str,
        collective: Collective,
    ) -> Result<Option<Names>, ModelError> {
        let own_prefix = collective.name().replace('_', "");
        let mut allowed = None;
        for (index, entry) in value.split(';').filter(|entry| !entry.is_empty()).enumerate() {
            let (applies, text) = match entry.split_once(':') {
                Some((prefix, _)) if find(&PREFIXES, prefix).is_none() => {
                    return Err(self.unknown_name(prefix, &PREFIXES));
                }
                Some((prefix, text)) => (prefix.eq_ignore_ascii_case(&own_prefix), text),
                None if index == 0 => (true, entry),
                None => return Err(ModelError::MissingPrefix { variable: self.name }),
            };
            let list = self.read_list(text);
            if let Some(word) = list.unknown.first() {
                return Err(self.unknown_name(word, self.choices));
            }
            if applies {
                allowed = Some(list.allowed);
            }
        }
        Ok(allowed)
    }

    fn read_list<'a>(&self, text: &'a str) -> List<'a> {
        let exclusions = text.strip_prefix('^');
        let mut named = Vec::new();
        let mut unknown = Vec::new();
        for word in exclusions.unwrap_or(text).split(',').filter(|word| !word.is_empty()) {
            match find(self.choices, word) {
                Some(name) => named.push(name),
                None => unknown.push(word),
            }
        }
        if exclusions.is_none() {
            return List { allowed: named, unknown };
        }
        let others = self.choices.iter().copied().filter(|name| !named.contains(name));
        List { allowed: others.collect(), unknown }
    }

    fn unknown_name(&self, word: &str, expected: &[&str]) -> ModelError {
        ModelError::UnknownName {
            variable: self.name,
            found: word.to_owned(),
            expected: expected.join(", "),
        }
    }
}

fn find(names: &[&'static str], word: &str) -> Option<&'static str> {
    names.iter().copied().find(|name| name.eq_ignore_ascii_case(word))
}
