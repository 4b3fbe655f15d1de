# agenix and sops-nix give some paths that only a shell, or only they themselves, can expand.
# These functions write such a path in a way that mcpx expands.
{ lib, pkgs }:
let
  inherit (pkgs.stdenv.hostPlatform) isDarwin;

  # agenix starts a path with `$(getconf DARWIN_USER_TEMP_DIR)` on macOS. sops-nix takes `%r` on both systems.
  runtimeDir = "([$][(][^ ]*getconf DARWIN_USER_TEMP_DIR[)]|%r)";

  # The rest of the path if it is below the user's runtime directory, or else null.
  belowRuntimeDir = path: lib.mapNullable lib.last (builtins.match "${runtimeDir}(/.*)" path);

  toConfigPath =
    path:
    let
      rest = belowRuntimeDir path;
    in
    if rest == null then
      path
    else if isDarwin then
      "\${TMPDIR}${rest}"
    else
      "\${XDG_RUNTIME_DIR}${rest}";
in
{
  inherit toConfigPath;

  # What a path that is read at run time looks like.
  pattern = "([/~]|[$][{]|${runtimeDir}/).*";

  # A value of `env` that reads the file. It does not use TMPDIR, which is another directory in a Nix shell.
  toLookup =
    path:
    let
      rest = belowRuntimeDir path;
    in
    if isDarwin && rest != null then
      ''$cmd:cat "$(getconf DARWIN_USER_TEMP_DIR)"${lib.escapeShellArg rest}''
    else
      "$file:${toConfigPath path}";
}
