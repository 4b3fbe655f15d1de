# Evaluates a sample of the manual against the flake's own modules, and gives its servers.
# With no nixpkgs here, the names of its options are checked, and not their types.
{ sample }:
let
  inherit (builtins) attrNames concatMap filter foldl' isFunction toJSON;
  option = _: { isOption = true; };
  arguments = {
    lib = {
      mkOption = option;
      mkEnableOption = option;
    };
    config = { };
    pkgs = { };
  };

  declared =
    module:
    let
      body = (if isFunction module then module else import module) arguments;
    in
    foldl' (all: more: all // declared more) (body.options.services.mcpx or { }) (body.imports or [ ]);

  undeclared =
    options: values:
    if options ? isOption then
      [ ]
    else
      filter (name: !options ? ${name}) (attrNames values)
      ++ concatMap (name: undeclared (options.${name} or (option null)) values.${name}) (attrNames values);

  mcpx = (import ../../flake.nix).outputs {
    self = mcpx;
    nixpkgs = { };
  };
  given = import sample {
    inputs = { inherit mcpx; };
    pkgs = { };
  };
  faults = undeclared (declared (_: { inherit (given) imports; })) given.services.mcpx;
in
if faults == [ ] then given.services.mcpx.servers or { } else throw "no such options: ${toJSON faults}"
