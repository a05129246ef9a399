//! A poll's reply, taken apart as it comes, so that its size decides neither the memory used nor any task's fate.
//!
//! `serde_json` passes over each value without keeping it, while a `Tape` notes the bytes that it asks for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::{fmt, io};

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::failure::Failure;
use super::reply::Batch;
use super::served::{ADDRESS, Served, Unusable};

/// The largest task, in bytes of JSON.
pub const TASK_LIMIT: usize = 32 << 20;
/// How many bytes a reply may go on for without another entry or a value of one. It also bounds what `serde_json` holds.
pub const FRAME_LIMIT: u64 = 32 << 20;
/// About how many bytes of entries make a part.
const PART: usize = 2 << 20;
/// What an entry costs in memory besides its text.
const ENTRY_COST: usize = 256;
/// The longest value that is kept of a task that is too large. An id of 256 escaped characters fits.
const SHORT_VALUE: usize = 4096;

/// Reads a reply from its blocks. Each full part goes to `take`, which may wait, and gives false to end the reading.
///
/// Gives the entries that are left, and whether the whole was a poll's reply.
pub fn read(
    blocks: &mut dyn Iterator<Item = Vec<u8>>,
    take: &mut dyn FnMut(Batch) -> bool,
) -> (Batch, Result<(), Failure>) {
    let tape = RefCell::new(Tape {
        blocks,
        block: Vec::new(),
        at: 0,
        last: 0,
        frame: 0,
        place: Place::Outside,
        entry: Vec::new(),
    });
    let mut reading = Reading {
        tape: &tape,
        take,
        part: Batch::default(),
        size: 0,
    };
    let mut json = serde_json::Deserializer::from_reader(Head(&tape));
    let outcome = match json
        .deserialize_map(Envelope(&mut reading))
        .and_then(|()| json.end())
    {
        Ok(()) => Ok(()),
        Err(_) if tape.borrow().frame > FRAME_LIMIT => Err(Failure::TooLarge(FRAME_LIMIT)),
        Err(_) => Err(Failure::BadReply),
    };
    (reading.part, outcome)
}

/// Reads a reply that is in memory.
pub fn read_whole(body: Vec<u8>) -> Result<Batch, Failure> {
    let mut whole = Batch::default();
    let mut add = |part: Batch| {
        whole.tasks.extend(part.tasks);
        whole.unusable.extend(part.unusable);
        whole.skipped += part.skipped;
        true
    };
    let (rest, outcome) = read(&mut std::iter::once(body), &mut add);
    add(rest);
    outcome.map(|()| whole)
}

struct Tape<'a> {
    blocks: &'a mut dyn Iterator<Item = Vec<u8>>,
    block: Vec<u8>,
    at: usize,
    last: u8,
    /// The bytes that count against [`FRAME_LIMIT`].
    frame: u64,
    place: Place,
    /// The entry that is being read, as far as there is room for it.
    entry: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Place {
    Outside,
    Entry,
    Value,
}

/// What `serde_json` reads the tape through. It asks for one byte at a time, and looks at most one ahead.
struct Head<'a, 'b>(&'a RefCell<Tape<'b>>);

impl io::Read for Head<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        const MARK: &[u8] = "\u{feff}".as_bytes();
        let tape = &mut *self.0.borrow_mut();
        while tape.at == tape.block.len() {
            let Some(block) = tape.blocks.next() else {
                return Ok(0);
            };
            let has_mark = tape.last == 0 && block.starts_with(MARK);
            (tape.at, tape.block) = (if has_mark { MARK.len() } else { 0 }, block);
        }
        let byte = tape.block[tape.at];
        (into[0], tape.last, tape.at) = (byte, byte, tape.at + 1);
        // Of a value that it passes over, the parser holds only the brackets that are open.
        if !matches!(tape.place, Place::Value) || matches!(byte, b'[' | b'{') {
            tape.frame += 1;
        }
        if tape.frame > FRAME_LIMIT {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if !matches!(tape.place, Place::Outside) && tape.entry.len() <= TASK_LIMIT + SHORT_VALUE {
            if tape.entry.len() == TASK_LIMIT {
                // Growing by itself, it would double.
                tape.entry.reserve_exact(SHORT_VALUE + 1);
            }
            tape.entry.push(byte);
        }
        Ok(1)
    }
}

