class Mcpx < Formula
  desc "Find, call and script MCP servers through one pooling daemon"
  license any_of: ["MIT", "Apache-2.0"]
  # The source repository is its own tap, so the head is the clone that this file is in.
  head "file://#{File.expand_path("..", __dir__)}", using: :git, branch: "main"

  depends_on "rust" => :build

  def install
    system "cargo", "install", "--all-features", *std_cargo_args
    generate_completions_from_executable(bin/"mcpx", "completions")
    (man1/"mcpx.1").write Utils.safe_popen_read(bin/"mcpx", "man")
  end

  def caveats
    <<~EOS
      The first mcpx command starts the daemon by itself. To have launchd or systemd
      own its socket instead, and start it on demand:
        mcpx service install

      `brew services` keeps the daemon running from login, with no socket activation.
      Use one or the other.
    EOS
  end

  service do
    # mcpx looks for the service under these names.
    name macos: "homebrew.mxcl.mcpx", linux: "homebrew.mcpx"
    run [opt_bin/"mcpx", "daemon", "--replace"]
    keep_alive true
    throttle_interval 1
    stop_timeout 45
    process_type :interactive
    environment_variables PATH: std_service_path_env, MCPX_DAEMON_IDLE_TIMEOUT: "0"
  end

  test do
    (testpath/"server.sh").write <<~'SH'
      while read -r request; do
        id=$(printf '%s\n' "$request" | sed -n 's/.*"id":\([0-9][0-9]*\).*/\1/p')
        case $request in
          *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}' ;;
          *'"tools/list"'*) result='{"tools":[{"name":"greet","inputSchema":{"type":"object"}}]}' ;;
          *'"name":"greet"'*) result='{"content":[{"type":"text","text":"hello from the server"}]}' ;;
          *) result='{}' ;;
        esac
        [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"
      done
    SH
    ENV["MCPX_STATE_DIR"] = testpath/"state"
    ENV["MCPX_CONFIG"] = testpath/"config.json"
    system bin/"mcpx", "servers", "add", "test", "--", "/bin/sh", testpath/"server.sh"
    assert_equal "hello from the server\n", shell_output("#{bin}/mcpx call test.greet")
  ensure
    system bin/"mcpx", "stop"
  end
end
