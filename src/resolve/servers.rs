//! One caller's servers, under their namespaces.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::definition::{Surroundings, workspace};
use super::identities::{Identities, names_of, targets};
use super::locks::{Draft, LockState, Locks};
use super::overrides::Overrides;
use super::plugins::Hooks;
use super::{ToolList, alias};
use crate::api::tape::REPLAY;
use crate::catalog::search::Topic;
use crate::catalog::{Catalog, Filter, Tool, View, names};
use crate::config::choices::Scope;
use crate::config::entry::Entry;
use crate::config::expand::Expander;
use crate::config::settings::{self, Layer};
use crate::config::{Config, File, Inputs, overrides};
use crate::display::quoted;
use crate::error::{Error, Kind, Result, nearest};
use crate::launcher::{MANIFEST, Module};
use crate::lockfile::ToolLock;
use crate::policy::{Policy, ServerPolicy};
use crate::source::{CommandLine, Definition, PoolOptions};

pub struct Servers {
    /// Sorted by namespace, with the disabled ones last.
    all: Vec<Server>,
    /// The positions of the plugins that have hooks, in the order of the config.
    hooking: Vec<usize>,
    pub settings: Layer,
    pub warnings: Vec<String>,
    pub policy: Arc<Policy>,
    /// For each trusted file, the digests of its entries, including those that a nearer file overrides.
    entry_digests: HashMap<PathBuf, HashSet<String>>,
    /// For each entry that has profiles, the first one. An error can then suggest it.
    profiles: HashMap<String, String>,
    is_replay: bool,
}

pub struct Server {
    /// Its place among the caller's servers, for `Servers::at`.
    pub position: usize,
    pub name: String,
    pub namespace: String,
    /// The namespace as it is shown. See `names::labels`.
    pub label: String,
    pub file: PathBuf,
    /// How to start it, or the reason why it cannot be started.
    pub definition: Result<Arc<Definition>>,
    pub pool_options: PoolOptions,
    description: String,
    prelude: String,
    tags: String,
    disabled: bool,
    /// Each word for it that can come before the dot in a list of tools.
    pub names: Vec<String>,
    /// The same for the servers that it is an alias of, whose lists it inherits.
    target_names: Vec<String>,
    tools: Option<ToolList>,
    excluded: Option<ToolList>,
    confirmed: Option<ToolList>,
    /// The tools that the user calls read-only.
    read_only_tools: Option<ToolList>,
    /// Whether the caller may use only read-only tools.
    is_read_only: bool,
    /// `None` if the caller has no rules.
    pub policy: Option<ServerPolicy>,
    pub lock: LockState,
    overrides: Overrides,
    /// Only a plugin has them.
    pub hooks: Option<Hooks>,
    pub is_plugin: bool,
    topic: OnceLock<Topic>,
}

