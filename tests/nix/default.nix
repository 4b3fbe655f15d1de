# The flake, evaluated against the stand-ins. The tests' expressions are evaluated in this scope.
{
  binary ? null,
  lib ? import ./lib.nix,
  isDarwin ? false,
  isCross ? false,
  root ? ../..,
}:
rec {
  inherit lib;

  pkgs = import ./pkgs.nix {
    inherit
      lib
      binary
      isDarwin
      isCross
      ;
  };
  hosts = import ./hosts.nix { inherit lib pkgs; };

  flake = (import (root + "/flake.nix")).outputs {
    self = flake;
    nixpkgs = {
      inherit lib;
      legacyPackages.x86_64-linux = pkgs;
    };
  };
  withoutFlakes = import (root + "/nix") { inherit pkgs; };

  # The `config` of these modules, if their assertions hold.
  evaluate =
    modules:
    let
      inherit
        (lib.evalModules {
          inherit modules;
          specialArgs = { inherit pkgs; };
        })
        config
        ;
      failed = lib.filter (each: !each.assertion) config.assertions;
    in
    if failed == [ ] then config else throw (lib.head failed).message;

  homeLacking =
    lacking: module:
    evaluate [
      (hosts.homeManager lacking)
      flake.homeModules.default
      module
    ];
  home = homeLacking [ ];

  # A directory with the files that home-manager would link.
  homeFiles =
    config:
    let
      link =
        prefix: name: file:
        let
          target = "$out/${lib.removePrefix "/home/ada/" (prefix + name)}";
          source = if file.source == null then pkgs.writeText "text" file.text else file.source;
        in
        ''mkdir -p "$(dirname "${target}")"; ln -s ${source} "${target}"'';
      links =
        lib.mapAttrsToList (link "") config.home.file
        ++ lib.mapAttrsToList (link ".config/") config.xdg.configFile;
    in
    pkgs.runCommand "home" { } (lib.concatStringsSep "\n" ([ "mkdir $out" ] ++ links));

  # Every harness with every sub-option, and the harnesses' own modules where there are any.
  everyHarness =
    { options, ... }:
    let
      enable =
        module:
        lib.optionalAttrs (options ? programs.${module}.enable) { programs.${module}.enable = true; };
      all = {
        enable = true;
        mcp = true;
      };
    in
    {
      imports = [
        {
          services.mcpx = {
            enable = true;
            enableMcpIntegration = true;
            settings.daemon.endpoints.box = "box.example.com:7463";
            harnesses = {
              claude = all // {
                mcp = lib.mkDefault true;
                unsandboxed = true;
              };
              codex = all // {
                unsandboxed = true;
              };
              opencode = all;
            };
          };
        }
      ];
      config = lib.mkMerge (
        map enable [
          "claude-code"
          "codex"
          "mcp"
          "opencode"
        ]
      );
    };

  # The test fixture as a script, and as a package.
  fixtureScript = pkgs.runCommand "fixture" { } ''
    printf '#!/bin/sh\nexec python3 ${../fixtures/server.py} "$@"\n' >$out
    chmod +x $out
  '';
  fixture = pkgs.packageOf "fixture" fixtureScript;
}
