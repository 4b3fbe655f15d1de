# What `mcpx harness install` writes, given to home-manager's own modules for the coding agents.
{
  config,
  options,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.services.mcpx;
  inherit (cfg.harnesses) claude codex opencode;

  optionsFor = module: {
    enable = lib.mkEnableOption "mcpx's skill, guidance and cleanup in `programs.${module}`";
    mcp = lib.mkEnableOption "the gateway as an MCP server, which is recommended where there is a sandbox";
    unsandboxed = lib.mkEnableOption "the rule that lets `mcpx` out of the sandbox; through it, the agent can run any program outside";
  };

  # Sets an option below `programs` if this release of home-manager has it, and is `fallback` if not.
  # `mkIf` cannot do this: a definition of a missing option is an error even under `mkIf false`.
  setOr =
    name: value: fallback:
    let
      path = [ "programs" ] ++ lib.splitString "." name;
    in
    if lib.hasAttrByPath path options then lib.setAttrByPath path value else fallback;

  # A file is named as a user would name it, so that the two definitions meet.
  file = path: content: { home.file.${lib.removePrefix "${config.home.homeDirectory}/" path} = content; };
  textFile = path: text: file path { inherit text; };
  linkedFile = path: source: file path { inherit source; };
  dataFile =
    format: path: value:
    linkedFile path ((pkgs.formats.${format} { }).generate (baseNameOf path) value);

  claudeDir = config.programs.claude-code.configDir or ".claude";
  codexDir =
    if config.home.preferXdgDirectories or false then "${config.xdg.configHome}/codex" else ".codex";
  opencodeDir = "${config.xdg.configHome}/opencode";

  skill = builtins.readFile ../src/harness/skill.md;
  guidance = lib.mkAfter (builtins.readFile ../src/harness/guidance.md);

  # Release 25.11 has another name for `context` in each module.
  guidanceFor =
    module: oldName: path:
    setOr "${module}.context" guidance (setOr "${module}.${oldName}" guidance (textFile path guidance));

  # Codex wants a changed hook approved again, so this path is the same after an upgrade.
  hooksFor = name: {
    SessionEnd = [
      {
        hooks = [
          {
            type = "command";
            command = "${lib.escapeShellArg "${config.home.profileDirectory}/bin/mcpx"} harness hook ${name} || true";
            timeout = 3;
          }
        ];
      }
    ];
  };

  server = {
    command = lib.getExe cfg.package;
    args = [ "serve" ];
  };

  claudeSettings = {
    hooks = hooksFor "claude";
  }
  // lib.optionalAttrs claude.unsandboxed { sandbox.excludedCommands = [ "mcpx *" ]; };

  claudePieces = [
    # `programs.claude-code.skills` of release 25.11 would write skills/mcpx.md, which Claude Code does not read.
    (textFile "${claudeDir}/skills/mcpx/SKILL.md" skill)
    (guidanceFor "claude-code" "memory.text" "${claudeDir}/CLAUDE.md")
    (setOr "claude-code.settings" claudeSettings (
      dataFile "json" "${claudeDir}/settings.json" claudeSettings
    ))
    (lib.mkIf claude.mcp (
      # Claude Code keeps its servers in a file that it writes itself, so that file cannot be a link.
      setOr "claude-code.mcpServers" { mcpx = server; } {
        assertions = [
          {
            assertion = false;
            message = "services.mcpx.harnesses.claude.mcp needs programs.claude-code.mcpServers, which this home-manager lacks";
          }
        ];
      }
    ))
  ];

  codexHooks = hooksFor "codex";
  codexRules = builtins.readFile ../src/harness/codex.rules;
  codexSettings.mcp_servers.mcpx = server // {
    env_vars = lib.importJSON ../src/harness/codex-variables.json;
  };

  codexPieces = [
    # Codex passes over a SKILL.md that is a link, so its folder is linked.
    (setOr "codex.skills" { mcpx = skill; } (
      linkedFile "${codexDir}/skills/mcpx" (pkgs.writeTextDir "SKILL.md" skill)
    ))
    (guidanceFor "codex" "custom-instructions" "${codexDir}/AGENTS.md")
    (setOr "codex.hooks" codexHooks (dataFile "json" "${codexDir}/hooks.json" { hooks = codexHooks; }))
    (lib.mkIf codex.mcp (
      setOr "codex.settings" codexSettings (dataFile "toml" "${codexDir}/config.toml" codexSettings)
    ))
    (lib.mkIf codex.unsandboxed (
      setOr "codex.rules" { mcpx = codexRules; } (textFile "${codexDir}/rules/mcpx.rules" codexRules)
    ))
  ];

  # One store path, since the entry for v1 imports from the folder beside it.
  opencodePlugin = "${../src/harness/opencode}";
  opencodeTui.plugin = [ "./plugins/mcpx/tui.ts" ];
  opencodeSettings.mcp.mcpx = {
    type = "local";
    command = [ server.command ] ++ server.args;
    codemode = false;
  };

  opencodePieces = [
    (setOr "opencode.skills" { mcpx = skill; } (textFile "${opencodeDir}/skills/mcpx/SKILL.md" skill))
    (guidanceFor "opencode" "rules" "${opencodeDir}/AGENTS.md")
    {
      # v2 passes over files that link out of their folder, so the folder is linked whole.
      xdg.configFile = {
        "opencode/plugins/mcpx".source = "${opencodePlugin}/mcpx";
        "opencode/plugins/mcpx-v1.ts".source = "${opencodePlugin}/mcpx-v1.ts";
      };
    }
    (lib.mkIf opencode.mcp (
      setOr "opencode.settings" opencodeSettings (
        dataFile "json" "${opencodeDir}/opencode.json" opencodeSettings
      )
    ))
    (lib.mkIf (cfg.settings.daemon.endpoints or { } != { }) (
      setOr "opencode.tui" opencodeTui (dataFile "json" "${opencodeDir}/tui.json" opencodeTui)
    ))
  ];

  harness =
    name: module: pieces:
    let
      needsModule.assertions = [
        {
          assertion = config.programs.${module}.enable or true;
          message = "services.mcpx.harnesses.${name} needs programs.${module}.enable; without that, run `mcpx harness install ${name}`";
        }
      ];
    in
    lib.mkIf (cfg.enable && cfg.harnesses.${name}.enable) (lib.mkMerge ([ needsModule ] ++ pieces));
in
{
  options.services.mcpx.harnesses = {
    claude = optionsFor "claude-code";
    codex = optionsFor "codex";
    # It has no sandbox.
    opencode = removeAttrs (optionsFor "opencode") [ "unsandboxed" ];
  };

  config = lib.mkMerge [
    (harness "claude" "claude-code" claudePieces)
    (harness "codex" "codex" codexPieces)
    (harness "opencode" "opencode" opencodePieces)
  ];
}
