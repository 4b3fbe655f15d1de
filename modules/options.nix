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

  optional =
    type: description:
    mkOption {
      type = types.nullOr type;
      default = null;
      inherit description;
    };
  strings =
    description:
    mkOption {
      type = types.attrsOf types.str;
      default = { };
      inherit description;
    };
  word = types.coercedTo types.path (path: "${path}") types.str;

  server.options = {
    command = optional word "The program to start, looked up on the caller's PATH and then in `extraPackages`.";
    args = mkOption {
      type = types.listOf word;
      default = [ ];
      description = "Its arguments.";
    };
    env = strings "Its variables. These are in the Nix store, so write a secret as `\${NAME}` and put it in `environmentFile`.";
    cwd = optional types.str "The directory to start it in; by default the home directory.";
    url = optional types.str "The address of a streamable HTTP server.";
    headers = strings "Headers for each request. Write a secret as `\${NAME}`.";
    type = optional types.str "The transport, where it cannot be told from the rest.";
    mcpx = mkOption {
      inherit (json) type;
      default = { };
      example.excludeTools = [ "delete_*" ];
      description = "mcpx's own options for this server.";
    };
  };

  withoutUnset = lib.filterAttrs (_: value: value != null && value != [ ] && value != { });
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
      type = types.attrsOf (types.submodule server);
      default = { };
      example.time.command = "mcp-server-time";
      description = "The MCP servers, by name.";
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

    # A string, since a path would be copied into the store.
    environmentFile = optional (types.strMatching "[/~].*") "A file of NAME=value lines, read at run time. They fill in where a caller has no such variable.";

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
      default = json.generate "mcpx-config.json" cfg.settings;
      description = "The config file that these options make.";
    };
  };

  config = lib.mkIf cfg.enable {
    assertions = lib.mapAttrsToList (name: entry: {
      assertion = (entry.command == null) != (entry.url == null);
      message = "services.mcpx.servers.${name} needs exactly one of `command` and `url`.";
    }) cfg.servers;

    services.mcpx.settings = {
      mcpServers = lib.mapAttrs (_: withoutUnset) cfg.servers;
      daemon = {
        extraPath = lib.mkIf (cfg.extraPackages != [ ]) (lib.makeBinPath cfg.extraPackages);
        environmentFile = lib.mkIf (cfg.environmentFile != null) cfg.environmentFile;
        idleTimeout = lib.mkIf (cfg.autostart == "login") (lib.mkDefault "0");
      };
    };
  };
}
