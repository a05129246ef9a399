//! Reads rows straight from the ledger's pages, by SQLite's published file format. SQL cannot reach a sound page once
//! one that leads to it is damaged.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rusqlite::types::Value;

use super::side_files::{LOG, with_ending};
use crate::os::files;
use crate::os::threads::Shared;

const MAGIC: &[u8] = b"SQLite format 3\0";
const FILE_HEADER: usize = 100;
const LOG_HEADER: usize = 32;
const FRAME_HEADER: usize = 24;
/// SQLite's default, which stands in if the file's header is lost.
const USUAL_PAGE: usize = 4096;

const INDEX_INTERIOR: u8 = 2;
const TABLE_INTERIOR: u8 = 5;
const INDEX_LEAF: u8 = 10;
const TABLE_LEAF: u8 = 13;

/// The ledger's file, which stays open until another takes its path. Closing any descriptor of a file drops every lock
/// that the process has on it, SQLite's included.
fn file(path: &Path) -> io::Result<Arc<File>> {
    static OPEN: LazyLock<Shared<BTreeMap<PathBuf, Arc<File>>>> = LazyLock::new(Shared::default);
    let mut open = OPEN.lock();
    if let Some(file) = open.get(path)
        && file.metadata().ok().map(|found| found.ino()) == Some(path.metadata()?.ino())
    {
        return Ok(file.clone());
    }
    let file = Arc::new(File::open(path)?);
    open.insert(path.to_owned(), file.clone());
    Ok(file)
}

/// Whether the file says that it has no write-ahead log, as a copy made by `VACUUM INTO` does.
pub fn has_rollback_journal(path: &Path) -> io::Result<bool> {
    Ok(header(&*file(path)?).is_some_and(|header| header[18] == 1))
}

fn header(file: &File) -> Option<[u8; FILE_HEADER]> {
    let mut header = [0; FILE_HEADER];
    file.read_exact_at(&mut header, 0).ok()?;
    header.starts_with(MAGIC).then_some(header)
}

/// The pages of one file. They are numbered from 1.
pub struct Pages {
    file: Arc<File>,
    pub count: u32,
    size: usize,
    /// A page's size, less what is reserved at its end.
    usable: usize,
    /// The log, and where it has the latest copy of each page that it has.
    log: Option<(File, HashMap<u32, u64>)>,
}

/// A row of a table, or an entry of an index. A table without rowids is stored as an index.
pub struct Cell {
    pub rowid: Option<i64>,
    /// Its columns, up to the first that is lost.
    pub values: Vec<Value>,
}

/// What the start of a page of a table or an index says.
struct Layout {
    kind: u8,
    cells: Vec<usize>,
}

impl Pages {
    /// As the file alone has them.
    fn of(path: &Path) -> io::Result<Self> {
        let file = file(path)?;
        let stated = header(&file).map(|header| match number(&header[16..18]) {
            1 => (1 << 16, usize::from(header[20])),
            size => (size as usize, usize::from(header[20])),
        });
        let (size, reserved) = stated
            .filter(|(size, _)| size.is_power_of_two() && *size >= 512)
            .unwrap_or((USUAL_PAGE, 0));
        Ok(Self {
            count: u32::try_from(file.metadata()?.len() / size as u64).unwrap_or(u32::MAX),
            usable: size - reserved,
            log: None,
            size,
            file,
        })
    }

    /// With each commit that the log has whole.
    pub fn with_log(path: &Path) -> io::Result<Self> {
        let mut pages = Self::of(path)?;
        if let Some(log) = files::if_present(File::open(with_ending(path, LOG)))? {
            let mut places = HashMap::new();
            pages.follow_log(BufReader::new(&log), &mut places);
            pages.log = Some((log, places));
        }
        Ok(pages)
    }

    /// Stops at the first frame that cannot be read or fails its checksum, as SQLite does.
    fn follow_log(&mut self, mut log: impl Read, places: &mut HashMap<u32, u64>) -> Option<()> {
        let (mut header, mut frame) = ([0; LOG_HEADER], vec![0; FRAME_HEADER + self.size]);
        log.read_exact(&mut header).ok()?;
        let word = match header[3] & 1 {
            1 => u32::from_be_bytes,
            _ => u32::from_le_bytes,
        };
        let add = |[mut a, mut b]: [u32; 2], bytes: &[u8]| {
            for [first, second] in bytes.as_chunks().0.as_chunks::<2>().0 {
                a = a.wrapping_add(word(*first)).wrapping_add(b);
                b = b.wrapping_add(word(*second)).wrapping_add(a);
            }
            [a, b]
        };
        let (mut sum, mut uncommitted) = (add([0, 0], &header[..24]), Vec::new());
        for at in (LOG_HEADER as u64..).step_by(frame.len()) {
            log.read_exact(&mut frame).ok()?;
            sum = add(add(sum, &frame[..8]), &frame[FRAME_HEADER..]);
            let field = |at: usize| number(&frame[at..at + 4]) as u32;
            if frame[8..16] != header[16..24] || sum != [field(16), field(20)] {
                break;
            }
            uncommitted.push((field(0), at + FRAME_HEADER as u64));
            if field(4) > 0 {
                places.extend(uncommitted.drain(..));
                self.count = field(4);
            }
        }
        None
    }

