use bridge_tests::site::Site;
use serde_json::{Value, json};

use super::{Said, ask, sandbox, serving};
use crate::BRIDGE;

const SECRET: &str = "made-up-secret";
/// Each character here means something to systemd, XML or a shell.
const AWKWARD: &str = r#"/tmp/a b%h$X"q'\n<&>é"#;

fn awkward_site() -> Site {
    let mut site = Site::default();
    site.set(
        "REMOTE_TASK_TOKEN",
        format!("https://gateway.invalid/relay|{SECRET}"),
    );
    site.set("AGENT_CONNECT_TASK_DIR", AWKWARD)
        .set("REMOTE_TASK_ON_TASK", "./wake --now");
    site
}

#[tokio::test]
async fn a_definition_has_the_settings_and_no_secret() {
    for manager in ["systemd", "launchd"] {
        let mut site = awkward_site();
        site.set("HTTPS_PROXY", "http://me:proxy-password@proxy.invalid")
            .set("UNRELATED", "1");
        let wanted = [
            "https://gateway.invalid/relay",
            "./wake --now",
            ".config/remote-gateway-bridge/token",
        ];
        let said = ask(&site, &["service", manager]).await;
        said.is(
            0,
            &[
                "the token is left out",
                "HTTPS_PROXY is left out",
                "SUTANDO_BRIDGE_RESTART_OWNER",
            ],
        );
        said.lacks(SECRET)
            .lacks("proxy-password")
            .lacks("UNRELATED");
        assert!(
            wanted.iter().all(|phrase| said.out.contains(phrase)),
            "{said:?}"
        );

        site.set("REMOTE_TASK_ON_TASK", format!("wake --bearer={SECRET}"));
        ask(&site, &["service", manager])
            .await
            .is(1, &["REMOTE_TASK_ON_TASK"])
            .lacks(SECRET);
        site.set("REMOTE_TASK_ON_TASK", "wake\nExecStartPre=/bin/false");
        ask(&site, &["service", manager])
            .await
            .is(1, &["REMOTE_TASK_ON_TASK", "line break"]);
    }
}

#[tokio::test]
async fn neither_manager_is_to_restart_a_bridge_that_lost_the_lock() {
    let (_sandbox, site) = sandbox().await;
    let _holder = serving(&site).await;
    ask(&site, &["service", "systemd"])
        .await
        .is(0, &["\nRestartPreventExitStatus=75 1\n", "\nType=notify\n"]);
    ask(&site, &["run", "--launchd"])
        .await
        .is(0, &["another bridge is running"]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn systemd_hears_ready_and_the_watchdog_is_fed_in_an_auth_wait() {
    let (sandbox, mut site) = sandbox().await;
    sandbox.revoke(remote_gateway_bridge::sandbox::Rejection::Unauthorized);
    let manager = tokio::net::UnixDatagram::bind(site.path("notify")).unwrap();
    site.set("NOTIFY_SOCKET", site.path("notify"))
        .set("WATCHDOG_USEC", "150000")
        .set("REMOTE_REENROLL", "off");
    let mut command = site.command("sh");
    command.args(["-c", r#"WATCHDOG_PID=$$ exec "$0""#, BRIDGE]);
    let _bridge = site.spawn(command);

    let next = async || {
        let mut message = [0; 256];
        let length = manager.recv(&mut message).await.unwrap();
        String::from_utf8_lossy(&message[..length]).into_owned()
    };
    // Far more feeds than there are changes of status in that time.
    bridge_tests::site::soon(async {
        assert_eq!(next().await, "READY=1\n");
        for _ in 0..10 {
            while next().await != "WATCHDOG=1\nSTATUS=down (auth_rejected)\n" {}
        }
    })
    .await;
}

#[tokio::test]
#[ignore = "needs systemd-analyze"]
async fn systemd_reads_the_unit_as_it_was_meant() {
    let mut site = awkward_site();
    site.write(
        "bridge.service",
        &ask(&site, &["service", "systemd"]).await.is(0, &[]).out,
    );
    site.set("XDG_RUNTIME_DIR", site.path(""));
    let verify = async |level| {
        let mut analyze = site.command("systemd-analyze");
        analyze
            .args(["--user", "verify", "./bridge.service"])
            .env("SYSTEMD_LOG_LEVEL", level);
        Said::by(analyze).await
    };
    verify("info").await.is(0, &[]).lacks("bridge.service");
    // At this level it prints what it parsed.
    let environment = format!("Environment: AGENT_CONNECT_TASK_DIR={AWKWARD}\n");
    verify("debug").await.is(
        0,
        &[
            &environment,
            "Environment: SUTANDO_BRIDGE_RESTART_OWNER=systemd\n",
        ],
    );
}

#[tokio::test]
#[ignore = "needs python3"]
async fn a_plist_parser_reads_the_job_as_it_was_meant() {
    let site = awkward_site();
    site.write(
        "job.plist",
        &ask(&site, &["service", "launchd"]).await.is(0, &[]).out,
    );
    let mut python = site.command("python3");
    python.args([
        "-c",
        "import json, plistlib; print(json.dumps(plistlib.load(open('job.plist', 'rb'))))",
    ]);
    let job: Value = Said::by(python).await.json();
    assert_eq!(
        job["ProgramArguments"],
        json!([std::fs::canonicalize(BRIDGE).unwrap(), "run", "--launchd"])
    );
    assert_eq!(job["ProcessType"], "Interactive");
    assert_eq!(job["KeepAlive"], json!({"SuccessfulExit": false}));
    assert_eq!(
        job["EnvironmentVariables"]["AGENT_CONNECT_TASK_DIR"],
        AWKWARD
    );
    assert_eq!(
        job["EnvironmentVariables"]["SUTANDO_BRIDGE_RESTART_OWNER"],
        "launchd"
    );
}
