# Gives every user of the machine a daemon of their own, and these servers below their own config.
{ config, lib, ... }:
let
  cfg = config.services.mcpx;
  inherit
    (import ../nix/units.nix {
      program = lib.getExe cfg.package;
      inherit (cfg) autostart;
    })
    socket
    service
    ;
in
{
  imports = [ ./options.nix ];

  config = lib.mkIf cfg.enable {
    environment = {
      systemPackages = [ cfg.package ];
      etc."mcpx/config.json".source = cfg.configFile;
    };

    systemd.user = {
      sockets.mcpx = {
        unitConfig = socket.Unit;
        socketConfig = socket.Socket;
        wantedBy = socket.Install.WantedBy;
      };
      services.mcpx =
        { options, ... }:
        {
          config = lib.mkMerge [
            {
              unitConfig = service.Unit;
              serviceConfig = service.Service;
              wantedBy = service.Install.WantedBy;
              # The old daemon gives way by itself, once that harms no session.
              restartIfChanged = false;
            }
            # A request that brings no PATH gets the daemon's. That has to be the user's, not NixOS's minimal one.
            (
              if options ? enableDefaultPath then
                { enableDefaultPath = false; }
              else
                { environment.PATH = lib.mkForce null; }
            )
          ];
        };
    };
  };
}
