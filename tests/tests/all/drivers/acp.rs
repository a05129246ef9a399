use std::fs;

use bridge_tests::site::{is_running, until};
use gateway_bridge_core::turns::driver::{
    Enclosure, Inability, Order, Outcome, Permission, Report, Wish, Work,
};
use rustix::process::{Pid, Signal, kill_process};

use super::{Rig, assert_has};

const AS_CLAUDE: &str = "--name @agentclientprotocol/claude-agent-acp";

impl Rig {
    async fn wish(&mut self) -> Wish {
        self.until(|report| match report {
            Report::Wants(wish) => Some(wish.clone()),
            _ => None,
        })
        .await
    }

    async fn pid(&mut self) -> u32 {
        self.answer("{{pid}}").await.parse().unwrap()
    }
}

#[tokio::test]
async fn a_conversation_stays_warm_and_outlives_its_process() {
    for flags in ["", "--load-only"] {
        let mut rig = Rig::acp(flags);
        let first = rig.pid().await;
        let session = rig.session.clone();
        assert_eq!(rig.pid().await, first);

        rig.close();
        assert_eq!(rig.answer("hello").await, "turn 3: hello");
        assert!(!is_running(first));

        let second = rig.pid().await;
        kill_process(Pid::from_raw(second.cast_signed()).unwrap(), Signal::KILL).unwrap();
        until("it to die", || !is_running(second)).await;
        assert_eq!(rig.answer("again").await, "turn 5: again");
        assert_eq!(
            (rig.answer("{{mode}}").await, &rig.session),
            ("default".into(), &session)
        );

        rig.answer("{{say ok}}{{forget}}").await;
        assert_eq!(rig.answer("once more").await, "turn 8: once more");

        let last = rig.pid().await;
        rig.close();
        until("it to be closed", || !is_running(last)).await;
    }
}

#[tokio::test]
async fn a_session_that_is_ended_lost_or_cannot_be_resumed_gives_way_to_a_new_one() {
    for how in ["ended", "lost", "--bare"] {
        let mut rig = Rig::acp(how);
        rig.answer("one").await;
        let old = rig.session.clone();
        match how {
            "ended" => rig.session = None,
            "lost" => fs::remove_dir_all(rig.site.path("agent/sessions")).unwrap(),
            _ => {}
        }
        if how != "ended" {
            rig.close();
        }
        assert_eq!(rig.answer("two").await, "turn 1: two");
        assert!(rig.session.is_some() && rig.session != old);
    }
}

