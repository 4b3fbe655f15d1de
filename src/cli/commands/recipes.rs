use serde_json::{Map, Value};

use super::scripts;
use crate::api::operations::{Compare, ScriptGlobals};
use crate::catalog::meaning::Passage;
use crate::cli::execution::Flags;
use crate::cli::{Exit, Invocation, form, input, output};
use crate::display::{self, printable, summary};
use crate::error::{Error, Kind, Result};
use crate::script::recipe::{self, Parameter, Recipe};
use crate::script::{Job, Source};

/// List, find and run scripts that declare parameters
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    verb: Option<Verb>,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List the recipes with their parameters (the default)
    List,
    /// Run a recipe
    Run {
        /// A name that `mcpx recipes` shows, or a file
        #[arg(value_name = "NAME|PATH")]
        recipe: String,
        /// The values of its parameters
        #[arg(value_name = "KEY=VALUE")]
        values: Vec<String>,
        #[command(flatten)]
        flags: Flags,
    },
    /// Rank the recipes, as search ranks tools
    Match {
        /// What the recipe should do
        #[arg(required = true)]
        words: Vec<String>,
    },
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        match self.verb.unwrap_or(Verb::List) {
            Verb::List => {
                let recipes = all(invocation)?;
                if recipes.is_empty() && !invocation.json {
                    output::stderr("No script here has a `// @param name:type` line.");
                }
                invocation.show(&recipes, |recipes| recipes.iter().map(line).collect())
            }
            Verb::Match { words } => {
                let recipes = all(invocation)?;
                let query = words.join(" ");
                let matches = recipe::rank(&recipes, &query, &similarities(invocation, &recipes, &query));
                if matches.is_empty() && !invocation.json {
                    output::stderr("No recipe matches.");
                }
                invocation.show(&matches, |matches| matches.iter().map(|found| line(found.recipe)).collect())
            }
            Verb::Run { recipe: name, values, flags } => {
                let not_a_recipe = || {
                    Error::usage(format!("{name} has no `// @param` line")).hint(format!("mcpx run {name}"))
                };
                let load = || {
                    let source = scripts::find(invocation, &name)?;
                    let recipe = Recipe::read(&name, &source)?.ok_or_else(not_a_recipe)?;
                    Ok(Job::new(fill(invocation, &recipe, &values, &flags)?))
                };
                flags.execute(invocation, load())
            }
        }
    }
}

/// How near each recipe is to the query in meaning. It is empty without a search model.
fn similarities(invocation: &Invocation, recipes: &[Recipe], query: &str) -> Vec<f32> {
    if !(1..=Compare::MAX_PASSAGES).contains(&recipes.len()) {
        return Vec::new();
    }
    let passages = recipes.iter().map(|recipe| Passage::new(&recipe.name, &recipe.description)).collect();
    // A daemon from before an upgrade does not know this request. The words alone are then enough.
    invocation.send_or_run_here(&Compare { query: query.to_owned(), passages }).unwrap_or_default()
}

fn line(recipe: &Recipe) -> String {
    let about = summary(&recipe.description, 80);
    let separator = if about.is_empty() { "" } else { " // " };
    printable(&format!("{}{separator}{about}\n", recipe.usage()))
}

/// Returns the recipes that can be run by name. A broken recipe is skipped with a warning.
pub fn all(invocation: &Invocation) -> Result<Vec<Recipe>> {
    let namespaces = invocation.send_or_run_here(&ScriptGlobals {})?.namespaces;
    let mut recipes = Vec::new();
    for script in scripts::all(invocation)?.iter().filter(|script| !script.shadowed) {
        let read = |path| Recipe::read(&script.name, &Source::file(path, &invocation.caller.cwd)?);
        match script.runnable().and_then(read) {
            Ok(recipe) => recipes.extend(recipe.map(|recipe| recipe.with_tools(&namespaces))),
            Err(_) if !script.trusted => {
                let dir = script.path.parent().unwrap_or(&script.path).display();
                output::warn(&format!(
                    "{dir} is not trusted, so its recipes are left out; read them, then run `mcpx trust`"
                ));
            }
            Err(error) => output::warn(&format!("left out {}: {}", script.name, error.message)),
        }
    }
    Ok(recipes)
}

/// Fills the recipe with the values of these `key=value` words. On a terminal, asks for missing values.
pub fn fill(invocation: &Invocation, recipe: &Recipe, words: &[String], flags: &Flags) -> Result<Source> {
    let not_a_pair = || Error::usage("a recipe takes its values as key=value").hint(recipe.usage());
    let pairs =
        words.iter().map(|word| input::pair(word).ok_or_else(not_a_pair)).collect::<Result<Vec<_>>>()?;
    let mut values = recipe.values(&pairs)?;
    let missing: Vec<_> = recipe
        .params
        .iter()
        .filter(|parameter| parameter.required && !values.contains_key(&parameter.name))
        .collect();
    if !missing.is_empty() {
        let rows = missing
            .iter()
            .map(|parameter| [format!("  {}", parameter.signature()), parameter.description.clone()]);
        let list = format!("{} needs:\n{}", recipe.name, display::table(rows).trim_end());
        let pairs: Vec<_> = missing.iter().map(|parameter| format!("{}=…", parameter.name)).collect();
        let answers = if invocation.can_ask() { ask(&list, &missing) } else { None };
        let Some(answers) = answers else {
            return Err(Error::new(Kind::InputNeeded, &list).hint(format!("add {}", pairs.join(" "))));
        };
        values.extend(answers);
    }
    Ok(recipe.filled(&values, flags.typecheck))
}

/// Asks for each missing value in turn. Returns `None` if stdin ends first.
fn ask(list: &str, missing: &[&Parameter]) -> Option<Map<String, Value>> {
    output::stderr(&printable(list));
    let answer = |parameter: &&Parameter| loop {
        match parameter.read(&form::line(&format!("{}: ", parameter.name))?) {
            Ok(value) => return Some((parameter.name.clone(), value)),
            Err(cause) => output::stderr(&cause),
        }
    };
    missing.iter().map(answer).collect()
}
