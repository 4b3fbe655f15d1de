# The lines of a dev shell's `shellHook` that put these servers before the user's own.
{
  pkgs,
  # As in `services.mcpx.servers`.
  servers,
  # The mcpx that checks them.
  package ? pkgs.callPackage ./package.nix { },
}:
let
  inherit (pkgs) lib;
  server = import ../modules/server.nix { inherit lib pkgs; };

  evaluated = lib.evalModules {
    modules = [
      {
        options.servers = lib.mkOption { type = lib.types.attrsOf server.type; };
        config = { inherit servers; };
      }
    ];
  };

  configFile = import ./config-file.nix {
    inherit lib pkgs;
    mcpx = package;
    settings.mcpServers = server.toEntries evaluated.config.servers;
  };
in
''
  export MCPX_OVERRIDE_PATHS=${configFile}''${MCPX_OVERRIDE_PATHS:+:$MCPX_OVERRIDE_PATHS}
''
