//! The private file of the agent's own variables.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use bridge_tests::site::{Site, eventually};
use remote_gateway_bridge::sandbox::{Options, Sandbox};

use super::config_file::{bare_site, configure, token_line};
use super::installing::with_stand_ins;
use super::{ask, command};

const FILE: &str = ".config/remote-gateway-bridge/default.agent.env";
const KEY: &str = "model-key-$1=x";

async fn set_up() -> (Sandbox, Site) {
    let sandbox = Sandbox::start(Options::default()).await.unwrap();
    let mut site = bare_site();
    with_stand_ins(&mut site);
    configure(&site, "default", &token_line(&sandbox));
    (sandbox, site)
}

/// What `env` prints when it is the agent.
async fn agents_environment(sandbox: &Sandbox, site: &Site) -> (String, String) {
    let exec = "sh -c 'env >~/seen.tmp && mv ~/seen.tmp ~/seen; echo done'";
    let bridge = site.spawn(command(site, &["run", "--exec", exec]));
    sandbox.send("hello");
    let seen = eventually("the agent", || site.read("seen")).await;
    (seen, bridge.until_logged("polling").await)
}

#[tokio::test]
async fn the_agent_gets_its_variables_but_none_that_is_the_bridges() {
    let (sandbox, mut site) = set_up().await;
    let lines = format!(
        "\u{feff}export ANTHROPIC_API_KEY=\"{KEY}\"\r\nMODEL = small # cheap\nPATH=/opt:$PATH\n\
         SPARROW_ACCESS_TIER=made-up\nCOPY=a{}\n",
        sandbox.secret()
    );
    configure(&site, "default.agent", &lines);
    site.set("MODEL", "the shell's");
    let (seen, log) = agents_environment(&sandbox, &site).await;
    for line in [
        &format!("ANTHROPIC_API_KEY={KEY}"),
        "MODEL=small",
        "SPARROW_ACCESS_TIER=owner",
    ] {
        assert!(seen.lines().any(|found| found == line), "{line} in {seen}");
    }
    assert!(!seen.contains(&sandbox.secret()) && !seen.contains("$PATH"));
    for name in ["PATH", "SPARROW_ACCESS_TIER", "COPY"] {
        assert!(log.contains(&format!("{name} is not given")), "{log}");
    }
    assert!(!log.contains(KEY));

    site.set("REMOTE_BRIDGE_EXEC", "cat");
    let doctor = ask(&site, &["doctor", "--only-settings"]).await;
    doctor.is(0, &["ANTHROPIC_API_KEY MODEL"]).lacks(KEY);
    ask(&site, &["status", "--all"])
        .await
        .lacks("default.agent");
    configure(
        &site,
        "default.agent",
        "A=1\nANTHROPIC_API_KEY: model-key\n",
    );
    let said = ask(&site, &["run"]).await;
    said.is(1, &["default.agent.env: line 2"])
        .lacks("model-key");
    fs::set_permissions(site.path(FILE), Permissions::from_mode(0o666)).unwrap();
    ask(&site, &["run"])
        .await
        .is(1, &["anyone can write", "default.agent.env"]);
}

#[tokio::test]
async fn a_variable_that_a_service_would_lose_is_named_until_it_is_kept() {
    let (sandbox, mut site) = set_up().await;
    site.set("ANTHROPIC_API_KEY", KEY)
        .set("GH_TOKEN", "made-up")
        .set("EDITOR", "ed");
    let print = ["service", "systemd", "--exec", "cat"];
    let said = ask(&site, &print).await;
    said.is(
        0,
        &[
            "will not get this shell's ANTHROPIC_API_KEY, GH_TOKEN.",
            FILE,
        ],
    )
    .lacks("model-key");
    ask(&site, &print[..2]).await.lacks("ANTHROPIC");

    site.set("COPY", sandbox.secret());
    for (name, cause) in [
        ("UNSET", "not set"),
        ("COPY", "token"),
        ("A=secret", "only letters"),
    ] {
        let said = ask(&site, &["service", "install", "--keep", name]).await;
        said.is(1, &[cause]).lacks("secret");
        assert_eq!(site.read(FILE), None);
    }
    // A program in a cache is not installed, so this goes no further than the file.
    site.set(
        "UV_CACHE_DIR",
        fs::canonicalize(crate::BRIDGE).unwrap().parent().unwrap(),
    );
    ask(
        &site,
        &["service", "install", "--keep", "ANTHROPIC_API_KEY"],
    )
    .await;
    assert_eq!(site.path(FILE).metadata().unwrap().mode() & 0o777, 0o600);
    let said = ask(&site, &print).await;
    said.is(0, &["this shell's GH_TOKEN."]).lacks("model-key");

    site.env.remove("ANTHROPIC_API_KEY");
    let (seen, _) = agents_environment(&sandbox, &site).await;
    assert!(
        seen.contains(&format!("ANTHROPIC_API_KEY={KEY}\n")),
        "{seen}"
    );
}
