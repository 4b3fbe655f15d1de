# One user's daemon and config, under systemd on Linux and launchd on macOS.
{
  config,
  lib,
  pkgs,
  ...
}:
let
  cfg = config.services.mcpx;
  inherit (pkgs.stdenv.hostPlatform) isDarwin;
  stateDir = "${config.xdg.stateHome}/mcpx";

  inherit
    (import ../nix/units.nix {
      program = lib.getExe cfg.package;
      inherit (cfg) autostart;
      environment = {
        XDG_CONFIG_HOME = config.xdg.configHome;
        XDG_STATE_HOME = config.xdg.stateHome;
      };
      agentSocket = "${stateDir}/daemon.sock";
    })
    socket
    service
    agent
    ;
in
{
  imports = [
    ./harnesses.nix
    ./mcp-integration.nix
    ./options.nix
  ];

  config = lib.mkIf cfg.enable {
    home = {
      packages = [ cfg.package ];
      # launchd does not create a socket's directory.
      activation.mcpxStateDir = lib.mkIf isDarwin (
        lib.hm.dag.entryBetween [ "setupLaunchAgents" ] [ "writeBoundary" ] ''
          run install -d -m 700 ${lib.escapeShellArg stateDir}
        ''
      );
    };

    xdg.configFile."mcpx/config.json".source = cfg.configFile;

    systemd.user = lib.mkIf (!isDarwin) {
      sockets.mcpx = socket;
      # The old daemon gives way by itself, once that harms no session.
      services.mcpx = lib.recursiveUpdate service { Unit.X-SwitchMethod = "keep-old"; };
    };

    launchd.agents.mcpx = lib.mkIf isDarwin {
      enable = true;
      config = agent;
    };
  };
}
