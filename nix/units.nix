# The systemd units and the launchd agent, as data. They need no nixpkgs, so CI can run them under a
# real manager, and hold them equal to what `mcpx service install` writes.
#
# Nothing about servers is in here: the daemon reads that from the config, so changing it restarts nothing.
{
  # The mcpx binary.
  program,
  autostart ? "on-demand",
  # Variables for the daemon.
  environment ? { },
  # Where launchd listens. It expands nothing, so this is an absolute path.
  agentSocket ? null,
}:
let
  atLogin = autostart == "login";
  quote = text: ''"${builtins.replaceStrings [ "\\" "\"" "%" ] [ "\\\\" "\\\"" "%%" ] text}"'';
in
{
  socket = {
    Unit.Description = "mcpx socket";
    Socket = {
      ListenStream = "%t/mcpx/daemon.sock";
      SocketMode = "0600";
      DirectoryMode = "0700";
      RemoveOnStop = true;
      FlushPending = true;
      TriggerLimitIntervalSec = 0;
    };
    Install.WantedBy = [ "sockets.target" ];
  };

  service = {
    Unit = {
      Description = "mcpx daemon";
      Requires = [ "mcpx.socket" ];
      After = [ "mcpx.socket" ];
      StartLimitIntervalSec = 0;
    };
    Service = {
      Type = "notify";
      ExecStart = "${quote program} daemon";
      Environment = map (name: quote "${name}=${environment.${name}}") (builtins.attrNames environment);
      KillMode = "mixed";
      OOMPolicy = "continue";
      SyslogIdentifier = "mcpx";
    };
    Install.WantedBy = if atLogin then [ "default.target" ] else [ ];
  };

  agent = {
    Label = "dev.mcpx.daemon";
    ProgramArguments = [
      program
      "daemon"
    ];
    EnvironmentVariables = environment;
    Sockets.Listeners.SockPathName = agentSocket;
    StandardErrorPath = "${dirOf agentSocket}/daemon.log";
    RunAtLoad = atLogin;
    ThrottleInterval = 1;
    ExitTimeOut = 45;
    ProcessType = "Interactive";
  };
}
