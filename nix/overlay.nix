final: _: { mcpx = final.callPackage ./package.nix { }; }
