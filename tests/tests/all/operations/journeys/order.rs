//! Whose turn it is.

use super::{AGENT, Chat, OPS, SAM, guest, owner, owner_in};

#[tokio::test]
async fn four_conversations_run_side_by_side_and_each_keeps_its_order() {
    let chat = Chat::start().await;
    let room = |number| format!("!room{number}:sandbox.invalid");
    for number in 0..4 {
        let job = format!("{{{{wait go-{number}}}}}{{{{say done}}}}");
        chat.begin(owner_in(&room(number), &job)).await;
    }
    let next = chat.queue(owner_in(&room(0), "next")).await;
    let fifth = chat.queue(owner_in(&room(4), "fifth")).await;
    chat.until_agent_is("working", 4, 2).await;

    chat.site.write("project/go-1", "");
    assert_eq!(chat.answer(&fifth).await, "turn 1: fifth");
    chat.until_agent_is("working", 3, 1).await;
    chat.site.write("project/go-0", "");
    assert_eq!(chat.answer(&next).await, "turn 2: next");
}

#[tokio::test]
async fn the_owner_goes_before_a_teammate_who_wrote_first() {
    let chat = Chat::with(&["--acp", AGENT, "--exec-jobs", "1"]).await;
    chat.shell(&["allow", SAM]).await.is(0, &[]);
    chat.begin(owner("{{wait go}}{{say done}}")).await;
    let note = |name| format!("{{{{run echo {name} >> order}}}}{{{{say done}}}}");
    let sams = chat.queue(guest(SAM, &note("sam"))).await;
    chat.queue(owner_in(OPS, &note("owner"))).await;
    chat.site.write("project/go", "");
    chat.answer(&sams).await;
    assert_eq!(chat.site.read("project/order").unwrap(), "owner\nsam\n");
}

#[tokio::test]
async fn several_exec_jobs_keep_a_rooms_order() {
    let chat = Chat::with(&["--exec", "sh", "--exec-jobs", "4"]).await;
    let slow = "until [ -e go ]; do sleep 0.02; done; echo first >> order; echo done";
    let first = chat.send(owner(slow));
    chat.until_task_is(&first, "running").await;
    let second = chat.queue(owner("echo second >> order; cat order")).await;
    assert_eq!(chat.ask(owner_in(OPS, "echo beside")).await, "beside");
    chat.site.write("project/go", "");
    assert_eq!(chat.answer(&second).await, "first\nsecond");
}

#[tokio::test]
async fn of_a_message_that_is_edited_while_it_waits_only_the_new_text_runs() {
    let chat = Chat::start().await;
    chat.begin(owner("{{wait go}}{{say done}}")).await;
    let first = chat.queue(owner("at five")).await;
    let edit = chat.sandbox.edit(&first, "at six").unwrap();
    assert_eq!(chat.answer(&first).await, "[no-send]");
    chat.site.write("project/go", "");
    assert_eq!(chat.answer(&edit).await, "turn 2: at six");
}