    fn read(&self, page: u32) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.usable];
        match (self.log.as_ref()).and_then(|(log, places)| Some((log, *places.get(&page)?))) {
            Some((log, at)) => log.read_exact_at(&mut bytes, at)?,
            None => {
                let at = u64::from(page - 1) * self.size as u64;
                self.file.read_exact_at(&mut bytes, at)?
            }
        }
        Ok(bytes)
    }

    /// The cells that can be read on a page, whether or not anything still leads to it.
    pub fn cells(&self, page: u32) -> Vec<Cell> {
        let bytes = self.read(page).unwrap_or_default();
        let Some(Layout { kind, cells }) = Layout::of(page, &bytes) else {
            return Vec::new();
        };
        let cell = |at: usize| self.cell(kind, bytes.get(at..)?);
        cells.into_iter().filter_map(cell).collect()
    }

    fn cell(&self, kind: u8, mut bytes: &[u8]) -> Option<Cell> {
        match kind {
            TABLE_INTERIOR => return None,
            INDEX_INTERIOR => bytes = bytes.get(4..)?,
            _ => {}
        }
        let length = usize::try_from(varint(&mut bytes)?).ok()?;
        let (rowid, most) = match kind {
            TABLE_LEAF => (Some(varint(&mut bytes)? as i64), self.usable - 35),
            _ => (None, (self.usable - 12) * 64 / 255 - 23),
        };
        let (least, room) = ((self.usable - 12) * 32 / 255 - 23, self.usable - 4);
        let here = match length <= most {
            true => length,
            false => Some(least + (length - least) % room)
                .filter(|here| *here <= most)
                .unwrap_or(least),
        };
        let mut payload = bytes.get(..here)?.to_vec();
        let mut next = bytes.get(here..here + 4).map_or(0, number) as u32;
        // Damage can make a chain of pages go round, and no whole chain is longer than the file.
        for _ in 0..self.count {
            if payload.len() == length || next == 0 {
                break;
            }
            let has_content = |page: &Vec<u8>| page.iter().any(|byte| *byte != 0);
            let Some(page) = self.read(next).ok().filter(has_content) else {
                break;
            };
            payload.extend(page[4..].iter().take(length - payload.len()));
            next = number(&page[..4]) as u32;
        }
        let values = values(&payload)?;
        Some(Cell { rowid, values })
    }
}

impl Layout {
    /// `None` for any other kind of page. Those start with a page's number, and so with 0 in a file under 64 GiB.
    fn of(page: u32, bytes: &[u8]) -> Option<Self> {
        let start = if page == 1 { FILE_HEADER } else { 0 };
        let header = bytes.get(start..start + 12)?;
        let list = match header[0] {
            INDEX_INTERIOR | TABLE_INTERIOR => start + 12,
            INDEX_LEAF | TABLE_LEAF => start + 8,
            _ => return None,
        };
        let cells = bytes[list..].chunks(2).take(number(&header[3..5]) as usize);
        Some(Self {
            kind: header[0],
            cells: cells.map(|at| number(at) as usize).collect(),
        })
    }
}

fn values(payload: &[u8]) -> Option<Vec<Value>> {
    let mut rest = payload;
    let header = usize::try_from(varint(&mut rest)?).ok()?;
    let mut kinds = payload.get(payload.len() - rest.len()..header)?;
    let mut body = &payload[header..];
    let next = || {
        let kind = varint(&mut kinds)?;
        let length = match kind {
            1..=4 => kind,
            5 => 6,
            6 | 7 => 8,
            12.. => (kind - 12) / 2,
            _ => 0,
        };
        let bytes = body.split_off(..usize::try_from(length).ok()?)?;
        Some(match kind {
            1..=6 => {
                let unused_bits = 64 - 8 * length;
                Value::Integer((number(bytes) << unused_bits) as i64 >> unused_bits)
            }
            7 => Value::Real(f64::from_bits(number(bytes))),
            8 | 9 => Value::Integer(i64::from(kind == 9)),
            12.. => Value::Text(String::from_utf8(bytes.to_vec()).ok()?),
            _ => Value::Null,
        })
    };
    Some(std::iter::from_fn(next).collect())
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let byte = *bytes.split_off_first()?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
    }
    Some(value << 8 | u64::from(*bytes.split_off_first()?))
}

/// Big-endian.
fn number(bytes: &[u8]) -> u64 {
    (bytes.iter()).fold(0, |value, byte| value << 8 | u64::from(*byte))
}
