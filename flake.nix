{
  description = "Find, call and script MCP servers through one pooling daemon";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      systems = [
        "x86_64-linux"
        "aarch64-linux"
        "x86_64-darwin"
        "aarch64-darwin"
      ];
      eachSystem = make: nixpkgs.lib.genAttrs systems (system: make nixpkgs.legacyPackages.${system});
      packageFor = pkgs: self.packages.${pkgs.stdenv.hostPlatform.system}.mcpx;

      # Built with this flake's nixpkgs, whose Rust is known to be new enough.
      withOurPackage =
        module:
        { lib, pkgs, ... }:
        {
          # The module system takes two imports with one key as one.
          key = "${toString module}#flake";
          _file = ./flake.nix;
          imports = [ module ];
          services.mcpx.package = lib.mkDefault (packageFor pkgs);
        };
    in
    {
      packages = eachSystem (pkgs: rec {
        mcpx = pkgs.callPackage ./nix/package.nix { };
        default = mcpx;
      });

      apps = eachSystem (pkgs: rec {
        mcpx = {
          type = "app";
          program = nixpkgs.lib.getExe (packageFor pkgs);
          meta = { inherit ((packageFor pkgs).meta) description; };
        };
        default = mcpx;
      });

      checks = eachSystem (
        pkgs:
        import ./nix/checks.nix {
          inherit pkgs;
          mcpx = packageFor pkgs;
        }
      );

      devShells = eachSystem (pkgs: {
        default = pkgs.callPackage ./nix/shell.nix { };
      });

      formatter = eachSystem (pkgs: pkgs.nixfmt-tree);

      lib.shellHook =
        { pkgs, ... }@arguments: import ./nix/shell-hook.nix ({ package = packageFor pkgs; } // arguments);

      overlays.default = import ./nix/overlay.nix;
      nixosModules.default = withOurPackage ./modules/nixos.nix;
      darwinModules.default = withOurPackage ./modules/darwin.nix;
      homeModules.default = withOurPackage ./modules/home-manager.nix;
      homeManagerModules = self.homeModules;
    };
}
