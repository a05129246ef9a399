use std::fs::File;
use std::os::unix::fs::MetadataExt;

use bridge_tests::site::{Site, soon, until, until_hung_up};
use remote_gateway_bridge::sandbox::{Options, Sandbox};

use super::config_file::{bare_site, configure, token_line};
use super::{Said, ask, command};

const FILE: &str = ".config/remote-gateway-bridge/default.env";

pub async fn set_up(site: &Site, args: &[&str], input: &str) -> Said {
    site.write("input", input);
    let mut setup = command(site, &[&["setup"], args].concat());
    setup.stdin(File::open(site.path("input")).unwrap());
    Said::by(setup).await
}

async fn gateway() -> Sandbox {
    Sandbox::start(Options::default()).await.unwrap()
}

#[tokio::test]
async fn after_setup_the_bare_command_needs_no_variable() {
    let (sandbox, site) = (gateway().await, bare_site());
    let exec = r#"sh -c 'echo "$(cat)!"'"#;
    set_up(
        &site,
        &["--exec", exec, "--url", sandbox.url()],
        &sandbox.secret(),
    )
    .await
    .is(0, &["pass  credential", "remote-gateway-bridge run\n"])
    .lacks(&sandbox.secret());
    assert_eq!(site.path(FILE).metadata().unwrap().mode() & 0o777, 0o600);
    assert!(site.read(FILE).unwrap().contains("AGENT_MXID="));
    assert_eq!(site.list(".config/remote-gateway-bridge"), ["default.env"]);

    let _bridge = site.spawn(command(&site, &[]));
    let answer = soon(sandbox.answer(&sandbox.send("hi"))).await;
    assert_eq!(answer.unwrap().body(), "hi!");

    // The running bridge finds the next token too.
    sandbox.rotate().unwrap();
    let id = sandbox.send("again");
    until("the rejection", || {
        site.json(".ag2-sparrow/state/gateway-status.json")["cause"] == "auth_401"
    })
    .await;
    set_up(&site, &[], &sandbox.secret())
        .await
        .is(0, &["  credential  "])
        .lacks("  bridge  ");
    assert_eq!(soon(sandbox.answer(&id)).await.unwrap().body(), "again!");
}

#[tokio::test]
async fn a_new_token_keeps_the_other_lines_and_a_malformed_one_changes_nothing() {
    let (old, new, site) = (gateway().await, gateway().await, bare_site());
    let kept = "# mine\nREMOTE_TASK_TIER=team\n";
    let before = format!(
        "{kept}export REMOTE_TASK_URL={}\n{}",
        old.url(),
        token_line(&old)
    );
    configure(&site, "default", &before);
    for (input, cause) in [
        (String::new(), "Agent Portal"),
        (new.url().to_owned(), "no `|` and secret"),
        (format!("{}|made\nup", new.url()), "wrapped"),
        (format!("{}|made up", new.url()), "a space"),
    ] {
        set_up(&site, &[], &input)
            .await
            .is(1, &[cause])
            .lacks("made");
        assert_eq!(site.read(FILE).unwrap(), before);
    }
    set_up(&site, &[], &token_line(&new)).await.is(0, &[]);
    let after = site.read(FILE).unwrap();
    assert!(
        after.starts_with(kept) && !after.contains(&old.secret()),
        "{after}"
    );
    assert_eq!(old.traffic().requests, 0);
    set_up(&site, &[], "made-up==")
        .await
        .is(1, &["FAIL  credential", "nothing has changed"]);
    assert_eq!(site.read(FILE).unwrap(), after);
    set_up(&site, &["--agent", "new"], "made-up")
        .await
        .is(1, &["--url"]);
}

