# On a version tag, builds an archive for each platform and publishes them as a GitHub release.
name: release

on:
  push:
    tags: ['v[0-9]*']

permissions:
  contents: read

env:
  RUST_VERSION: '1.95'

jobs:
  build:
    strategy:
      matrix:
        # Packing runs the program, so each platform builds its own.
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUST_VERSION" --profile minimal
      - run: rustup default "$RUST_VERSION"
      - name: Check that the tag is the version in Cargo.toml
        run: |
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "mcpx") | .version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but Cargo.toml has version $version." >&2
            exit 1
          fi
      # A program may need a glibc as new as the one that it was linked with. Debian 11 has 2.31; the runner has 2.39.
      - name: Build on Debian 11
        if: runner.os == 'Linux'
        run: |
          docker run --rm --user "$(id -u):$(id -g)" --volume "$PWD:/mcpx" --workdir /mcpx \
            "rust:$RUST_VERSION-bullseye" cargo build --locked --all-features --profile release
      - name: Build on macOS
        if: runner.os == 'macOS'
        run: cargo build --locked --all-features --profile release
      - run: .ci/release-archive target/release target/archives
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/archives
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum --check ./*.sha256
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./*.tar.gz ./*.sha256
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
