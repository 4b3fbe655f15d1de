//! Ranks recipes against words, as `search` ranks tools.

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

struct Everything;

impl Filter for Everything {
    fn offers(&self, _: &Tool) -> bool {
        true
    }
}

/// Those that match any word, best first; equals stay in the order given.
pub fn rank<'a>(recipes: &'a [Recipe], words: &str) -> Vec<Match<'a>> {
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
        server: "",
        description: "",
        prelude: "",
        topic: &topic,
        catalog: &catalog,
        filter: &Everything,
    };
    let matched = |hit: search::Hit| {
        let recipe = recipes.iter().find(|recipe| recipe.name == hit.tool.name)?;
        Some(Match { recipe, score: hit.rounded_score() })
    };
    search::rank(&[view], words, usize::MAX).into_iter().filter_map(matched).collect()
}

impl Match<'_> {
    /// Whether the recipe may be taken as what the words ask for, with no one to confirm it.
    ///
    /// Sharing a subject is not enough: "delete stale branches" must not run `list-stale-branches`,
    /// and "list stale branches except main" asks for more than it does. So the first word, which is
    /// the verb, has to be in its name or description, and every other anywhere in it.
    pub fn answers(&self, words: &str) -> bool {
        let Recipe { name, description, params, tools, .. } = self.recipe;
        let asked: Vec<_> = terms(&words.to_lowercase()).filter(|term| term != "pleas").collect();
        let named: HashSet<_> = terms(name).collect();
        let purpose = if asked.iter().all(|term| named.contains(term)) {
            name.clone()
        } else {
            format!("{name} {description}")
        };
        let stated: HashSet<_> = terms(&purpose).collect();
        let details =
            params.iter().flat_map(|parameter| [&parameter.name, &parameter.description]).chain(tools);
        let details: HashSet<_> = details.flat_map(|text| terms(text)).collect();
        // A number beside a parameter is a limit or an example, and the recipe would not use it.
        let is_known = |term: &String| {
            stated.contains(term) || (details.contains(term) && !term.starts_with(char::is_numeric))
        };
        asked.first().is_some_and(|verb| stated.contains(verb))
            && asked.iter().all(is_known)
            && is_negated(words) == is_negated(&purpose)
    }
}

fn is_negated(text: &str) -> bool {
    const NEGATIONS: [&str; 8] = ["no", "not", "non", "never", "without", "except", "excluding", "unless"];
    text.contains("n't")
        || text.contains("n’t")
        || words(text).iter().any(|word| NEGATIONS.contains(&&**word))
}