struct Reading<'a, 'b> {
    tape: &'a RefCell<Tape<'b>>,
    take: &'a mut dyn FnMut(Batch) -> bool,
    part: Batch,
    size: usize,
}

impl Reading<'_, '_> {
    /// A full part waits for the next entry, so that the end of a reply with entries has one.
    fn add<E: de::Error>(&mut self, entry: Result<Served, Unusable>) -> Result<(), E> {
        if self.size >= PART && !matches!(entry, Err(Unusable::Skip)) {
            let part = Batch {
                tasks: std::mem::take(&mut self.part.tasks),
                unusable: std::mem::take(&mut self.part.unusable),
                skipped: 0,
            };
            self.size = 0;
            if !(self.take)(part) {
                return Err(E::custom("no longer wanted"));
            }
        }
        match entry {
            Ok(task) => {
                self.size += task.raw().len() + ENTRY_COST;
                self.part.tasks.push(task);
            }
            Err(Unusable::Reject(id)) => {
                self.size += id.len() + ENTRY_COST;
                self.part.unusable.push(id);
            }
            Err(Unusable::Skip) => self.part.skipped += 1,
        }
        Ok(())
    }
}

/// The object that has `tasks`.
struct Envelope<'r, 'a, 'b>(&'r mut Reading<'a, 'b>);

impl<'de> Visitor<'de> for Envelope<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut list = Some(List(self.0));
        while let Some(key) = members.next_key_seed(Key(&["tasks"]))? {
            match key.map(|_| list.take()) {
                Some(Some(list)) => members.next_value_seed(list)?,
                Some(None) => return Err(de::Error::duplicate_field("tasks")),
                None => _ = members.next_value::<IgnoredAny>()?,
            }
        }
        list.map_or(Ok(()), |_| Err(de::Error::missing_field("tasks")))
    }
}

struct List<'r, 'a, 'b>(&'r mut Reading<'a, 'b>);

impl<'de> DeserializeSeed<'de> for List<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for List<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(entry) = entries.next_element_seed(Entry(self.0.tape))? {
            self.0.add(entry)?;
        }
        Ok(())
    }
}

/// Each entry is judged alone, so that a bad one costs no other.
struct Entry<'a, 'b>(&'a RefCell<Tape<'b>>);

impl<'de> DeserializeSeed<'de> for Entry<'_, '_> {
    type Value = Result<Served, Unusable>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        let mut tape = self.0.borrow_mut();
        tape.frame = 0;
        // The parser has looked at the first byte, to see that the list goes on.
        if tape.last != b'{' {
            drop(tape);
            json.deserialize_ignored_any(IgnoredAny)?;
            return Ok(Err(Unusable::Skip));
        }
        (tape.place, tape.entry) = (Place::Entry, vec![b'{']);
        drop(tape);
        json.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Entry<'_, '_> {
    type Value = Result<Served, Unusable>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        // The address may come after the text, so it is picked up all the way.
        let (mut address, mut is_too_large) = (BTreeMap::new(), false);
        while let Some(key) = members.next_key_seed(Key(&ADDRESS))? {
            let start = {
                let mut tape = self.0.borrow_mut();
                if tape.entry.len() > TASK_LIMIT {
                    is_too_large = true;
                    tape.entry.clear();
                }
                tape.place = Place::Value;
                tape.entry.len()
            };
            members.next_value::<IgnoredAny>()?;
            let mut tape = self.0.borrow_mut();
            tape.place = Place::Entry;
            if let Some(key) = key {
                let value = &tape.entry[start..];
                address.insert(key, (value.len() <= SHORT_VALUE).then(|| value.to_vec()));
            }
        }
        let mut tape = self.0.borrow_mut();
        tape.place = Place::Outside;
        let entry = std::mem::take(&mut tape.entry);
        Ok(if is_too_large || entry.len() > TASK_LIMIT {
            Served::too_large(&object_of(address))
        } else {
            Served::parse(&String::from_utf8_lossy(&entry))
        })
    }
}

