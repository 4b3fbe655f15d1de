# Evaluates a sample of the manual against the flake and the stand-ins of tests/nix, and gives its servers.
{
  sample,
  # Where the real servers are installed.
  venv,
}:
let
  standIns = import ../nix { };
  inherit (standIns) lib flake hosts;

  package = name: {
    type = "derivation";
    outPath = venv;
    meta.mainProgram = name;
  };

  pkgs = standIns.pkgs // {
    uv = package "uv";
    mcp-server-git = package "mcp-server-git";
    mkShell = attributes: attributes;
  };

  # It gives the hook's servers, in the place of a hook that names a file with them.
  shellHook =
    arguments: builtins.seq (flake.lib.shellHook arguments) { services.mcpx = { inherit (arguments) servers; }; };

  inputs = {
    mcpx = flake // {
      lib = { inherit shellHook; };
    };
    mcp-servers-nix.lib.evalModule =
      _:
      { programs }:
      {
        config.settings.servers = lib.mapAttrs (name: program: {
          command = lib.getExe (package "mcp-server-${name}");
          args = program.args or [ ];
        }) programs;
      };
  };

  config.age.secrets.git-token.path = "\${XDG_RUNTIME_DIR}/agenix/git-token";

  given = import sample { inherit config inputs pkgs; };

  evaluated = lib.evalModules {
    specialArgs = { inherit pkgs; };
    modules = [
      (hosts.homeManager [ ])
      flake.homeModules.default
      { services.mcpx.enable = true; }
      (given.shellHook or given)
    ];
  };
in
evaluated.config.services.mcpx.settings.mcpServers