impl Servers {
    /// `modules` are those that were added to the config, and `scope` is the caller's `--scope`.
    pub(super) fn new(
        inputs: &Inputs,
        cwd: &Path,
        config: &Config,
        modules: &[Module],
        scope: Option<Scope>,
        draft: Option<&Draft>,
    ) -> Self {
        let locks = Locks::new(Surroundings { inputs, cwd, modules }, draft);
        let bare_allowed = LazyCell::new(|| config.allow_bare_adapters(inputs));
        let define = |file: &File, entry: &Entry, options: &Layer, pool_options| {
            entry.is_bare().then(|| bare_allowed.clone()).transpose()?;
            locks.define(file, entry, options, pool_options)
        };
        let mut all: Vec<Server> = config
            .servers()
            .map(|(file, entry)| Server::new(inputs, config, file, entry, scope, define))
            .collect();
        let mut warnings = config.notices();
        warnings.extend(locks.warnings.take());
        let has_hooks =
            |server: &&Server| server.hooks.is_some() && !server.disabled && !server.is_untrusted();
        let hooking: Vec<_> = all.iter().filter(has_hooks).map(|server| server.name.clone()).collect();
        // A disabled or untrusted server must not take a namespace from a server that works.
        let (mut on, off): (Vec<_>, Vec<_>) =
            all.iter_mut().partition(|server| !server.disabled && !server.is_untrusted());
        let mut taken = assign_namespaces(&mut on, &mut warnings);
        for server in off {
            server.namespace = names::identifier(&server.namespace);
            while !taken.insert(server.namespace.clone()) {
                server.namespace.push('_');
            }
            server.label = server.namespace.clone();
        }
        all.sort_by_cached_key(|server| (server.disabled, server.namespace.to_lowercase()));
        for (position, server) in all.iter_mut().enumerate() {
            server.position = position;
            for name in [server.namespace.clone(), server.label.clone()] {
                if !server.names.contains(&name) {
                    server.names.push(name);
                }
            }
        }
        let entry_digests = config
            .trusted_files()
            .filter(|_| !config.is_one_off())
            .map(|file| (file.path.clone(), file.entries.iter().map(Entry::digest).collect()))
            .collect();
        let entries = config.trusted_files().flat_map(|file| &file.entries);
        let profiles = entries
            .filter_map(|entry| {
                Some((names::identifier(entry.wanted_namespace()), entry.profiles.first()?.clone()))
            })
            .collect();
        let hooking =
            hooking.iter().filter_map(|name| all.iter().position(|server| server.name == *name)).collect();
        Self {
            all,
            hooking,
            settings: config.settings(),
            warnings,
            policy: Arc::default(),
            entry_digests,
            profiles,
            is_replay: inputs.non_empty(REPLAY).is_some(),
        }
    }

    pub(super) fn with_policy(
        mut self,
        inputs: &Inputs,
        config: &Config,
        policy: Policy,
        is_read_only: bool,
    ) -> Self {
        for server in &mut self.all {
            server.is_read_only = is_read_only;
        }
        if policy.rules.is_empty() && policy.fault.is_none() {
            return self;
        }
        self.policy = Arc::new(policy);
        let identities = Identities::new(inputs, config);
        let entries: HashMap<_, _> =
            config.servers().map(|(file, entry)| (&entry.name, (file, entry))).collect();
        for server in &mut self.all {
            let (file, entry) = entries[&server.name];
            let names = [vec![server.names.clone()], identities.behind(file, entry)].concat();
            let process =
                server.definition.as_ref().ok().and_then(|definition| definition.endpoint.command_line());
            let dirs = process.map(|process| likely_bases(inputs, process, &config.cwd));
            let overrides = server.overrides.all.clone();
            server.policy = Some(ServerPolicy::new(&self.policy, names, dirs.unwrap_or_default(), overrides));
        }
        self
    }

    /// Whether the definition's entry has been edited or removed since the definition was made.
    pub fn is_outdated(&self, definition: &Definition) -> bool {
        match self.entry_digests.get(&definition.file) {
            Some(entry_digests) => !entry_digests.contains(&definition.entry_digest),
            None => definition.file.ends_with(MANIFEST) && !definition.file.exists(),
        }
    }

    pub fn at(&self, position: usize) -> &Server {
        &self.all[position]
    }

    /// The plugins that have hooks, in the order in which their `before` runs.
    pub fn with_hooks(&self) -> impl Iterator<Item = (&Server, &Hooks)> {
        self.hooking
            .iter()
            .filter_map(|position| Some((self.at(*position), self.at(*position).hooks.as_ref()?)))
    }

    pub fn enabled(&self) -> impl Iterator<Item = &Server> {
        self.all.iter().filter(|server| !server.disabled)
    }

    /// The server with this namespace, this label or this name.
    pub fn get(&self, name: &str) -> Option<&Server> {
        let by_namespace = self.all.iter().find(|server| server.namespace == name || server.label == name);
        by_namespace.or_else(|| self.all.iter().find(|server| server.name == name))
    }

    pub fn find(&self, name: &str) -> Result<&Server> {
        self.get(name).ok_or_else(|| self.unknown(name))
    }

