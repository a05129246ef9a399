//! The marker by which a task's text names an attached file.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use super::flatten::flatten;
use crate::wire::json;

/// The hosted gateway sends this tag, whatever is configured here.
const HOSTED_TAG: &str = "ag2space-media";
/// The most markers of one task that are fetched. Any sender can type them, and each may take a file's worth of disk.
pub(crate) const MOST_ATTACHMENTS: usize = 50;
const LONGEST_STEM: usize = 80;
const LONGEST_EXTENSION: usize = 16;

/// `[<tag>: <url> mime=<type> name=<file> kind=<message type>]`. Any sender can type one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MediaMarker {
    /// Where the marker says that the file is. It has not been checked.
    pub url: String,
    mime: Option<String>,
    name: Option<String>,
    is_photo: bool,
    has_caption: bool,
    span: Range<usize>,
}

/// A marker's file, once it is on disk.
#[derive(Clone, Debug)]
pub struct Download {
    /// The marker, as found in the task's text.
    pub marker: MediaMarker,
    /// Where the file is.
    pub path: PathBuf,
    /// Its length in bytes.
    pub size: u64,
}

/// What became of a task's markers, each list in the order of the text.
#[derive(Debug, Default)]
pub struct Attached {
    /// The files that were fetched.
    pub saved: Vec<Download>,
    /// Which marker, counted from 1, and why.
    pub lost: Vec<(usize, String)>,
    /// How many came after the limit.
    pub past_limit: usize,
}

impl MediaMarker {
    /// The first marker with the configured tag or the hosted gateway's.
    pub fn find(text: &str, configured_tag: &str) -> Option<Self> {
        Self::all(text, configured_tag).next()
    }

    /// Every such marker, in order.
    pub(crate) fn all(text: &str, configured_tag: &str) -> impl Iterator<Item = Self> {
        let has_caption = has_caption(text, configured_tag);
        std::iter::successors(next_marker(text, 0, configured_tag), move |(span, _)| {
            next_marker(text, span.end, configured_tag)
        })
        .filter_map(move |(span, inside)| Self::parse(span, inside, has_caption))
    }

    fn parse(span: Range<usize>, inside: &str, has_caption: bool) -> Option<Self> {
        let mut words = inside.split_whitespace();
        let url = words.next()?.to_owned();
        let value = |key| {
            words
                .clone()
                .find_map(|word| word.strip_prefix(key))
                .filter(|value| !value.is_empty())
        };
        Some(Self {
            url,
            mime: value("mime=").map(str::to_owned),
            name: value("name=").map(str::to_owned),
            is_photo: value("kind=") == Some("m.image"),
            has_caption,
            span,
        })
    }

    /// A stem and an extension that are safe in a file name. The extension has its dot, or is empty.
    pub fn file_name_parts(&self) -> (String, String) {
        let is_safe = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        let name = self
            .name
            .as_deref()
            .unwrap_or_default()
            .trim_start_matches('.')
            .replace(|c| !is_safe(c), "_");
        let dot = name
            .rfind('.')
            .filter(|dot| (2..=LONGEST_EXTENSION).contains(&(name.len() - dot)));
        let (stem, extension) = name.split_at(dot.unwrap_or(name.len()));
        let stem = if stem.is_empty() {
            "attachment"
        } else {
            &stem[..stem.len().min(LONGEST_STEM)]
        };
        let extension = match self.media_type().as_str() {
            "image/png" => ".png",
            "image/jpeg" | "image/jpg" => ".jpg",
            "image/gif" => ".gif",
            "image/webp" => ".webp",
            "image/svg+xml" => ".svg",
            "application/pdf" => ".pdf",
            _ => extension,
        };
        (stem.to_owned(), extension.to_owned())
    }

    pub(super) fn media_type(&self) -> String {
        self.mime
            .as_deref()
            .and_then(|mime| mime.split(';').next())
            .unwrap_or_default()
            .to_ascii_lowercase()
    }
}

impl Attached {
    /// The text in which the markers were found, with each saved file's path in its marker's place.
    pub(super) fn substitute<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for Download { marker, path, .. } in self.saved.iter().rev() {
            if text.get(marker.span.clone()).is_some() {
                let noun = if marker.is_photo { "Photo" } else { "File" };
                let words = format!("[{noun} attached: {}]", path.display());
                text.to_mut().replace_range(marker.span.clone(), &words);
            }
        }
        text
    }

    /// The value of the `content_modalities` header.
    pub(super) fn modalities(&self) -> String {
        let mut modalities = BTreeSet::new();
        for Download { marker, .. } in &self.saved {
            let media_type = marker.media_type();
            let family = ["image", "audio", "video"]
                .into_iter()
                .find(|family| media_type.split('/').next() == Some(family));
            modalities.insert(family.unwrap_or("file"));
            modalities.extend(marker.has_caption.then_some("text"));
        }
        Vec::from_iter(modalities).join(",")
    }

    /// The value of the `attachments` header.
    pub(super) fn listing(&self) -> String {
        let entries: Vec<_> = self.saved.iter().map(Download::entry).collect();
        format!("[{}]", entries.join(","))
    }

    /// A paragraph on the files that the agent does not get. It holds nothing that the sender wrote.
    pub(super) fn remark(&self) -> Option<String> {
        let mut lines = String::new();
        for (number, why) in &self.lost {
            lines += &format!(
                "Attachment {number} of this message could not be fetched ({}).\n",
                flatten(why)
            );
        }
        if self.past_limit > 0 {
            lines += &format!(
                "Only the first {MOST_ATTACHMENTS} attachments are fetched, and this message has {} more.\n",
                self.past_limit
            );
        }
        (!lines.is_empty()).then(|| format!("\n{lines}If you answer, tell the sender what did not reach you, and do not guess at what it held.\n"))
    }
}

