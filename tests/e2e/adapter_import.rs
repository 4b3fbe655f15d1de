//! `mcpx adapter`, against Debian's programs, completion files and man pages.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::sandbox::{MCPX, Run, Sandbox, assert_has, column, in_repository, tool};

const ADAPTERS: &str = "home/.config/mcpx/adapters";
const FISH: &str = "complete -c hello -s n -l name -r -d 'Whom to greet'\n";

/// What tests/install-programs unpacked, or else the machine's own files.
fn share_dir() -> PathBuf {
    let unpacked = in_repository("tests/tools/.debian/share");
    if unpacked.exists() { unpacked } else { "/usr/share".into() }
}

fn need(files: &[&str]) {
    for file in files {
        let path = share_dir().join(file);
        assert!(path.exists(), "no {}; see docs/contributing.md", path.display());
    }
}

/// Imports one of Debian's programs from Debian's files, and gives the report.
fn import(sandbox: &Sandbox, program: &str, more: &[&str]) -> Value {
    need(&[
        "fish/completions",
        "zsh/vendor-completions/_rg",
        "bash-completion/completions",
        &format!("man/man1/{program}.1.gz"),
    ]);
    let share = share_dir();
    let args = ["adapter", "import", program, "--json", "--force", "--search", share.to_str().unwrap()];
    sandbox.run(&[&args, more].concat()).json()
}

fn call(sandbox: &Sandbox, tool: &str, args: Value) -> String {
    sandbox.run(&["call", tool, &args.to_string()]).ok()
}

/// A program that records each run, with what its directory and its input held.
fn program(sandbox: &Sandbox, version: &str, help: &str) {
    let log = sandbox.path("runs");
    sandbox.write_program(
        "opt/bin/hello",
        &format!(
            "#!/bin/sh\nread -r input\necho \"$* [$(echo *)$input]\" >> {}\ncase $* in\n--version) echo hello {version};;\n--help) echo '{help}';;\n*) echo \"ran $*\";;\nesac\n",
            log.display()
        ),
    );
}

/// With only the sandbox's own programs on the PATH.
fn sealed(sandbox: &Sandbox, args: &[&str]) -> Run {
    sandbox.run_with(args, |command| command.env("PATH", sandbox.path("opt/bin")))
}

fn with_hello() -> Sandbox {
    let sandbox = Sandbox::new();
    program(&sandbox, "1.0", "");
    sandbox.write("opt/share/fish/vendor_completions.d/hello.fish", FISH);
    sandbox
}

#[test]
fn git_makes_a_commit_and_reads_it_back() {
    let sandbox = Sandbox::new();
    let report = import(&sandbox, "git", &[]);
    assert_eq!(
        report["source"],
        json!({"kind": "fish", "from": share_dir().join("fish/completions/git.fish")})
    );
    sandbox.write("home/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n");
    sandbox.write("project/-odd.txt", "text");
    call(&sandbox, "git.init", json!({"initial_branch": "trunk"}));
    assert_eq!(call(&sandbox, "git.status", json!({"porcelain": true})), "?? -odd.txt\n");
    call(&sandbox, "git.add", json!({"operands": ["-odd.txt"]}));
    sandbox.run(&["call", "git.commit", "message=--first"]).ok();
    call(&sandbox, "git.commit", json!({"allow_empty": true, "file": "-", "stdin": "second"}));
    assert_eq!(
        call(&sandbox, "git.log", json!({"format": "%an %s", "max_count": 2})),
        "Ada second\nAda --first\n"
    );
    call(&sandbox, "git.remote_add", json!({"args": ["origin", "/nowhere"]}));
    assert_eq!(call(&sandbox, "git.main", json!({"C": ".git", "args": ["remote"]})), "origin\n");
    assert_has(&sandbox.run(&["call", "git.log", "args=--output=x"]).fails(2), "starts with -");
}

#[test]
fn jq_filters_its_input_with_variables() {
    let sandbox = Sandbox::new();
    assert_eq!(column(&import(&sandbox, "jq", &[])["checkedAgainst"], "kind"), json!(["man", "zsh"]));
    sandbox.write("project/tail", "!");
    // fish's file gives --exit-status a value and --arg only one, and lacks --rawfile.
    let args = json!({
        "arg": [["a", "x"]], "argjson": [["b", "\"y\""]], "rawfile": [["c", "tail"]], "raw_output": true, "exit_status": true,
        "args": [".name + $a + $b + $c"], "stdin": r#"{"name": "w"}"#,
    });
    assert_eq!(call(&sandbox, "jq.run", args), "wxy!\n");
}