/// A JSON object of these members. Each value is as the tape has it: after a colon, and perhaps with one byte more.
fn object_of(members: BTreeMap<&str, Option<Vec<u8>>>) -> String {
    let members = members.into_iter().filter_map(|(key, noted)| {
        let noted = String::from_utf8_lossy(&noted?).into_owned();
        let mut values = serde_json::Deserializer::from_str(noted.split_once(':')?.1).into_iter();
        let value: &RawValue = values.next()?.ok()?;
        Some(format!("\"{key}\":{value}"))
    });
    format!("{{{}}}", Vec::from_iter(members).join(","))
}

/// A key, if it is one of these. It is read as bytes, since one that is not valid text must not end the reading.
struct Key(&'static [&'static str]);

impl<'de> DeserializeSeed<'de> for Key {
    type Value = Option<&'static str>;

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_bytes(self)
    }
}

impl Visitor<'_> for Key {
    type Value = Option<&'static str>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_bytes<E>(self, key: &[u8]) -> Result<Self::Value, E> {
        Ok(self.0.iter().copied().find(|it| it.as_bytes() == key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(entries: &str) -> Batch {
        read_whole(format!(r#"{{"tasks": [{entries}], "more": [1]}}"#).into()).unwrap()
    }

    #[test]
    fn a_reply_needs_its_list_and_a_bad_entry_costs_no_other() {
        for body in [
            "",
            "{}",
            "[[]]",
            "<html>",
            r#"{"tasks": null}"#,
            r#"{"tasks": [{"id": "a"}"#,
            r#"{"tasks": []} x"#,
        ] {
            assert_eq!(
                read_whole(body.into()).unwrap_err(),
                Failure::BadReply,
                "{body}"
            );
        }
        let batch =
            listing(r#"7, "{", {"id": "../x"}, {"id": "a", "\udc00": 1, "task": "\ud83d"}"#);
        assert_eq!(
            (batch.tasks.len(), batch.unusable, batch.skipped),
            (1, vec!["../x".to_owned()], 2)
        );
    }

    #[test]
    fn an_entry_is_kept_as_served_however_the_blocks_fall() {
        let entries = [
            r#"{ "id" : 1 , "task": "é}\"", "attempt":2}"#,
            r#"{"id":"b"}"#,
        ];
        let body = format!("{{\"tasks\":[ {}\n]}}", entries.join(" ,\n"));
        let mut blocks = body.bytes().map(|byte| vec![byte]);
        let (batch, outcome) = read(&mut blocks, &mut |_| unreachable!());
        assert_eq!(outcome, Ok(()));
        assert_eq!(Vec::from_iter(batch.tasks.iter().map(Served::raw)), entries);
    }

    #[test]
    fn a_byte_order_mark_and_bytes_that_are_not_text_lose_no_task() {
        let body = b"\xef\xbb\xbf{\"tasks\": [{\"\xff\": 0, \"id\": \"a\", \"task\": \"x\xff\"}]}";
        assert_eq!(
            read_whole(body.into()).unwrap().tasks[0].text(),
            "x\u{fffd}"
        );
    }

    #[test]
    fn one_byte_past_the_limit_leaves_only_the_address_wherever_it_is() {
        let entry = |size: usize| {
            let (start, end) = (r#"{"user_id": "@a:x", "task": ""#, r#"", "id": 17}"#);
            start.to_owned() + &"x".repeat(size - start.len() - end.len()) + end
        };
        let sizes = [TASK_LIMIT, TASK_LIMIT + 1, 100];
        let batch = listing(&sizes.map(entry).join(","));
        let seen = batch.tasks.iter().map(|task| {
            assert_eq!((task.id.as_str(), task.user_id()), ("17", Some("@a:x")));
            assert_eq!(task.text().is_empty(), task.is_too_large);
            task.is_too_large
        });
        assert_eq!(Vec::from_iter(seen), [false, true, false]);
    }
}
