# One line for each output of the flake in `root`, for each option of its modules, and for each value that an option accepts.
{
  root ? ../../..,
}:
let
  inherit (builtins) attrNames concatMap;
  inherit (import ../../nix { inherit root; })
    flake
    hosts
    lib
    pkgs
    withoutFlakes
    ;

  namesIn = prefix: set: map (name: "${prefix}.${name}") (attrNames set);

  perSystem = [
    "apps"
    "devShells"
    "packages"
  ];
  outputFacts =
    output:
    let
      inOneSystem = system: namesIn "flake.${output}.${system}" flake.${output}.${system};
    in
    if builtins.elem output perSystem then
      concatMap inOneSystem (attrNames flake.${output})
    else
      namesIn "flake.${output}" flake.${output};

  values = [
    null
    true
    "login"
    "on-demand"
    "/a/path"
    [ ]
    { }
  ];
  optionFacts =
    path: tree:
    let
      accepted = map (value: "${path} accepts ${builtins.toJSON value}") (builtins.filter tree.type.check values);
      subOptions = if tree.type ? getSubOptions then tree.type.getSubOptions [ ] else { };
    in
    if tree._type or null == "option" then
      [ path ] ++ accepted ++ optionFacts "${path}.*" subOptions
    else
      concatMap (name: optionFacts "${path}.${name}" tree.${name}) (attrNames (removeAttrs tree [ "_module" ]));

  moduleFacts =
    output: host:
    let
      evaluated = lib.evalModules {
        modules = [
          host
          flake.${output}.default
        ];
        specialArgs = { inherit pkgs; };
      };
    in
    optionFacts "${output}: services.mcpx" evaluated.options.services.mcpx;
in
concatMap outputFacts (attrNames flake)
++ namesIn "flake.checks.x86_64-linux" flake.checks.x86_64-linux
++ namesIn "default.nix" withoutFlakes
++ moduleFacts "homeModules" (hosts.homeManager [ ])
++ moduleFacts "nixosModules" (hosts.nixos { hasEnableDefaultPath = true; })
++ moduleFacts "darwinModules" hosts.darwin
