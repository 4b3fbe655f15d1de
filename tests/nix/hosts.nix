# Stand-ins for the options of home-manager, NixOS and nix-darwin that the modules use.
{ lib, pkgs }:
let
  inherit (lib) types;
  json = pkgs.formats.json { };

  option = type: default: lib.mkOption { inherit type default; };
  data = option json.type { };
  list = option (types.listOf json.type) [ ];
  switch = option types.bool false;
  lines = option types.lines "";
  texts = option (types.attrsOf types.lines) { };
  submodules = module: option (types.attrsOf (types.submodule module)) { };

  files = submodules {
    options = {
      text = option (types.nullOr types.lines) null;
      source = option (types.nullOr types.path) null;
    };
  };

  # Each of these is an option, with the files that its value makes.
  setting = option: {
    inherit option;
    toFiles = _: { };
  };
  textFile = path: {
    option = lines;
    toFiles = text: { ${path} = { inherit text; }; };
  };
  dataFile = path: wrap: {
    option = data;
    toFiles = value: { ${path}.source = json.generate "data" (wrap value); };
  };
  settingsFile = path: dataFile path (value: value);
  textFiles = pathOf: {
    option = texts;
    toFiles =
      all: lib.mkMerge (lib.mapAttrsToList (name: text: { ${pathOf name} = { inherit text; }; }) all);
  };
in
rec {
  # The options that a release of home-manager may lack. The tests take away each in turn.
  # An option that the modules start to use belongs here, and not among those of `homeManager` below.
  optionalOptions = {
    "home.preferXdgDirectories" = setting switch;

    "programs.mcp.enable" = setting switch;
    "programs.mcp.servers" = setting data;

    "programs.claude-code.enable" = setting switch;
    "programs.claude-code.configDir" = setting (option types.str "/home/ada/.claude");
    "programs.claude-code.context" = textFile ".claude/CLAUDE.md";
    "programs.claude-code.memory.text" = textFile ".claude/CLAUDE.md";
    "programs.claude-code.mcpServers" = settingsFile ".claude/servers.json";
    "programs.claude-code.settings" = settingsFile ".claude/settings.json";
    # As release 25.11 writes them, which is not where Claude Code looks.
    "programs.claude-code.skills" = textFiles (name: ".claude/skills/${name}.md");

    "programs.codex.enable" = setting switch;
    "programs.codex.context" = textFile ".codex/AGENTS.md";
    "programs.codex.custom-instructions" = textFile ".codex/AGENTS.md";
    "programs.codex.hooks" = dataFile ".codex/hooks.json" (hooks: { inherit hooks; });
    "programs.codex.rules" = textFiles (name: ".codex/rules/${name}.rules");
    "programs.codex.settings" = settingsFile ".codex/config.toml";
    "programs.codex.skills" = textFiles (name: ".codex/skills/${name}/SKILL.md");

    "programs.opencode.enable" = setting switch;
    "programs.opencode.context" = textFile ".config/opencode/AGENTS.md";
    "programs.opencode.rules" = textFile ".config/opencode/AGENTS.md";
    "programs.opencode.settings" = settingsFile ".config/opencode/opencode.json";
    "programs.opencode.skills" = textFiles (name: ".config/opencode/skills/${name}/SKILL.md");
    "programs.opencode.tui" = settingsFile ".config/opencode/tui.json";
  };

  common.options = {
    assertions = list;
    warnings = list;
  };

  homeManager =
    lacking:
    let
      declare =
        name:
        { option, toFiles }:
        { config, ... }:
        let
          path = lib.splitString "." name;
          value = lib.getAttrFromPath path config;
        in
        {
          options = lib.setAttrByPath path option;
          config.home.file = lib.mkIf (value != option.default) (toFiles value);
        };
    in
    {
      imports = [ common ] ++ lib.mapAttrsToList declare (removeAttrs optionalOptions lacking);

      # No release lacks these, and no service can do without them.
      options = {
        home = {
          activation = data;
          file = files;
          homeDirectory = option types.str "/home/ada";
          packages = list;
          profileDirectory = option types.str "/home/ada/.nix-profile";
        };
        xdg = {
          configFile = files;
          configHome = option types.str "/home/ada/.config";
          stateHome = option types.str "/home/ada/.local/state";
        };
        launchd.agents = data;
        systemd.user.services = data;
        systemd.user.sockets = data;
      };
    };

  nixos =
    { hasEnableDefaultPath }:
    let
      service =
        { config, ... }:
        {
          options = {
            environment = data;
            restartIfChanged = switch;
            serviceConfig = data;
            unitConfig = data;
            wantedBy = list;
          }
          // lib.optionalAttrs hasEnableDefaultPath { enableDefaultPath = option types.bool true; };
          config.environment.PATH = lib.mkIf (config.enableDefaultPath or true) "/minimal/bin";
        };
    in
    {
      imports = [ common ];
      options = {
        environment.etc = files;
        environment.systemPackages = list;
        systemd.user.services = submodules service;
        systemd.user.sockets = data;
      };
    };

  darwin = {
    imports = [ common ];
    options = {
      environment.etc = files;
      environment.systemPackages = list;
      launchd.user.agents = data;
      system = {
        activationScripts = data;
        primaryUser = option types.str "ada";
        primaryUserHome = option types.str "/Users/ada";
      };
    };
  };
}