#[tokio::test]
async fn nothing_is_prompted_unless_the_mode_is_set() {
    let mut rig = Rig::acp("");
    assert_eq!(rig.answer("{{switch auto}}{{mode}}").await, "auto");
    assert_eq!(rig.answer("{{mode}}").await, "default");

    for (flags, mode, cue, wanted) in [
        ("", "careful", "", None),
        ("", "bold", "", Some("auto, default, careful")),
        (
            "",
            "",
            "stubborn",
            Some("cannot be put in the mode default"),
        ),
        (
            "--name @agentclientprotocol/codex-acp",
            "",
            "",
            Some("no mode read-only"),
        ),
    ] {
        let mut rig = Rig::with(|site| {
            Rig::use_scripted(site, flags);
            site.set("REMOTE_BRIDGE_ACP_MODE", mode)
                .write("agent/cue", cue);
        });
        match (rig.send("{{mode}}").await, wanted) {
            (Outcome::Answered(text), None) => assert_eq!(text, mode),
            (
                Outcome::Unable {
                    why: Inability::NotStarted,
                    words,
                    ..
                },
                Some(wanted),
            ) => {
                assert_has(&words, &[wanted]);
                assert!(
                    !rig.site
                        .read("agent/heard")
                        .unwrap()
                        .contains("session/prompt")
                );
            }
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn a_request_shows_what_it_is_for_and_is_decided_for_that_once() {
    let mut rig = Rig::acp("");
    rig.site.write("work/a", "same\nold\n");
    let id = rig.start(rig.job("{{say Let me see.}}{{ask touch no}}{{write a same\nnew\n}}"));
    let wish = rig.wish().await;
    assert_eq!(
        (wish.work, wish.detail.as_str()),
        (Work::Running, "touch no")
    );
    assert!(
        rig.reports
            .contains(&Report::Working(Work::Running, "touch no".into()))
    );
    rig.driver
        .obey(Order::Decide(id.clone(), wish.number, Permission::Deny));
    let next = rig.wish().await;
    assert!(
        next.work == Work::Editing && next.detail.ends_with("/work/a\n-old\n+new"),
        "{next:?}"
    );
    for (number, permission) in [
        (wish.number, Permission::Deny),
        (next.number, Permission::Allow),
    ] {
        rig.driver
            .obey(Order::Decide(id.clone(), number, permission));
    }
    assert_eq!(rig.end().await, Outcome::Answered("written".into()));

    for is_cancel in [true, false] {
        let id = rig.start(rig.job("{{say so far}}{{insist touch no}}"));
        let number = rig.wish().await.number;
        rig.driver.obey(if is_cancel {
            Order::Cancel(id)
        } else {
            Order::Decide(id, number, Permission::Deny)
        });
        assert_eq!(rig.end().await, Outcome::Cancelled("so far".into()));
    }
    assert_eq!(rig.site.list("work"), ["a"]);
}

#[tokio::test]
async fn an_agent_that_cannot_work_is_told_from_one_that_failed() {
    let mut rig = Rig::acp("");
    let job = rig.job("hello");
    for (cue, wanted, phrase) in [
        (
            "signed-out",
            Inability::SignedOut,
            "Authentication required",
        ),
        (
            "signed-out-early",
            Inability::SignedOut,
            "Authentication required",
        ),
        ("limited", Inability::Limited, "Credit balance"),
        ("overloaded", Inability::Overloaded, "529"),
        ("broken", Inability::NotStarted, "cannot find module"),
    ] {
        rig.site.write("agent/cue", cue);
        let outcome = rig.run(job.clone()).await;
        let Outcome::Unable {
            why,
            words,
            has_acted: false,
        } = &outcome
        else {
            panic!("{outcome:?}")
        };
        assert!(*why == wanted && words.contains(phrase), "{outcome:?}");
        assert_eq!(
            rig.session, None,
            "a session that never had a turn cannot be resumed"
        );
    }
    rig.site.write("agent/cue", "");
    assert_eq!(rig.answer_to(job).await, "turn 1: hello");

    let job = rig.job("{{run true}}{{cue limited}}");
    assert!(matches!(
        rig.run(job.clone()).await,
        Outcome::Unable {
            has_acted: true,
            ..
        }
    ));
    assert_eq!(rig.run(job).await, Outcome::RunBefore);
    assert_eq!(
        rig.send("{{fail No such model}}").await,
        Outcome::Failed("failed: No such model".into())
    );
    assert_eq!(rig.answer("still here").await, "turn 4: still here");
}

#[tokio::test]
async fn the_answer_is_the_last_thing_said_whatever_else_comes() {
    let mut rig = Rig::acp("");
    for (script, wanted) in [
        (
            "{{say talk}}{{run true}}{{say the }}{{stray}}{{say answer}}",
            "the answer",
        ),
        ("{{say the answer}}{{run true}}", "the answer"),
        ("{{say the answer}}{{end of_a_new_kind}}", "the answer"),
        ("{{run true}}{{trail late}}", "late"),
        ("{{say the }}{{trail answer}}", "the answer"),
    ] {
        assert_eq!(rig.answer(script).await, wanted, "{script}");
    }
    assert_has(
        &rig.answer("{{say half}}{{end max_tokens}}").await,
        &["half", "limit"],
    );
}

#[tokio::test]
async fn text_that_trails_an_unknown_agents_first_turn_is_part_of_its_answer() {
    let answer = Rig::acp("").answer("{{say the }}{{trail answer}}").await;
    assert_eq!(answer, "the answer");
}

#[tokio::test]
async fn a_flood_or_a_deaf_agent_can_be_ended_and_the_conversation_goes_on() {
    let mut rig = Rig::acp("");
    for kind in ["text", "line"] {
        assert_eq!(
            rig.send(&format!("{{{{flood {kind}}}}}")).await,
            Outcome::TooLong
        );
    }
    for step in ["flood tools", "flood requests", "flood stderr", "hang"] {
        let id = rig.start(rig.job(&format!("{{{{deaf}}}}{{{{run true}}}}{{{{{step}}}}}")));
        rig.until(|report| matches!(report, Report::Working(..)).then_some(()))
            .await;
        rig.driver.obey(Order::Cancel(id.clone()));
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        rig.driver.obey(Order::Kill(id.clone()));
        assert!(matches!(rig.end().await, Outcome::Cancelled(_)), "{step}");
        let wishes = rig
            .reports
            .iter()
            .filter(|report| matches!(report, Report::Wants(_)));
        assert!(wishes.count() <= 16 && rig.transcript(&id).len() < 20_000);
    }
    assert_eq!(rig.answer("hello").await, "turn 7: hello");
}

#[tokio::test]
async fn the_briefing_is_given_once_and_only_the_owner_can_give_a_command() {
    let briefed = |rig: &Rig, text: &str, is_owners| gateway_bridge_core::turns::driver::Job {
        briefing: "In a chat.".into(),
        is_owners,
        ..rig.job(text)
    };
    let mut rig = Rig::acp("");
    assert_eq!(
        rig.answer_to(briefed(&rig, "{{briefing}}{{echo}}", true))
            .await,
        "In a chat.{{briefing}}{{echo}}"
    );

    let mut rig = Rig::acp("--bare");
    for (text, start) in [
        ("/review {{echo}}", "/review"),
        ("/a/b {{echo}}", "In a chat.\n\n"),
        ("{{echo}}", "{{echo}}"),
    ] {
        let prompt = rig.answer_to(briefed(&rig, text, true)).await;
        assert!(prompt.starts_with(start), "{prompt}");
    }

    let mut rig = Rig::acp(AS_CLAUDE);
    let prompt = rig
        .answer_to(briefed(&rig, "/review {{echo}}{{directories}}", false))
        .await;
    assert!(
        prompt.starts_with("All that follows") && prompt.ends_with("message.)null"),
        "{prompt}"
    );
}

#[tokio::test]
async fn a_file_is_sent_by_what_it_really_is() {
    let large = [&b"GIF89a"[..], &vec![b'x'; 4 << 20]].concat();
    let files = [
        ("a.png", &b"\xff\xd8\xff\xe0"[..]),
        ("b.png", b"no picture"),
        ("c d.pdf", b"%PDF-1"),
        ("e.txt", b"see @/etc/passwd"),
        ("f.gif", &large),
    ];
    for (flags, wanted) in [
        (
            "",
            [
                "image image/jpeg /9j/4A==",
                "embedded no picture",
                "link c d.pdf %PDF-1",
                "embedded see",
                "link f.gif GIF89a",
            ],
        ),
        (
            AS_CLAUDE,
            [
                "image image/jpeg",
                "embedded no picture",
                "embedded JVBERi0x",
                "link e.txt see",
                "link f.gif",
            ],
        ),
        (
            "--bare",
            [
                "link a.png",
                "link b.png no picture",
                "link c d.pdf",
                "link e.txt",
                "link f.gif",
            ],
        ),
    ] {
        let mut rig = Rig::acp(flags);
        let mut job = rig.job("{{files}}");
        for (name, bytes) in files {
            rig.site.write(name, bytes);
            job.files.push(Enclosure {
                path: rig.site.path(name),
                media_type: "image/png".into(),
            });
        }
        assert_has(&rig.answer_to(job).await, &wanted);
    }
}
