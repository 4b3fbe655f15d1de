//! Chooses the tool signatures that fit in a token budget. Namespaces take turns, so each gets a share.

use std::collections::{HashSet, VecDeque};

use serde::{Deserialize, Serialize};

use super::View;
use super::search::Hit;
use crate::display::{count, summary};

const CHARS_PER_TOKEN: usize = 4;
const MAX_DESCRIPTION_CHARS: usize = 80;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Overview {
    pub namespaces: Vec<Section>,
    /// How many tools did not fit.
    pub omitted: usize,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Section {
    pub namespace: String,
    /// The namespace as it is shown, if that differs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub tools: usize,
    /// Empty where the budget is too tight for descriptions.
    pub description: String,
    pub signatures: Vec<String>,
}

impl Overview {
    /// Fills a budget of tokens, starting with the `promoted` tools.
    ///
    /// Every namespace is listed, even if the names alone exceed the budget.
    pub fn within_budget(views: &[View], unlisted: &[&str], budget: usize, promoted: &[Hit]) -> Self {
        let section = |namespace: &str, tools, description| Section {
            namespace: namespace.into(),
            label: None,
            tools,
            description,
            signatures: Vec::new(),
        };
        let listed = views.iter().map(|view| Section {
            label: view.distinct_label(),
            ..section(view.namespace, view.tools().count(), summary(view.description, MAX_DESCRIPTION_CHARS))
        });
        let mut namespaces: Vec<_> =
            listed.chain(unlisted.iter().map(|name| section(name, 0, "unavailable".into()))).collect();
        let total = namespaces.iter().map(|section| section.tools).sum();
        let headings = |sections: &[Section]| {
            sections.iter().map(|section| char_count(&section.heading())).sum::<usize>()
        };
        let chars_left = budget.saturating_mul(CHARS_PER_TOKEN);
        if headings(&namespaces) > chars_left / 3 {
            for section in &mut namespaces[..views.len()] {
                section.description.clear();
            }
        }
        let mut chars_left = chars_left.saturating_sub(headings(&namespaces));
        let queue = priority_order(views, promoted);
        if queue.iter().map(|(_, signature)| char_count(&line(signature))).sum::<usize>() > chars_left {
            chars_left = chars_left.saturating_sub(char_count(&footer(total)));
        }
        let mut omitted = total;
        for (index, signature) in queue {
            if let Some(left) = chars_left.checked_sub(char_count(&line(&signature))) {
                chars_left = left;
                omitted -= 1;
                namespaces[index].signatures.push(signature);
            }
        }
        Self { namespaces, omitted }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        for section in &self.namespaces {
            text += &section.heading();
            for signature in &section.signatures {
                text += &line(signature);
            }
        }
        if self.omitted > 0 {
            text += &footer(self.omitted);
        }
        text
    }

    pub fn tokens(&self) -> usize {
        char_count(&self.text()).div_ceil(CHARS_PER_TOKEN)
    }
}

impl Section {
    fn heading(&self) -> String {
        let separator = if self.description.is_empty() { "" } else { ": " };
        let name = self.label.as_ref().unwrap_or(&self.namespace);
        format!("{name} ({}){separator}{}\n", self.tools, self.description)
    }
}

fn line(signature: &str) -> String {
    format!("  {signature}\n")
}

fn footer(omitted: usize) -> String {
    format!("{} left out; see `mcpx search WORDS`\n", count(omitted, "tool"))
}

fn char_count(text: &str) -> usize {
    text.chars().count()
}

/// Orders all signatures by priority, each with the index of its view.
///
/// The `promoted` tools come first. Then, in each round, every namespace adds its shortest remaining
/// signature.
fn priority_order(views: &[View], promoted: &[Hit]) -> Vec<(usize, String)> {
    let view_index = |namespace: &str| views.iter().position(|view| view.namespace == namespace);
    let mut order: Vec<_> = promoted
        .iter()
        .filter_map(|hit| Some((view_index(hit.view.namespace)?, hit.tool.marked_signature())))
        .collect();
    let already_added: HashSet<_> = promoted.iter().map(|hit| (hit.view.namespace, &hit.tool.name)).collect();
    let queue = |view: &View| {
        let left = view.tools().filter(|tool| !already_added.contains(&(view.namespace, &tool.name)));
        let mut signatures: Vec<_> = left.map(|tool| tool.marked_signature()).collect();
        signatures.sort_by_cached_key(|signature| char_count(signature));
        VecDeque::from(signatures)
    };
    let mut queues: Vec<_> = views.iter().map(queue).collect();
    while queues.iter().any(|queue| !queue.is_empty()) {
        let mut round: Vec<_> = queues
            .iter_mut()
            .enumerate()
            .filter_map(|(index, queue)| Some((index, queue.pop_front()?)))
            .collect();
        round.sort_by_cached_key(|(_, signature)| char_count(signature));
        order.append(&mut round);
    }
    order
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catalog::sample::Sample;
    use crate::catalog::search::rank;

    fn samples() -> [Sample; 2] {
        let tools = |names: &[&str]| names.iter().map(|name| json!({"name": name})).collect();
        let long = "weather_forecast_for_the_whole_of_next_week";
        [
            Sample::new("big", tools(&[long, "bb", "a", "ccc", "dddd"])),
            Sample::new("small", tools(&["only_one_here"])),
        ]
    }

    #[test]
    fn each_namespace_gets_its_cheapest_before_any_gets_a_second() {
        let samples = samples();
        let overview = Overview::within_budget(&samples.each_ref().map(Sample::view), &[], 23, &[]);
        assert_eq!(
            overview.text(),
            "big (5)\n  a()\n  bb()\nsmall (1)\n  only_one_here()\n3 tools left out; see `mcpx search WORDS`\n"
        );
    }

    #[test]
    fn bias_puts_a_costly_match_first() {
        let samples = samples();
        let views = samples.each_ref().map(Sample::view);
        let overview = Overview::within_budget(&views, &[], 28, &rank(&views, "weather", None, 9));
        assert!(overview.namespaces[0].signatures[0].starts_with("weather"), "{overview:?}");
    }

    #[test]
    fn every_budget_that_holds_the_names_is_kept_and_every_tool_accounted_for() {
        let samples = samples();
        for budget in 15..40 {
            let overview = Overview::within_budget(&samples.each_ref().map(Sample::view), &[], budget, &[]);
            let shown: usize = overview.namespaces.iter().map(|section| section.signatures.len()).sum();
            assert!(overview.tokens() <= budget, "{budget}: {overview:?}");
            assert_eq!(shown + overview.omitted, 6);
        }
    }
}
