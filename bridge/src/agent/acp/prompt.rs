//! A job as the blocks of a prompt.

use agent_client_protocol_schema::v1::{
    BlobResourceContents, ContentBlock, EmbeddedResource, EmbeddedResourceResource, ImageContent,
    PromptCapabilities, ResourceLink, TextResourceContents,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use gateway_bridge_core::turns::driver::{Enclosure, Job};
use url::Url;

use super::session::Session;
use crate::agent::turn::{TEXT_FOLLOWS, Turn, below_preface};
use crate::os::files;

/// Anthropic's API refuses a picture of over 5 MiB in base64. A larger file is linked, and the agent opens it itself.
const LARGEST_FILE: u64 = (5 << 20) / 4 * 3;
const LARGEST_TEXT: usize = 64 << 10;
const ALL_FILES: u64 = 12 << 20;
/// Claude obeys a slash command in the last block, and reads each `@path` there into the prompt without asking.
const LAST_FOR_CLAUDE: &str = "(End of the sender's message.)";

pub async fn blocks(session: &mut Session, turn: &Turn) -> Vec<ContentBlock> {
    let job = &turn.job;
    // One agent looks for a command in the first block and another in the last, and more text would be its arguments.
    if job.is_owners && job.files.is_empty() && is_command(&job.text, session.commands.as_deref()) {
        return vec![job.text.trim().into()];
    }
    let (can, is_claude) = (session.can.prompt_capabilities.clone(), session.is_claude());
    let mut blocks = Vec::new();
    if !job.files.is_empty() {
        blocks = turn
            .on_disk(move |_, job| enclose_all(&job.files, &can, is_claude))
            .await;
    }
    let is_news = session.briefing != job.briefing;
    session.briefing.clone_from(&job.briefing);
    let text = text(job, if is_news { &job.briefing } else { "" });
    // A model refuses an empty block.
    if !text.trim().is_empty() {
        blocks.push(text.into());
    }
    if is_claude && !job.is_owners || blocks.is_empty() {
        blocks.push(LAST_FOR_CLAUDE.into());
    }
    blocks
}

fn is_command(text: &str, known: Option<&[String]>) -> bool {
    let first_word = text.split_whitespace().next().unwrap_or_default();
    first_word
        .strip_prefix('/')
        .is_some_and(|name| match known {
            Some(known) => known.iter().any(|command| command == name),
            None => !name.is_empty() && !name.contains('/'),
        })
}

/// It starts with the sender's own words only for the owner, so nobody else's can be a command.
fn text(job: &Job, briefing: &str) -> String {
    let lead = [briefing.trim(), job.preface.trim()]
        .into_iter()
        .filter(|part| !part.is_empty());
    let lead: String = lead.flat_map(|part| [part, "\n\n"]).collect();
    match lead.is_empty() && job.is_owners {
        true => job.text.clone(),
        false => format!("{lead}{TEXT_FOLLOWS}\n\n{}", below_preface(&job.text)),
    }
}

/// Blocks.
fn enclose_all(all: &[Enclosure], can: &PromptCapabilities, is_claude: bool) -> Vec<ContentBlock> {
    let mut bytes_left = ALL_FILES;
    let enclose = |file: &Enclosure| {
        let uri = Url::from_file_path(&file.path).ok()?.to_string();
        let opened = files::open_no_follow(&file.path);
        let bytes =
            opened.and_then(|opened| files::read_within(&opened, LARGEST_FILE.min(bytes_left)));
        if let Ok(bytes) = bytes
            && let Some(block) = embed(&bytes, &uri, can, is_claude)
        {
            bytes_left -= bytes.len() as u64;
            return Some(block);
        }
        let name = file.path.file_name()?.to_string_lossy();
        let media_type = Some(file.media_type.clone()).filter(|given| !given.is_empty());
        Some(ContentBlock::ResourceLink(
            ResourceLink::new(name, uri).mime_type(media_type),
        ))
    };
    all.iter().filter_map(enclose).collect()
}

/// A file is known by its content. A model refuses a picture of the wrong type, and then every later turn with it.
fn embed(
    bytes: &[u8],
    uri: &str,
    can: &PromptCapabilities,
    is_claude: bool,
) -> Option<ContentBlock> {
    let picture = match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("image/webp"),
        _ => None,
    };
    let encoded = || BASE64_STANDARD.encode(bytes);
    let resource = if let Some(media_type) = picture {
        return can
            .image
            .then(|| ContentBlock::Image(ImageContent::new(encoded(), media_type)));
    } else if !can.embedded_context {
        return None;
    } else if bytes.starts_with(b"%PDF-") {
        // Codex would paste it as base64.
        let blob = is_claude.then(|| BlobResourceContents::new(encoded(), uri))?;
        EmbeddedResourceResource::BlobResourceContents(blob.mime_type("application/pdf"))
    } else {
        // Claude puts embedded text last, where it would read each `@path` in it.
        let is_fit = |text: &&str| {
            text.len() <= LARGEST_TEXT && !text.contains('\0') && !(is_claude && text.contains('@'))
        };
        let text = str::from_utf8(bytes).ok().filter(is_fit)?;
        EmbeddedResourceResource::TextResourceContents(TextResourceContents::new(
            below_preface(text),
            uri,
        ))
    };
    Some(ContentBlock::Resource(EmbeddedResource::new(resource)))
}
