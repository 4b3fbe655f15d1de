//! Deals signatures into a token budget, so that every namespace gets its turn.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{View, search};
use crate::display::{count, summary};

const CHARS_PER_TOKEN: usize = 4;
const DESCRIPTION_ROOM: usize = 80;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Overview {
    pub namespaces: Vec<Section>,
    /// How many tools did not fit.
    pub omitted: usize,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Section {
    pub namespace: String,
    pub tools: usize,
    /// Empty where the budget is too tight for descriptions.
    pub description: String,
    pub signatures: Vec<String>,
}

impl Overview {
    /// Every namespace is named, even if the names alone are over the budget.
    pub fn deal(views: &[View], unlisted: &[&str], budget: usize, bias: &str) -> Self {
        let section = |namespace: &str, tools, description| Section {
            namespace: namespace.into(),
            tools,
            description,
            signatures: Vec::new(),
        };
        let listed = views.iter().map(|view| {
            section(view.namespace, view.tools().count(), summary(view.description, DESCRIPTION_ROOM))
        });
        let mut namespaces: Vec<_> =
            listed.chain(unlisted.iter().map(|name| section(name, 0, "unavailable".into()))).collect();
        let total = namespaces.iter().map(|section| section.tools).sum();
        let headings =
            |sections: &[Section]| sections.iter().map(|section| cost(&section.heading())).sum::<usize>();
        let room = budget.saturating_mul(CHARS_PER_TOKEN);
        if headings(&namespaces) > room / 3 {
            namespaces[..views.len()].iter_mut().for_each(|section| section.description.clear());
        }
        let mut room = room.saturating_sub(headings(&namespaces));
        let queue = dealing_order(views, bias);
        if queue.iter().map(|(_, signature)| cost(&line(signature))).sum::<usize>() > room {
            room = room.saturating_sub(cost(&footer(total)));
        }
        let mut omitted = total;
        for (at, signature) in queue {
            if let Some(left) = room.checked_sub(cost(&line(&signature))) {
                (room, omitted) = (left, omitted - 1);
                namespaces[at].signatures.push(signature);
            }
        }
        Self { namespaces, omitted }
    }

    pub fn text(&self) -> String {
        let sections = self.namespaces.iter().flat_map(|section| {
            [section.heading()].into_iter().chain(section.signatures.iter().map(|signature| line(signature)))
        });
        sections.chain((self.omitted > 0).then(|| footer(self.omitted))).collect()
    }

    pub fn tokens(&self) -> usize {
        cost(&self.text()).div_ceil(CHARS_PER_TOKEN)
    }
}

impl Section {
    fn heading(&self) -> String {
        let separator = if self.description.is_empty() { "" } else { ": " };
        format!("{} ({}){separator}{}\n", self.namespace, self.tools, self.description)
    }
}

fn line(signature: &str) -> String {
    format!("  {signature}\n")
}

fn footer(omitted: usize) -> String {
    format!("{} left out; see `mcpx search WORDS`\n", count(omitted, "tool"))
}

fn cost(text: &str) -> usize {
    text.chars().count()
}

/// Each signature with the index of its view: matches of `bias` first, then round by round the
/// cheapest that each namespace has left.
fn dealing_order(views: &[View], bias: &str) -> Vec<(usize, String)> {
    let promoted = if bias.is_empty() { Vec::new() } else { search::rank(views, bias, usize::MAX) };
    let place = |namespace: &str| views.iter().position(|view| view.namespace == namespace);
    let mut order: Vec<_> =
        promoted.iter().filter_map(|hit| Some((place(hit.view.namespace)?, hit.tool.signature()))).collect();
    let dealt: std::collections::HashSet<_> =
        promoted.iter().map(|hit| (hit.view.namespace, &hit.tool.name)).collect();
    let hand = |view: &View| {
        let left = view.tools().filter(|tool| !dealt.contains(&(view.namespace, &tool.name)));
        let mut signatures: Vec<_> = left.map(|tool| tool.signature()).collect();
        signatures.sort_by_cached_key(|signature| cost(signature));
        VecDeque::from(signatures)
    };
    let mut hands: Vec<_> = views.iter().map(hand).collect();
    while hands.iter().any(|hand| !hand.is_empty()) {
        let mut round: Vec<_> =
            hands.iter_mut().enumerate().filter_map(|(at, hand)| Some((at, hand.pop_front()?))).collect();
        round.sort_by_cached_key(|(_, signature)| cost(signature));
        order.append(&mut round);
    }
    order
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::catalog::sample::Sample;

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
        let overview = Overview::deal(&samples.each_ref().map(Sample::view), &[], 23, "");
        assert_eq!(
            overview.text(),
            "big (5)\n  a()\n  bb()\nsmall (1)\n  only_one_here()\n3 tools left out; see `mcpx search WORDS`\n"
        );
    }

    #[test]
    fn bias_puts_a_costly_match_first() {
        let samples = samples();
        let overview = Overview::deal(&samples.each_ref().map(Sample::view), &[], 28, "weather");
        assert!(overview.namespaces[0].signatures[0].starts_with("weather"), "{overview:?}");
    }

    #[test]
    fn every_budget_that_holds_the_names_is_kept_and_every_tool_accounted_for() {
        let samples = samples();
        for budget in 15..40 {
            let overview = Overview::deal(&samples.each_ref().map(Sample::view), &[], budget, "");
            let shown: usize = overview.namespaces.iter().map(|section| section.signatures.len()).sum();
            assert!(overview.tokens() <= budget, "{budget}: {overview:?}");
            assert_eq!(shown + overview.omitted, 6);
        }
    }
}
