{ pkgs, mcpx }:
let
  fixture = {
    command = "python3";
    args = [ "${../tests/fixtures/server.py}" ];
    env.KEY = "\${FROM_FILE}";
  };
in
{
  package = mcpx;

  lint =
    pkgs.runCommand "mcpx-nix-lint"
      {
        nativeBuildInputs = [
          pkgs.deadnix
          pkgs.statix
        ];
      }
      ''
        for path in ${../flake.nix} ${../nix} ${../modules}; do
          statix check $path
          deadnix --fail $path
        done
        touch $out
      '';
}
// pkgs.lib.optionalAttrs pkgs.stdenv.hostPlatform.isLinux {
  first-use = pkgs.testers.runNixOSTest {
    name = "mcpx-first-use";

    nodes.machine = {
      imports = [ ../modules/nixos.nix ];
      users.users.tester = {
        isNormalUser = true;
        uid = 1000;
        linger = true;
      };
      environment.etc."mcpx.env".text = "FROM_FILE=filled-in";
      services.mcpx = {
        enable = true;
        package = mcpx;
        servers = { inherit fixture; };
        extraPackages = [ pkgs.python3 ];
        environmentFile = "/etc/mcpx.env";
      };
    };

    testScript = ''
      def as_tester(command: str) -> str:
          return f"su - tester -c 'XDG_RUNTIME_DIR=/run/user/1000 {command}'"

      machine.wait_for_unit("user@1000.service")
      machine.wait_for_unit("mcpx.socket", "tester")
      machine.fail(as_tester("systemctl --user is-active mcpx.service"))
      assert "filled-in" in machine.succeed(as_tester("mcpx call fixture.whoami"))
      machine.succeed(as_tester("systemctl --user is-active mcpx.service"))
      assert "PATH=" not in machine.succeed(as_tester("systemctl --user show -p Environment mcpx.service"))
      machine.succeed(as_tester("mcpx doctor"))
    '';
  };
}
