//! Ranks recipes for a query, in the same way that `search` ranks tools.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::json;

use super::Recipe;
use crate::catalog::search::{self, Topic};
use crate::catalog::words::{terms, words};
use crate::catalog::{Catalog, Filter, Listing, Tool, View};

#[derive(Serialize)]
pub struct Match<'a> {
    #[serde(flatten)]
    pub recipe: &'a Recipe,
    pub score: f64,
}

struct AllTools;

impl Filter for AllTools {
    fn offers(&self, _: &Tool) -> bool {
        true
    }
}

/// Returns the recipes that match, best first. Recipes with equal scores keep their order.
///
/// `similarities` has a number for each recipe. If it is empty, only words count.
pub fn rank<'a>(recipes: &'a [Recipe], words: &str, similarities: &[f32]) -> Vec<Match<'a>> {
    let as_tool = |recipe: &Recipe| {
        let params = recipe
            .params
            .iter()
            .map(|parameter| (parameter.name.clone(), json!({"description": parameter.description})));
        let schema = json!({"properties": params.collect::<serde_json::Map<_, _>>()});
        let tool = json!({"name": recipe.name, "title": recipe.tools.join(" "), "description": recipe.description, "inputSchema": schema});
        serde_json::value::to_raw_value(&tool).expect("made of JSON")
    };
    let catalog =
        Catalog::new(Listing { tools: recipes.iter().map(as_tool).collect(), ..Listing::default() });
    let topic = Topic::new("", "");
    let view = View {
        namespace: "",
        label: "",
        server: "",
        description: "",
        prelude: "",
        instructions: None,
        topic: &topic,
        catalog: &catalog,
        filter: &AllTools,
    };
    let matched = |hit: search::Hit| {
        let recipe = recipes.iter().find(|recipe| recipe.name == hit.tool.name)?;
        Some(Match { recipe, score: hit.rounded_score() })
    };
    let similarities = Some(similarities).filter(|all| all.len() == catalog.tools.len());
    search::rank(&[view], words, similarities, usize::MAX).into_iter().filter_map(matched).collect()
}

impl Match<'_> {
    /// Whether the recipe matches the request closely enough to run without confirmation.
    ///
    /// A shared subject is not enough. "delete stale branches" must not run `list-stale-branches`, and "list
    /// stale branches except main" asks for more than that recipe does. So the first word, the verb, must be
    /// in the recipe's name or description. Every other word must be there too, or in its parameters or
    /// tools.
    pub fn answers(&self, words: &str) -> bool {
        let Recipe { name, description, params, tools, .. } = self.recipe;
        // "pleas" is the stem of "please".
        let request_terms: Vec<_> = terms(&words.to_lowercase()).filter(|term| term != "pleas").collect();
        let name_terms: HashSet<_> = terms(name).collect();
        let purpose = if request_terms.iter().all(|term| name_terms.contains(term)) {
            name.clone()
        } else {
            format!("{name} {description}")
        };
        let purpose_terms: HashSet<_> = terms(&purpose).collect();
        let details =
            params.iter().flat_map(|parameter| [&parameter.name, &parameter.description]).chain(tools);
        let details: HashSet<_> = details.flat_map(|text| terms(text)).collect();
        // A number in a parameter's description is a limit or an example. The recipe would not use it as the
        // value.
        let is_known = |term: &String| {
            purpose_terms.contains(term) || (details.contains(term) && !term.starts_with(char::is_numeric))
        };
        request_terms.first().is_some_and(|verb| purpose_terms.contains(verb))
            && request_terms.iter().all(is_known)
            && is_negated(words) == is_negated(&purpose)
    }
}

fn is_negated(text: &str) -> bool {
    const NEGATIONS: [&str; 8] = ["no", "not", "non", "never", "without", "except", "excluding", "unless"];
    text.contains("n't")
        || text.contains("n’t")
        || words(text).iter().any(|word| NEGATIONS.contains(&&**word))
}