    /// The server with this name or, without a name, all enabled servers.
    pub fn choose(&self, name: Option<&str>) -> Result<Vec<&Server>> {
        name.map_or_else(|| Ok(self.enabled().collect()), |name| Ok(vec![self.find(name)?]))
    }

    /// Splits `NS.REST`. The names on both sides may hold dots too.
    pub fn split<'a>(&self, dotted: &'a str) -> Option<(&Server, &'a str)> {
        dotted.match_indices('.').find_map(|(at, _)| Some((self.get(&dotted[..at])?, &dotted[at + 1..])))
    }

    /// The error for an `NS` or `NS.REST` whose namespace does not exist.
    pub fn unknown(&self, name: &str) -> Error {
        let name = name.split('.').next().unwrap_or(name);
        if self.is_replay {
            return Error::new(Kind::NotFound, format!("no server named {name} is on the tape"))
                .hint("if the change is intended, run it again with --record");
        }
        if let Some(profile) = self.profiles.get(&names::identifier(name)) {
            return Error::new(Kind::NotFound, format!("no server named {name} under this profile"))
                .hint(format!("add --profile {profile}"));
        }
        let otherwise = match self.enabled().next() {
            Some(_) => "`mcpx ls` lists the namespaces",
            None => {
                "none is configured; add one with `mcpx servers add NAME -- COMMAND`, or run `mcpx servers import`"
            }
        };
        Error::new(Kind::NotFound, format!("no server named {name}"))
            .suggest(&nearest(name, self.enabled().map(|server| server.label.as_str())), otherwise)
    }
}

/// Where a program may resolve a relative path: in its own directory, in the caller's as an adapter does, or in
/// one on its command line as the filesystem server does.
fn likely_bases(inputs: &Inputs, process: &CommandLine, cwd: &Path) -> Vec<PathBuf> {
    let given = process.args.iter().map(|arg| process.dir.join(arg)).filter(|path| inputs.is_dir(path));
    let all: indexmap::IndexSet<_> = [process.dir.clone(), cwd.to_owned()].into_iter().chain(given).collect();
    all.into_iter().collect()
}

/// Gives each server a distinct namespace that is a valid identifier. If two want the same one, the server
/// from the nearer config file gets it.
fn assign_namespaces(servers: &mut [&mut Server], warnings: &mut Vec<String>) -> HashSet<String> {
    let mut wanted = indexmap::IndexSet::new();
    for server in servers.iter() {
        let mut name = server.namespace.clone();
        while !wanted.insert(name.clone()) {
            warnings.push(format!("two servers ask for the namespace {name}; give {} another", server.name));
            name = format!("{name}_{}", server.name);
        }
    }
    let wanted: Vec<_> = wanted.iter().map(String::as_str).collect();
    let assigned = names::assign(&wanted);
    for ((server, namespace), label) in
        servers.iter_mut().zip(&assigned).zip(names::labels(&wanted, &assigned))
    {
        server.namespace.clone_from(namespace);
        server.label = label;
    }
    assigned.into_iter().collect()
}

