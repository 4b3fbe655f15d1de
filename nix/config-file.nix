# The config file for these settings. It fails to build if mcpx refuses it or warns of it.
{
  lib,
  pkgs,
  mcpx,
  settings,
}:
let
  inherit (pkgs.stdenv) buildPlatform hostPlatform;
  unchecked = (pkgs.formats.json { }).generate "mcpx-config.json" settings;

  entries = lib.filter lib.isAttrs (lib.attrValues (settings.mcpServers or { }));
  commands = lib.catAttrs "command" entries;
  storeCommands = lib.filter (command: lib.hasPrefix builtins.storeDir (toString command)) commands;

  # `mcpx config` expands no variable, reads no secret and starts no server.
  checked = pkgs.runCommand "mcpx-config.json" { preferLocalBuild = true; } ''
    if ! HOME=$PWD ${lib.getExe mcpx} --config ${unchecked} config >/dev/null 2>faults || [ -s faults ]; then
      cat faults >&2
      exit 1
    fi
    for command in ${lib.escapeShellArgs storeCommands}; do
      if [ -d "$command" ]; then
        echo "$command is a server's command, and names no main program; use lib.getExe' PACKAGE NAME" >&2
        exit 1
      fi
    done
    cp ${unchecked} "$out"
  '';
in
# A cross build cannot run mcpx.
if buildPlatform.canExecute hostPlatform then checked else unchecked
