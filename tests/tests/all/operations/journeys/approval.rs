//! The agent asks, and the owner decides.

use bridge_tests::site::{eventually, until};
use remote_gateway_bridge::sandbox::{AGENT_ID, Message, OWNER_ID, OWNER_ROOM, RoomMessage};

use super::{AGENT, Chat, KIM, OPS, SAM, assert_has, guest, owner, owner_in};

impl Chat {
    /// Waits for the buttons that follow a request with this text. A client shows no body beside buttons.
    pub(super) async fn card(&self, text: &str) -> RoomMessage {
        let is_request = |one: &RoomMessage| one.buttons().is_empty() && one.body.contains(text);
        eventually(&format!("a card for {text:?}"), || {
            let shown = self.sandbox.messages().into_iter();
            let mut later = shown.skip_while(|message| !is_request(message));
            later.find(|message| !message.buttons().is_empty())
        })
        .await
    }

    pub(super) async fn press(&self, card: &RoomMessage, label: &str) -> String {
        let index = card.buttons().iter().position(|button| *button == label);
        let id = self.sandbox.press(card, index.expect(label)).unwrap();
        self.answer(&id).await
    }

    /// Waits until a card has lost its buttons, and gives its text.
    async fn closed(&self, card: &RoomMessage) -> String {
        eventually("the card to close", || {
            let mut shown = self.sandbox.messages().into_iter();
            let now = shown.find(|message| message.event_id == card.event_id)?;
            now.buttons().is_empty().then_some(now.body)
        })
        .await
    }
}

fn reply(card: &RoomMessage, text: &str) -> Message {
    let mut message = owner(text);
    message.reply_to = Some(card.clone());
    message
}

#[tokio::test]
async fn each_request_is_a_card_in_the_dm_that_a_button_or_a_reply_decides() {
    let chat = Chat::start().await;
    let script = "{{ask touch one}}{{ask touch two}}{{write notes.txt new words}}";
    let job = chat.send(owner_in(OPS, script));
    let card = chat.card("touch one").await;
    assert!(card.is_owner_dm);
    assert_eq!(card.buttons(), ["Allow", "Allow all for this job", "Deny"]);
    chat.until_agent_is("permission", 1, 0).await;
    assert!(!chat.has("one"));
    chat.press(&card, "Allow").await;
    assert_has(&chat.closed(&card).await, &["You allowed"]);

    let card = chat.card("touch two").await;
    chat.ask(reply(&card, "deny")).await;
    assert_has(&chat.closed(&card).await, &["You denied"]);

    let card = chat.card("notes.txt").await;
    assert_has(&card.body, &["the notes", "new words"]);
    let id = &card.body[card.body.find("ap_").unwrap()..];
    let id = id.split(|c: char| c != '_' && !c.is_alphanumeric()).next();
    chat.ask(owner(&format!("Allow {}", id.unwrap()))).await;
    assert_eq!(chat.answer(&job).await, "written");
    assert!(chat.has("one") && !chat.has("two"));
    assert!(!chat.shown_in(OPS).concat().contains("touch"));
}

#[tokio::test]
async fn allow_all_holds_for_that_job_alone() {
    let chat = Chat::start().await;
    let job = chat.send(owner("{{ask touch one}}{{ask touch two}}{{say done}}"));
    let card = chat.card("touch one").await;
    chat.press(&card, "Allow all for this job").await;
    assert_eq!(chat.answer(&job).await, "done");
    assert!(chat.has("two") && chat.posted("touch two").is_empty());

    let job = chat.send(owner("{{insist touch three}}"));
    chat.press(&chat.card("touch three").await, "Deny").await;
    chat.answer(&job).await;
    assert!(!chat.has("three"));
}

#[tokio::test]
async fn only_the_owner_in_person_decides() {
    let chat = Chat::start().await;
    chat.shell(&["allow", SAM]).await.is(0, &[]);
    let job = chat.send(guest(SAM, "{{ask touch one}}"));
    let card = chat.card("touch one").await;
    assert_has(&card.body, &[SAM]);
    let action = &card.extra_content["space.ag2.a2ui"]["options"][0]["action"];
    let allow = action.as_str().unwrap();

    // Kim has the owner's tier, and is not the owner.
    let mut trusted = owner_in(OPS, allow);
    trusted.sender = Some(KIM.to_owned());
    for other in [trusted, guest(SAM, allow), owner_in(OPS, allow)] {
        assert_has(&chat.ask(other).await, &["Only my owner"]);
    }
    assert!(!chat.has("one") && !chat.is_answered(&job));

    chat.press(&card, "Deny").await;
    assert_has(&chat.answer(&job).await, &["denied"]);
    assert!(!chat.has("one"));
}

#[tokio::test]
async fn with_no_private_dm_a_request_is_denied_and_the_room_hears_of_it() {
    let (sandbox, site) = super::sandbox().await;
    sandbox.set_members(OWNER_ROOM, &[AGENT_ID, OWNER_ID, SAM]);
    let chat = Chat::on(sandbox, site, &["--acp", AGENT]).await;
    let job = owner_in(OPS, "{{ask touch one}}");
    assert_eq!(chat.ask(job).await, "denied");
    assert_eq!(chat.until_posted("no private chat").await.room, OPS);
    assert!(!chat.has("one") && chat.posted("touch one").is_empty());
}

#[tokio::test]
async fn a_card_that_outlived_its_job_says_so() {
    let mut chat = Chat::start().await;
    let job = chat.send(owner("{{ask touch one}}"));
    let card = chat.card("touch one").await;
    chat.ask(owner("/stop")).await;
    chat.answer(&job).await;
    assert_has(&chat.closed(&card).await, &["ended"]);
    assert_has(&chat.press(&card, "Allow").await, &["ended"]);

    chat.send(owner("{{ask touch two}}"));
    let card = chat.card("touch two").await;
    // The card is recorded just after it is posted, and only a recorded one can be closed after a kill.
    chat.ask(owner("/status")).await;
    chat.ask(owner("/status")).await;
    chat.bridge.kill();
    chat.restart().await;
    assert_has(&chat.closed(&card).await, &["ended"]);
    let job = chat.send(owner("{{ask touch three}}"));
    let open = chat.card("touch three").await;
    assert_has(&chat.press(&card, "Allow").await, &["ended"]);
    chat.press(&open, "Deny").await;
    chat.answer(&job).await;
    assert!(!["one", "two", "three"].iter().any(|name| chat.has(name)));
}

#[tokio::test]
async fn a_resumed_agent_asks_even_if_it_does_not_list_its_modes_again() {
    let mut chat = Chat::with(&["--acp", &format!("{AGENT} --terse")]).await;
    chat.ask(owner("hello")).await;
    chat.restart().await;
    assert_eq!(chat.ask(owner("{{mode}}")).await, "default");
}

#[tokio::test]
async fn another_mode_asks_nothing() {
    let chat = Chat::with(&["--acp", AGENT, "--acp-mode", "auto"]).await;
    chat.send(owner("{{ask touch one}}{{say done}}"));
    until("it to run", || chat.has("one")).await;
    assert!(chat.sandbox.messages().is_empty());
}
