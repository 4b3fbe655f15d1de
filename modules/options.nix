# The options that the NixOS, home-manager and nix-darwin modules share, and the config file they make.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  inherit (lib) mkOption types;
  cfg = config.services.mcpx;
  json = pkgs.formats.json { };
  server = import ./server.nix { inherit lib pkgs; };
  secretPaths = import ./secret-paths.nix { inherit lib pkgs; };

  entries = server.toEntries cfg.servers;

  # Whether mcpx can tell how to start it, or has no need to.
  isComplete =
    entry:
    let
      hasUrl = entry ? url || entry ? httpUrl || entry ? serverUrl;
      isOff = entry.disabled or entry.mcpx.disabled or (!entry.enabled or true);
    in
    if entry ? command then
      hasUrl -> entry ? type || entry ? transport
    else
      hasUrl || entry ? wasm || isOff || entry ? mcpx.aliasOf;
in
{
  options.services.mcpx = {
    enable = lib.mkEnableOption "mcpx, and its socket-activated user daemon";

    package = mkOption {
      type = types.package;
      default = pkgs.callPackage ../nix/package.nix { };
      defaultText = lib.literalMD "mcpx, built from this source";
      description = "The mcpx to install and run.";
    };

    servers = mkOption {
      type = types.attrsOf server.type;
      default = { };
      example.time.command = "mcp-server-time";
      description = "The MCP servers, by name.";
    };

    sandbox = mkOption {
      type = types.nullOr (import ./sandbox.nix { inherit lib; });
      default = null;
      example = true;
      description = "The sandbox of every server that has none of its own here. This sets `pool.sandbox`.";
    };

    lockFile = mkOption {
      type = types.nullOr types.path;
      default = null;
      example = lib.literalExpression "./mcpx.lock";
      description = "The lock file of these servers, from `mcpx lock --output FILE`.";
    };

    searchModel = mkOption {
      type = types.nullOr types.path;
      default = null;
      example = lib.literalExpression "./models/all-MiniLM-L6-v2";
      description = "A folder with the model by which search understands meaning. This sets `search.model`.";
    };

    settings = mkOption {
      inherit (json) type;
      default = { };
      example.pool.idleTimeout = "15m";
      description = "The rest of the config file; `mcpx settings` lists what can go here.";
    };

    extraPackages = mkOption {
      type = types.listOf types.package;
      default = [ ];
      example = lib.literalExpression "[ pkgs.nodejs pkgs.uv ]";
      description = "Packages to add at the end of every server's PATH.";
    };

    environmentFile = mkOption {
      # A string, since a path would be copied into the store.
      type = types.nullOr (types.strMatching secretPaths.pattern);
      default = null;
      example = lib.literalExpression "config.age.secrets.mcpx.path";
      description = "A file of NAME=value lines, read at run time. They fill in where a caller has no such variable.";
    };

    autostart = mkOption {
      type = types.enum [
        "on-demand"
        "login"
      ];
      default = "on-demand";
      description = "Whether the daemon starts at the first command and leaves when idle, or starts at login and stays.";
    };

    configFile = mkOption {
      type = types.path;
      internal = true;
      readOnly = true;
      default = import ../nix/config-file.nix {
        inherit lib pkgs;
        inherit (cfg) settings;
        mcpx = cfg.package;
      };
      description = "The config file that these options make.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = lib.mapAttrsToList (name: entry: {
      assertion = isComplete entry;
      message = "services.mcpx.servers.${name} needs exactly one of `package`, `command`, `wasm` and `url`.";
    }) entries;

    services.mcpx.settings = {
      mcpServers = entries;
      lockFile = lib.mkIf (cfg.lockFile != null) "${cfg.lockFile}";
      search = lib.mkIf (cfg.searchModel != null) { model = "${cfg.searchModel}"; };
      pool = lib.mkIf (cfg.sandbox != null) { inherit (cfg) sandbox; };
      daemon = {
        extraPath = lib.mkIf (cfg.extraPackages != [ ]) (lib.makeBinPath cfg.extraPackages);
        environmentFile = lib.mkIf (cfg.environmentFile != null) (secretPaths.toConfigPath cfg.environmentFile);
        idleTimeout = lib.mkIf (cfg.autostart == "login") (lib.mkDefault "0");
      };
    };
  };
}
