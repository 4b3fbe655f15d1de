# Gives the primary user a launchd agent, and every user these servers below their own config.
{ config, lib, ... }:
let
  cfg = config.services.mcpx;
  user = config.system.primaryUser;
  home = config.system.primaryUserHome;
  program = lib.getExe cfg.package;
  inherit
    (import ../nix/units.nix {
      inherit program;
      inherit (cfg) autostart;
      agentSocket = "${home}/.local/state/mcpx/daemon.sock";
    })
    agent
    ;
in
{
  imports = [ ./options.nix ];

  config = lib.mkIf cfg.enable {
    environment = {
      systemPackages = [ cfg.package ];
      etc."mcpx/config.json".source = cfg.configFile;
    };

    launchd.user.agents.mcpx = {
      # Given as `command`, so that nix-darwin first waits for the store to be mounted.
      command = lib.escapeShellArgs agent.ProgramArguments;
      serviceConfig = removeAttrs agent [ "ProgramArguments" ];
      managedBy = "services.mcpx.enable";
    };

    # launchd does not create a socket's directory.
    system.activationScripts.extraActivation.text = ''
      for dir in ${lib.escapeShellArg home}/.local{,/state,/state/mcpx}; do
        [ -d "$dir" ] || install -d -m 700 -o ${lib.escapeShellArg user} "$dir"
      done
    '';
  };
}