impl Download {
    fn entry(&self) -> String {
        let locator = json::quote(&self.path.to_string_lossy());
        let mime = self
            .marker
            .mime
            .as_deref()
            .map(|mime| format!(r#""mime":{},"#, json::quote(mime)));
        let saved_as = self.path.file_name().unwrap_or_default().to_string_lossy();
        let name = json::quote(self.marker.name.as_deref().unwrap_or(&saved_as));
        format!(
            r#"{{"locator":{locator},{}"filename":{name},"size":{}}}"#,
            mime.unwrap_or_default(),
            self.size
        )
    }
}

/// The span of the next marker, and what follows its tag.
fn next_marker<'a>(
    text: &'a str,
    from: usize,
    configured_tag: &str,
) -> Option<(Range<usize>, &'a str)> {
    let (start, rest) = text[from..].match_indices('[').find_map(|(offset, _)| {
        let after_tag = |tag| {
            text[from + offset + 1..]
                .strip_prefix(tag)?
                .strip_prefix(':')
        };
        let rest = after_tag(configured_tag)
            .or_else(|| after_tag(HOSTED_TAG))?
            .trim_start();
        (!rest.starts_with(']')).then_some((from + offset, rest))
    })?;
    let (inside, after) = rest.split_once(']')?;
    Some((start..text.len() - after.len(), inside))
}

fn has_caption(text: &str, configured_tag: &str) -> bool {
    let mut from = 0;
    while let Some((span, _)) = next_marker(text, from, configured_tag) {
        if !text[from..span.start].trim().is_empty() {
            return true;
        }
        from = span.end;
    }
    !text[from..].trim().is_empty()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn file_name(attributes: &str) -> String {
        let (stem, extension) = MediaMarker::find(&format!("[m: u {attributes}]"), "m")
            .unwrap()
            .file_name_parts();
        format!("{stem}|{extension}")
    }

    #[test]
    fn the_extension_comes_from_the_type_and_then_from_the_name() {
        assert_eq!(file_name("name=shot.jpeg mime=Image/PNG"), "shot|.png");
        assert_eq!(file_name("name=../a/b.tar.gz"), "_a_b.tar|.gz");
        assert_eq!(file_name("name=.profile"), "profile|");
        assert_eq!(file_name(""), "attachment|");
    }

    #[test]
    fn the_first_whole_marker_with_either_tag_counts() {
        let url = |text| MediaMarker::find(text, "mine").map(|marker| marker.url);
        assert_eq!(
            url("[other: a] [mine: ] [ag2space-media: b] [mine: c]").as_deref(),
            Some("b")
        );
        assert_eq!(url("[mine: a"), None);
    }

    #[test]
    fn modalities_are_sorted_and_another_marker_is_no_caption() {
        let modalities = |text| {
            let saved = |marker| Download {
                marker,
                path: PathBuf::new(),
                size: 0,
            };
            Attached {
                saved: MediaMarker::all(text, "m").map(saved).collect(),
                ..Attached::default()
            }
            .modalities()
        };
        assert_eq!(modalities("[m: u mime=video/mp4] look"), "text,video");
        assert_eq!(modalities("[m: u] [m: v]"), "file");
        assert_eq!(modalities("[m: u mime=image/png] [m: v]"), "file,image");
    }

    #[test]
    fn each_known_type_overrides_the_extension_in_the_name() {
        for (mime, name) in [
            ("image/jpeg", "a|.jpg"),
            ("image/jpg", "a|.jpg"),
            ("image/gif", "a|.gif"),
            ("image/webp", "a|.webp"),
            ("image/svg+xml", "a|.svg"),
            ("application/pdf", "a|.pdf"),
            ("application/zip", "a|.bin"),
        ] {
            assert_eq!(file_name(&format!("name=a.bin mime={mime}")), name);
        }
    }

    #[test]
    fn the_agent_hears_of_the_limit_only_if_an_attachment_is_past_it() {
        let notice = |past_limit| {
            Attached {
                past_limit,
                ..Attached::default()
            }
            .remark()
        };
        assert_eq!(notice(0), None);
        assert!(
            notice(1)
                .unwrap()
                .contains("first 50 attachments are fetched, and this message has 1 more")
        );
    }

    proptest! {
        #[test]
        fn any_name_gives_a_short_visible_file_name(name in "[./\\\\a\0é$ ]{0,12}|[^\\]]{0,300}") {
            let (stem, extension) = MediaMarker::find(&format!("[m: u name={name}]"), "m").unwrap().file_name_parts();
            prop_assert!(!stem.is_empty() && !stem.starts_with('.'));
            let whole = stem + &extension;
            prop_assert!(whole.len() < 100 && whole.bytes().all(|b| b.is_ascii_alphanumeric() || b"._-".contains(&b)));
        }
    }
}