impl Server {
    fn new(
        inputs: &Inputs,
        config: &Config,
        file: &File,
        entry: &Entry,
        scope: Option<Scope>,
        define: impl Fn(&File, &Entry, &Layer, PoolOptions) -> Result<(Definition, LockState)>,
    ) -> Self {
        let origin = alias::follow(config, file, entry);
        let options =
            origin.as_ref().map_or_else(|_| config.options(file, entry), |(.., options)| options.clone());
        let disabled = options.effective(&settings::DISABLED);
        let pool_options = PoolOptions::new(&options, scope);
        // Text from an untrusted file must not reach the agent that reads the listing.
        let configured_text = |pick: fn(&Entry) -> Option<String>| {
            origin
                .as_ref()
                .ok()
                .and_then(|(_, origin, _)| pick(entry).or_else(|| pick(origin)))
                .unwrap_or_default()
        };
        let mut lock = LockState::Unlocked;
        let mut overrides = Overrides::of(config, entry);
        let definition = origin.clone().and_then(|(origin_file, origin, _)| {
            if disabled {
                Err(Error::config("it is disabled")
                    .hint(format!("`mcpx servers enable {}` switches it on", quoted(&entry.name))))
            } else {
                let (mut definition, state) = define(origin_file, origin, &options, pool_options)?;
                let here = definition.root.as_deref().unwrap_or(&config.cwd);
                let mut expander = Expander::new(inputs, workspace(origin_file, here));
                expander.secrets = std::mem::take(&mut definition.secrets);
                overrides::expand(&mut overrides.all, &mut expander)?;
                definition.secrets = expander.secrets;
                lock = state;
                Ok(Arc::new(definition))
            }
        });
        let is_bare = origin.as_ref().is_ok_and(|(_, origin, _)| origin.is_bare());
        Self {
            position: 0,
            name: entry.name.clone(),
            namespace: entry.wanted_namespace().to_owned(),
            label: String::new(),
            file: file.path.clone(),
            definition: definition.map_err(|error| error.about(&entry.name)),
            pool_options,
            description: if is_bare { "[bare] " } else { "" }.to_owned()
                + &configured_text(|entry| entry.description.clone()),
            prelude: configured_text(|entry| entry.prelude.clone()),
            tags: configured_text(|entry| Some(entry.tags.join(" ")).filter(|tags| !tags.is_empty())),
            disabled,
            names: names_of(entry),
            target_names: targets(config, entry).flat_map(|(_, target)| names_of(target)).collect(),
            tools: options.get(&settings::TOOLS).map(ToolList::new),
            excluded: options.get(&settings::EXCLUDE_TOOLS).map(ToolList::new),
            confirmed: options.get(&settings::CONFIRM).map(ToolList::new),
            read_only_tools: options.get(&settings::READ_ONLY_TOOLS).map(ToolList::new),
            is_read_only: false,
            policy: None,
            lock,
            overrides,
            hooks: Hooks::of(entry),
            is_plugin: origin.is_ok_and(|(_, origin, _)| origin.hooks.is_some()),
            topic: OnceLock::new(),
        }
    }

    /// Its label, unless that is the same as its namespace.
    pub fn distinct_label(&self) -> Option<String> {
        (self.label != self.namespace).then(|| self.label.clone())
    }

    pub fn needs_confirming(&self, tool: &Tool) -> bool {
        self.is_restricted_by(&self.confirmed, tool)
    }

    /// A list that allows something knows only real names, so that no tool can be renamed into it.
    fn is_in(&self, list: &Option<ToolList>, tool: &Tool) -> bool {
        let tool = tool.real();
        list.as_ref().is_some_and(|list| list.has(&self.names, tool) || list.has(&self.target_names, tool))
    }

    fn is_restricted_by(&self, list: &Option<ToolList>, tool: &Tool) -> bool {
        list.as_ref().is_some_and(|list| self.is_under_any_name_in(list, tool))
    }

    pub fn is_under_any_name_in(&self, list: &ToolList, tool: &Tool) -> bool {
        let has = |name: &String| list.has_name(&self.names, name) || list.has_name(&self.target_names, name);
        self.names_of(tool).iter().any(has)
    }

    /// The tool's real names, and those that its overrides give it.
    pub fn names_of(&self, tool: &Tool) -> Vec<String> {
        tool.names_under(&self.overrides.all)
    }

    /// The catalog that its callers see: the real one, with its overrides applied.
    pub fn present(&self, real: Arc<Catalog>) -> Arc<Catalog> {
        self.overrides.apply(real)
    }

    pub fn has_overrides(&self) -> bool {
        !self.overrides.all.is_empty()
    }

    /// The names in its overrides that belong to none of its tools.
    pub fn unmatched_overrides<'a>(&'a self, catalog: &'a Catalog) -> impl Iterator<Item = &'a str> {
        let names = self.overrides.all.iter().map(|next| next.tool.as_str());
        names.filter(|name| !catalog.tools.iter().any(|tool| tool.real().answers_to(name)))
    }