#[test]
fn ripgrep_searches_whichever_source_it_came_from() {
    let sandbox = Sandbox::new();
    sandbox.write("project/a.txt", "one\n-Two\nthree\n");
    sandbox.write("project/b.md", "one\n");
    for source in ["zsh", "bash", "man", "help"] {
        assert_eq!(import(&sandbox, "rg", &["--source", source])["source"]["kind"], source);
        let args = json!({"regexp": ["one", "-two"], "ignore_case": true, "glob": ["*.txt"], "max_count": 2, "args": ["."]});
        assert_eq!(call(&sandbox, "rg.run", args), "./a.txt:one\n./a.txt:-Two\n", "{source}");
    }
}

#[test]
fn curl_posts_with_two_headers() {
    let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}/path", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request = lines.take_while(|line| line != "end").collect::<Vec<_>>().join("\n");
        write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{request}", request.len()).unwrap();
    });
    assert_eq!(import(&sandbox, "curl", &[])["source"]["kind"], "fish");
    let args = json!({"request": "PUT", "header": ["A: 1", "B: 2"], "data_binary": ["@-"], "stdin": "body\nend\n", "silent": true, "args": [url]});
    let request = call(&sandbox, "curl.run", args);
    ["PUT /path ", "\nA: 1\nB: 2\n", "\n\nbody"].iter().for_each(|part| assert_has(&request, part));
}

#[test]
fn tar_packs_and_unpacks() {
    let sandbox = Sandbox::new();
    assert_eq!(import(&sandbox, "tar", &[])["source"]["kind"], "fish");
    for name in ["src/kept", "src/a.o", "src/b.tmp", "out/.keep"] {
        sandbox.write(&format!("project/{name}"), name);
    }
    call(
        &sandbox,
        "tar.run",
        json!({"create": true, "gzip": true, "file": "a.tgz", "exclude": ["*.o", "*.tmp"], "args": ["src"]}),
    );
    assert_eq!(call(&sandbox, "tar.run", json!({"list": true, "file": "a.tgz"})), "src/\nsrc/kept\n");
    call(
        &sandbox,
        "tar.run",
        json!({"extract": true, "file": "a.tgz", "directory": "out", "strip_components": 1}),
    );
    assert_eq!(sandbox.read("project/out/kept"), "src/kept");
}

#[test]
fn a_programs_own_generator_or_help_gives_its_subcommands() {
    let sandbox = Sandbox::new();
    let deno = tool("deno");
    for (more, from) in [(&[][..], "`deno completions fish`"), (&["--source", "help"], "`deno --help`")] {
        let args =
            [&["adapter", "import", deno.to_str().unwrap(), "--search", "none", "--json", "--force"], more]
                .concat();
        assert_eq!(sandbox.run(&args).json()["source"]["from"], from);
        sandbox.write("project/a.ts", "let a=\"b\"");
        call(&sandbox, "deno.fmt", json!({"single_quote": true, "args": ["a.ts"]}));
        assert_eq!(sandbox.read("project/a.ts"), "let a = 'b';\n");
    }
}

