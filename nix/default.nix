# For people without flakes: `nix-build nix -A mcpx`, or `imports = [ (import ./nix { }).nixosModule ]`.
let
  pin = (builtins.fromJSON (builtins.readFile ../flake.lock)).nodes.nixpkgs.locked;
  pinned = fetchTarball {
    url = "https://github.com/${pin.owner}/${pin.repo}/archive/${pin.rev}.tar.gz";
    sha256 = pin.narHash;
  };
in
{
  pkgs ? import pinned { },
}:
{
  mcpx = pkgs.callPackage ./package.nix { };
  shellHook = arguments: import ./shell-hook.nix ({ inherit pkgs; } // arguments);
  overlay = import ./overlay.nix;
  nixosModule = ../modules/nixos.nix;
  homeManagerModule = ../modules/home-manager.nix;
  darwinModule = ../modules/darwin.nix;
}