    /// Its lists of tools, each with the name of its option.
    pub fn tool_lists(&self) -> impl Iterator<Item = (&'static str, &ToolList)> {
        let lists = [
            (settings::TOOLS.0.name(), &self.tools),
            (settings::EXCLUDE_TOOLS.0.name(), &self.excluded),
            (settings::CONFIRM.0.name(), &self.confirmed),
            (settings::READ_ONLY_TOOLS.0.name(), &self.read_only_tools),
        ];
        lists.into_iter().filter_map(|(option, list)| Some((option, list.as_ref()?)))
    }

    pub fn excludes(&self, tool: &Tool) -> bool {
        (self.tools.is_some() && !self.is_in(&self.tools, tool))
            || self.is_restricted_by(&self.excluded, tool)
    }

    fn tool_lock(&self) -> Option<&ToolLock> {
        if let LockState::Locked { tools, .. } = &self.lock { tools.as_deref() } else { None }
    }

    /// Whether the tool is new, or differs from the server's lock.
    pub fn holds_back(&self, tool: &Tool) -> bool {
        self.tool_lock().is_some_and(|lock| lock.holds_back(tool))
    }

    /// The server's instructions, unless they differ from its lock.
    pub fn instructions<'a>(&self, catalog: &'a Catalog) -> Option<&'a str> {
        let is_allowed = |text: &&str| self.tool_lock().is_none_or(|lock| lock.allows_instructions(text));
        catalog.instructions.as_deref().filter(is_allowed)
    }

    fn breaks_read_only(&self, tool: &Tool) -> bool {
        self.is_read_only && !tool.marks.is_read_only && !self.is_in(&self.read_only_tools, tool)
    }

    /// Why no call of the tool is allowed, whatever its arguments are.
    pub fn denial(&self, tool: &Tool) -> Option<Error> {
        let name = || format!("{}.{}", self.label, tool.label);
        if let Some(rule) = self.policy.as_ref().and_then(|policy| policy.rule_against(tool)) {
            return Some(rule.refusal(&name()));
        }
        self.breaks_read_only(tool).then(|| {
            Error::new(
                Kind::Denied,
                format!(
                    "{} is denied by --read-only, MCPX_READ_ONLY or read-only access: it is not known to be read-only",
                    name()
                ),
            )
            .hint(format!(
                "if it changes nothing, the user can add it to mcpx.readOnlyTools in {}",
                self.file.display()
            ))
        })
    }

    pub fn is_untrusted(&self) -> bool {
        self.definition.as_ref().is_err_and(|error| error.kind == Kind::Untrusted)
    }

    /// The configured description or, without one, the server's own title.
    pub fn description<'a>(&'a self, catalog: Option<&'a Catalog>) -> &'a str {
        let own = catalog.and_then(|catalog| catalog.title.as_deref());
        let own = own.filter(|title| self.tool_lock().is_none_or(|lock| lock.allows_title(title)));
        own.filter(|_| self.description.is_empty()).unwrap_or(&self.description)
    }

    pub fn view<'a>(&'a self, catalog: &'a Catalog) -> View<'a> {
        let topic = self.topic.get_or_init(|| {
            Topic::new(
                &format!("{} {}", self.label, self.tags),
                &format!("{} {}", self.name, self.description),
            )
        });
        let description = self.description(Some(catalog));
        View {
            namespace: &self.namespace,
            label: &self.label,
            server: &self.name,
            description,
            instructions: self.instructions(catalog),
            prelude: &self.prelude,
            topic,
            catalog,
            filter: self,
        }
    }
}

impl Filter for Server {
    fn offers(&self, tool: &Tool) -> bool {
        !self.excludes(tool)
            && !self.holds_back(tool)
            && !self.breaks_read_only(tool)
            && self.policy.as_ref().is_none_or(|policy| policy.rule_against(tool).is_none())
    }
}