#[test]
fn a_completion_file_needs_no_program_and_is_never_run() {
    let sandbox = Sandbox::new();
    let trap = sandbox.path("trap");
    let lost: String =
        (0..6).map(|at| format!("complete -c hello -l (echo {at} > {})\n", trap.display())).collect();
    sandbox.write("project/any.fish", format!("{FISH}complete -c hello -l loud\n{lost}"));
    let args = ["adapter", "import", "hello", "--from", "any.fish"];
    insta::assert_snapshot!(sealed(&sandbox, &args).ok(), @r"
    hello: 1 tool with 2 options, from any.fish (fish)
    1 option assumed to take no value, since no source says
    6 lines not understood:
      3: complete -c hello -l (echo 0 > $ROOT/trap)
      4: complete -c hello -l (echo 1 > $ROOT/trap)
      5: complete -c hello -l (echo 2 > $ROOT/trap)
      6: complete -c hello -l (echo 3 > $ROOT/trap)
      7: complete -c hello -l (echo 4 > $ROOT/trap)
      --json lists them all
    no version is recorded, since the program is not installed
    wrote $ROOT/home/.config/mcpx/adapters/hello.json; see its tools with `mcpx ls hello`
    ");
    let written = sandbox.read(&format!("{ADAPTERS}/hello.json"));
    assert_has(
        &written,
        "\n        {\"name\": \"name\", \"type\": \"string\", \"description\": \"Whom to greet\", \"flag\": \"--name\"},\n",
    );
    assert_eq!(sealed(&sandbox, &[&args[..], &["--dry-run"]].concat()).ok(), written);
    let report = sealed(&sandbox, &[&args[..], &["--dry-run", "--json"]].concat()).json();
    assert_eq!(
        (column(&report["unread"], "line"), &report["declaration"]["command"]),
        (json!([3, 4, 5, 6, 7, 8]), &json!("hello"))
    );
    assert!(!trap.exists());
}

#[test]
fn a_source_with_nothing_in_it_gives_way_and_probing_is_harmless() {
    let sandbox = Sandbox::new();
    program(&sandbox, "1.0", "Usage: hello FILE\n  -v  Report on completion");
    sandbox.write("project/precious", "");
    sandbox.write("data/fish/vendor_completions.d/hello.fish", "hello completion fish | source");
    sandbox.write("home/.nix-profile/share/zsh/site-functions/_hello", "#compdef hello\n_files");
    sandbox.write("brew/etc/bash_completion.d/hello", "complete -F _longopt hello");
    sandbox.write("brew/share/.keep", "");
    let run = sandbox.run_with(&["adapter", "import", "hello", "--json"], |command| {
        let input = std::fs::File::open(sandbox.write("input", "typed\n")).unwrap();
        command
            .env("PATH", sandbox.path("opt/bin"))
            .env("XDG_DATA_DIRS", sandbox.path("data"))
            .env("HOMEBREW_PREFIX", sandbox.path("brew"))
            .stdin(input)
    });
    let report = run.json();
    assert_eq!(
        (column(&report["passedOver"], "kind"), &report["source"]["kind"]),
        (json!(["fish", "zsh", "bash"]), &json!("help"))
    );
    assert_eq!(sandbox.read("runs"), "--help [*]\n--version [*]\n");
}

#[test]
fn only_so_many_subcommands_are_asked() {
    let sandbox = Sandbox::new();
    program(
        &sandbox,
        "1.0",
        &format!("Commands:\n{}", (0..70).map(|at| format!("  c{at}  Do it\n")).collect::<String>()),
    );
    let report = sealed(&sandbox, &["adapter", "import", "hello", "--json"]).json();
    assert_eq!((&report["tools"], &report["unaskedSubcommands"]), (&json!(70), &json!(6)));
    assert_eq!(sandbox.read("runs").matches(" --help").count(), 64);
}

#[test]
fn what_cannot_be_imported_is_refused_with_its_cause() {
    let sandbox = with_hello();
    let import = |more: &[&str]| sealed(&sandbox, &[&["adapter", "import"], more].concat());
    for name in ["../out", "a/b", ".hidden", ""] {
        assert_has(&import(&["hello", "--name", name]).fails(2), "cannot name an adapter");
    }
    assert_has(&import(&["absent", "--search", "none"]).fails(3), "absent is not installed");
    assert_has(
        &import(&["hello", "--search", "none"]).fails(1),
        "found no option or subcommand of hello in `hello --help`",
    );
    assert_has(&import(&["hello", "--from", "none.fish"]).fails(2), "there is no file at none.fish");
    assert!(!sandbox.path(ADAPTERS).exists());

    let path = format!("{ADAPTERS}/hello.json");
    sandbox.write(&path, "mine");
    assert_has(&import(&["hello"]).fails(2), "replace it with --force");
    assert_eq!(sandbox.read(&path), "mine");
    import(&["hello", "--force"]).ok();
    assert_eq!(sealed(&sandbox, &["call", "hello.run", "name=Ada"]).ok(), "ran --name Ada\n");
    sandbox.servers(json!({"taken": {"command": "x"}}));
    assert_has(&import(&["hello", "--name", "taken"]).fails(2), "already has a server named taken");
}

#[test]
fn drift_is_reported_with_the_command_that_mends_it() {
    let sandbox = with_hello();
    sealed(&sandbox, &["adapter", "import", "hello", "--name", "hi", "--project"]).ok();
    assert_eq!(sealed(&sandbox, &["adapter", "check"]).ok(), "hi: 1.0, as recorded\n");
    program(&sandbox, "2.0", "");
    let (run, fix) = (
        sealed(&sandbox, &["adapter", "check", "hi"]),
        "mcpx adapter import hello --name hi --force --project",
    );
    let warning = "an import discards any edits, so to keep them correct \"version\" in $ROOT/project/.mcpx/adapters/hi.json";
    assert_eq!(
        (run.code, run.stdout),
        (Some(1), format!("hi: it was written for hello 1.0, which is now 2.0; {warning}\n  fix: {fix}\n"))
    );
    let findings = sealed(&sandbox, &["doctor", "--json"]).document();
    let drift =
        findings.as_array().unwrap().iter().find(|finding| finding["check"] == "adapter-drift").unwrap();
    assert_eq!((&drift["suggestion"], &drift["server"]), (&json!(fix), &json!("hi")));
    sealed(&sandbox, &fix.split(' ').skip(1).collect::<Vec<_>>()).ok();
    assert_eq!(
        column(&sealed(&sandbox, &["adapter", "check", "--json"]).json(), "state"),
        json!(["current"])
    );
    assert_has(&sealed(&sandbox, &["adapter", "check", "ho"]).fails(1), "did you mean hi?");
    std::fs::remove_file(sandbox.path("opt/bin/hello")).unwrap();
    assert_eq!(
        column(&sealed(&sandbox, &["adapter", "check", "--json"]).document(), "state"),
        json!(["broken"])
    );
}

#[test]
fn an_untrusted_adapters_program_is_not_run() {
    let sandbox = with_hello();
    sandbox.write(
        "project/.mcpx/adapters/hello.json",
        r#"{"command": "hello", "version": "0.1", "tools": [{"name": "run"}]}"#,
    );
    assert_eq!(
        column(&sealed(&sandbox, &["adapter", "check", "--json"]).json(), "state"),
        json!(["skipped"])
    );
    assert_has(&sealed(&sandbox, &["doctor"]).stdout, "is not trusted");
    assert_has(&sealed(&sandbox, &["adapter", "list"]).ok(), "is not trusted");
    assert!(!sandbox.path("runs").exists());
}

#[test]
fn adapters_are_listed_and_removed_wherever_they_are_declared() {
    let sandbox = with_hello();
    let declared = json!({"command": "hello", "version": "1.0", "tools": [{"name": "a"}, {"name": "b"}]});
    sandbox.write(
        "home/.config/mcpx/config.json",
        json!({"adapters": {"inline": declared}, "mcpServers": {"server": {"command": "x"}}}).to_string(),
    );
    sandbox.write(&format!("{ADAPTERS}/faulty.json"), r#"{"command": "hello"}"#);
    sealed(&sandbox, &["adapter", "add", "hello", "--bare", "--description", "Greets"]).ok();
    assert_eq!(
        sealed(&sandbox, &["call", "hello.run", r#"{"args": ["--any", "thing"]}"#]).ok(),
        "ran --any thing\n"
    );
    let list = sealed(&sandbox, &["adapter", "list"]).ok();
    for part in ["has no tools", "hello   hello      bare     $ROOT/", "inline  hello 1.0  2 tools  $ROOT/"] {
        assert_has(&list, part);
    }
    assert_has(&sealed(&sandbox, &["adapter", "remove", "server"]).fails(1), "no adapter named server");
    for name in ["faulty", "hello", "inline"] {
        assert_eq!(sealed(&sandbox, &["adapter", "remove", name, "--json"]).json()["adapter"], name);
    }
    assert_eq!(sealed(&sandbox, &["adapter", "list", "--json"]).json(), json!([]));
}

#[test]
fn a_bare_adapter_needs_a_description_and_permission() {
    let sandbox = with_hello();
    let add = |more: &[&str]| sealed(&sandbox, &[&["adapter", "add", "hello"], more].concat()).fails(2);
    assert_has(&add(&["--bare"]), "--description");
    assert_has(&add(&["--description", "Greets"]), "--bare");
    assert_has(&add(&["--bare", "--description", " "]), "needs a description");
    sandbox.write("etc/config.json", r#"{"allowBareAdapters": false}"#);
    assert_has(
        &add(&["--bare", "--description", "Greets"]),
        "allowBareAdapters is false in $ROOT/etc/config.json",
    );
    assert!(!sandbox.path(ADAPTERS).exists());
}

/// The script fails if an import crashes.
#[test]
fn debians_completion_files_all_parse_and_yield_their_share_of_adapters() {
    need(&["fish/completions/git.fish", "zsh/functions/Completion", "bash-completion/completions/tar"]);
    let sandbox = Sandbox::new();
    let runs = [("fish", 0.85), ("zsh", 0.6), ("bash", 0.2)].map(|(shell, share)| {
        (
            sandbox
                .program(tool("python"))
                .arg(in_repository("benches/completions.py"))
                .args([MCPX, shell])
                .env("SHARE", share_dir())
                .spawn()
                .unwrap(),
            share,
        )
    });
    for (script, share) in runs {
        let figures = sandbox.finish(script).ok();
        let numbers: Vec<f64> = figures.split(' ').filter_map(|word| word.parse().ok()).collect();
        assert!(numbers[0] / numbers[1] > share, "{figures}");
    }
}
