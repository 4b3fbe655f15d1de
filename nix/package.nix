{
  lib,
  stdenv,
  rustPlatform,
  installShellFiles,
}:
let
  manifest = (lib.importTOML ../Cargo.toml).package;
in
rustPlatform.buildRustPackage {
  pname = manifest.name;
  inherit (manifest) version;

  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.unions [
      ../Cargo.toml
      ../Cargo.lock
      ../build.rs
      ../docs/setup-prompt.md
      ../src
    ];
  };
  cargoLock.lockFile = ../Cargo.lock;
  buildFeatures = [
    "iroh"
    "wasm"
  ];

  nativeBuildInputs = [ installShellFiles ];

  # The tests would compile everything a second time, and most need servers from npm and PyPI.
  doCheck = false;

  # mcpx hands --version over to mcpxd, so this checks both programs.
  doInstallCheck = true;
  installCheckPhase = ''
    runHook preInstallCheck
    $out/bin/mcpx --version | grep -F ${manifest.version}
    runHook postInstallCheck
  '';

  postInstall = lib.optionalString (stdenv.buildPlatform.canExecute stdenv.hostPlatform) ''
    for shell in bash fish zsh; do
      $out/bin/mcpx completions $shell >mcpx.$shell
    done
    installShellCompletion mcpx.{bash,fish,zsh}
    $out/bin/mcpx man >mcpx.1
    installManPage mcpx.1
  '';

  meta = {
    inherit (manifest) description;
    license = with lib.licenses; [
      mit
      asl20
    ];
    mainProgram = "mcpx";
    platforms = lib.platforms.linux ++ lib.platforms.darwin;
  };
}
