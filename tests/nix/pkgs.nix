# A stand-in for nixpkgs. Its derivations are really built, with the machine's own bash and coreutils.
{
  lib,
  # The path of a built mcpx.
  binary,
  isDarwin ? false,
  isCross ? false,
}:
let
  inherit (lib) types;

  runCommand =
    name: variables: script:
    derivation (
      variables
      // {
        inherit name;
        system = builtins.currentSystem;
        builder = "/bin/bash";
        args = [
          "-euc"
          # Nix kills a builder that closes its output before it ends, so bash must not `exec` the last command.
          "${script}\nexit"
        ];
        PATH = "/usr/bin:/bin";
      }
    );

  writeText = name: text: runCommand name { inherit text; } ''printf %s "$text" >$out'';

  # A package whose main program is a link to this one.
  packageOf =
    name: program:
    runCommand name { inherit program; } ''mkdir -p $out/bin; ln -s "$program" $out/bin/${name}''
    // {
      meta.mainProgram = name;
    };

  jsonValue = types.nullOr (
    types.oneOf [
      types.bool
      types.number
      types.str
      types.path
      (types.attrsOf jsonValue)
      (types.listOf jsonValue)
    ]
  );
  json = _: {
    type = jsonValue;
    generate = name: value: writeText name (builtins.toJSON value);
  };
in
{
  inherit
    lib
    runCommand
    writeText
    packageOf
    ;

  stdenv = {
    buildPlatform.canExecute = _: !isCross;
    hostPlatform = {
      inherit isDarwin;
      isLinux = !isDarwin;
      system = "x86_64-linux";
    };
  };

  # The only package that the flake calls is mcpx.
  callPackage = _: _: packageOf "mcpx" binary;

  formats = {
    inherit json;
    # The tests only compare such files with each other.
    toml = json;
  };

  writeTextDir =
    name: text: runCommand name { inherit text; } ''mkdir $out; printf %s "$text" >$out/${name}'';
}
