//! Finds the problems that would stop a module from starting, without running anything.

use std::path::Path;

use super::module::Module;
use super::variables::{Precedence, Value};
use crate::config::Inputs;
use crate::error::Error;

pub struct Issue {
    pub subject: Subject,
    pub error: Error,
}

/// The part of a module that has the problem.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Manifest,
    Entry,
    Runtime,
    Variable,
}

impl Module {
    pub fn issues(&self, inputs: &Inputs, root: &Path) -> Vec<Issue> {
        let issue = |subject| move |error| Issue { subject, error };
        if self.manifest.is_err() {
            return self.errors.iter().cloned().map(issue(Subject::Manifest)).collect();
        }
        let (variables, unreadable) = match self.variables(inputs, root, Precedence::All) {
            Ok(variables) => (variables, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        let mut issues = Vec::new();
        match self.command(inputs, &variables) {
            Ok(command) => {
                if let Err(error) = command.program(inputs, &variables, &self.dir) {
                    issues.push(Issue { subject: Subject::Runtime, error });
                }
            }
            Err(error) => issues.push(Issue { subject: Subject::Entry, error }),
        }
        if let Some(error) = unreadable {
            issues.push(Issue { subject: Subject::Variable, error });
        }
        let unset = variables.iter().filter_map(|variable| match &variable.value {
            Ok(Value::Text(_)) => None,
            Ok(Value::Lookup(lookup)) => lookup.fault(&variable.name, inputs.env(), &self.dir),
            Err(error) => Some(error.clone()),
        });
        issues.extend(unset.map(issue(Subject::Variable)));
        issues
    }
}
