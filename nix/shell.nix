{
  mkShell,
  cargo,
  clippy,
  git,
  hyperfine,
  nodejs,
  python3,
  rust-analyzer,
  rustc,
  rustfmt,
  shellcheck,
}:
mkShell {
  packages = [
    cargo
    clippy
    git
    hyperfine
    nodejs
    python3
    rust-analyzer
    rustc
    rustfmt
    shellcheck
  ];
}