#[tokio::test]
async fn agents_are_listed_until_they_are_retired_and_keep_their_messages() {
    let (home, work, site) = (gateway().await, gateway().await, bare_site());
    ask(&site, &["status", "--all"]).await.is(3, &["setup"]);
    set_up(&site, &[], &token_line(&home)).await.is(0, &[]);
    set_up(&site, &["--agent", "work"], &token_line(&work))
        .await
        .is(0, &["run --agent work"]);
    let _home = site.spawn(command(&site, &[]));
    let mut bridge = site.spawn(command(&site, &["run", "--agent", "work", "--exec", "cat"]));
    let id = work.send("hello");
    home.send("hello");
    soon(work.answer(&id)).await;
    for root in [".ag2-sparrow", ".ag2-sparrow/agents/work"] {
        let status = format!("{root}/state/gateway-status.json");
        until("each to serve", || site.json(&status)["state"] == "serving").await;
    }
    let said = ask(&site, &["status", "--all"]).await;
    assert_eq!(
        said.is(0, &["\ndefault ", "\nwork ", work.url()])
            .out
            .lines()
            .count(),
        3
    );

    ask(&site, &["retire", "--agent", "work"])
        .await
        .is(1, &["still runs"]);
    bridge.stop().await;
    let all = ask(&site, &["status", "--all", "--json"])
        .await
        .is(1, &[])
        .json();
    assert_eq!(all["instances"][1]["agent"], "work");
    assert_eq!(all["instances"][1]["reason"], "stopped");
    ask(&site, &["retire", "--agent", "work"])
        .await
        .is(0, &["messages stay"]);
    ask(&site, &["status", "--all"])
        .await
        .is(0, &[])
        .lacks("work");
    ask(&site, &["tasks", "--agent", "work"])
        .await
        .is(0, &[&id]);
    ask(&site, &["run", "--agent", "work"])
        .await
        .is(1, &["retired"]);
    set_up(&site, &["--agent", "work"], &token_line(&work))
        .await
        .is(0, &[]);
    ask(&site, &["status", "--all"]).await.is(1, &["\nwork "]);
}

#[tokio::test]
async fn retiring_one_instance_leaves_the_others_and_their_file() {
    let (sandbox, mut site) = (gateway().await, bare_site());
    configure(&site, "default", &token_line(&sandbox));
    for name in ["gateway-status.json", "gateway-status.dev.json"] {
        site.write(&format!(".ag2-sparrow/state/{name}"), "{}");
    }
    ask(site.set("GATEWAY_INSTANCE", "dev"), &["retire"])
        .await
        .is(0, &[]);
    assert!(
        site.read(FILE).is_some()
            && site
                .read(".ag2-sparrow/state/gateway-status.json")
                .is_some()
    );
    assert_eq!(
        site.read(".ag2-sparrow/state/gateway-status.dev.json"),
        None
    );
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_terminal_is_asked_for_the_token_and_does_not_show_it() {
    const TYPIST: &str = "
import os, pty, sys, termios, time
pid, screen = pty.fork()
if not pid:
    os.execv(sys.argv[1], [sys.argv[1], 'setup'])
shown = b''
while b'not shown' not in shown:
    shown += os.read(screen, 4096)
for _ in range(500):
    if termios.tcgetattr(screen)[3] & termios.ECHO:
        time.sleep(0.01)
os.write(screen, open('input', 'rb').read())
try:
    while more := os.read(screen, 4096):
        shown += more
except OSError:
    pass
print(shown.decode())
";
    let (sandbox, site) = (gateway().await, bare_site());
    site.write("input", format!("{}|{}\n", sandbox.url(), sandbox.secret()));
    let mut python = site.command("python3");
    python.args(["-c", TYPIST, crate::BRIDGE]);
    Said::by(python)
        .await
        .is(0, &["Agent Portal", "credential   accepted"])
        .lacks(&sandbox.secret());
}

#[tokio::test]
async fn a_lowered_tier_holds_only_for_the_command_that_it_was_saved_with() {
    let (sandbox, site) = (gateway().await, bare_site());
    let flags = ["--exec", "echo confined", "--exec-tier", "guest"];
    set_up(&site, &flags, &token_line(&sandbox))
        .await
        .is(0, &[]);
    for (id, args, wanted) in [
        ("task-1", &["run"][..], "confined"),
        ("task-2", &["run", "--exec", "echo free"], "not set up"),
    ] {
        let mut bridge = site.spawn(command(&site, args));
        let mut task = remote_gateway_bridge::sandbox::task(id, "hello");
        task["access_tier"] = "guest".into();
        sandbox.send_batch([task]);
        assert!(
            soon(sandbox.answer(id))
                .await
                .unwrap()
                .body()
                .contains(wanted)
        );
        bridge.stop().await;
        until_hung_up(&sandbox).await;
    }
    set_up(&site, &["--exec", "echo free"], &token_line(&sandbox))
        .await
        .is(0, &[]);
    assert!(!site.read(FILE).unwrap().contains("guest"));
}
