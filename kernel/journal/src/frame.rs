//! The file's framing. A zstd journal is a series of independent frames, each with
//! a checksum. In a raw one, each line stands for a frame.
//!
//! A crash can damage only the last frame. That is told apart from other
//! damage, which is never cut away.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use memchr::memmem;
use zstd::bulk::Compressor;
use zstd::stream::raw::{CParameter, DParameter, Decoder, InBuffer, Operation, OutBuffer};

/// The most that one frame may decode to.
pub(crate) const MAX_BYTES: usize = 64 << 20;
const OVER_THE_LIMIT: &str = "it expands past the limit of 64 MiB";
const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// The magic number turns up by chance about once in 4 GiB.
const MAX_FALSE_STARTS: usize = 8;
/// A smaller frame gets no Huffman table, which would save a fifth of it and make it eight
/// times slower to read. Most commits are that small.
const MIN_BYTES_FOR_TABLE: usize = 2 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Encoding {
    #[default]
    Zstd,
    Raw,
}

impl Encoding {
    pub(crate) const ALL: [Self; 2] = [Self::Zstd, Self::Raw];

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Zstd => ".jsonl.zstd",
            Self::Raw => ".jsonl",
        }
    }

    /// Where a frame seems to start, in bytes from the middle of a journal. Decoding it tells.
    pub(crate) fn likely_frame(self, bytes: &[u8]) -> Option<usize> {
        match self {
            Self::Zstd => memmem::find(bytes, &MAGIC),
            Self::Raw => memchr::memchr(b'\n', bytes).map(|end| end + 1),
        }
    }

    /// None if lines are written as they are.
    pub(crate) fn compressor(self) -> io::Result<Option<Compressor<'static>>> {
        let compressor = || {
            let mut compressor = Compressor::new(1)?;
            compressor.include_checksum(true).map(|()| compressor)
        };
        (self == Self::Zstd).then(compressor).transpose()
    }
}

/// Adds a line to the last batch, or to a new one if that would reach `max_bytes`.
pub(crate) fn add_line(
    batches: &mut Vec<Vec<u8>>,
    line: &str,
    max_bytes: usize,
) -> Result<(), String> {
    check_length(line)?;
    let batch = match batches.last_mut() {
        Some(batch) if batch.len() + line.len() < max_bytes => batch,
        _ => batches.push_mut(Vec::new()),
    };
    batch.extend(line.as_bytes());
    batch.push(b'\n');
    Ok(())
}

pub(crate) fn check_length(line: &str) -> Result<(), String> {
    if line.len() < MAX_BYTES { Ok(()) } else { Err("it is over the limit of 64 MiB".into()) }
}

pub(crate) fn compress(compressor: &mut Compressor<'_>, lines: &[u8]) -> io::Result<Vec<u8>> {
    let level = if lines.len() < MIN_BYTES_FOR_TABLE { -1 } else { 1 };
    compressor.set_parameter(CParameter::CompressionLevel(level))?;
    compressor.compress(lines)
}

pub(crate) struct Frames {
    file: BufReader<File>,
    /// The end of the last whole frame.
    pub(crate) offset: u64,
    /// None in a raw journal.
    decoder: Option<Decoder<'static>>,
}

impl Frames {
    pub(crate) fn new(mut file: File, encoding: Encoding, offset: u64) -> io::Result<Self> {
        file.seek(SeekFrom::Start(offset))?;
        let mut decoder = (encoding == Encoding::Zstd).then(Decoder::new).transpose()?;
        if let Some(decoder) = &mut decoder {
            decoder.set_parameter(DParameter::WindowLogMax(MAX_BYTES.ilog2()))?;
        }
        Ok(Self { file: BufReader::new(file), offset, decoder })
    }

    /// Reads the next frame into `content`. False at the end of the file, or at a torn tail.
    pub(crate) fn next(&mut self, content: &mut Vec<u8>) -> io::Result<bool> {
        let length = match &mut self.decoder {
            None => read_line(&mut self.file, content)?,
            Some(decoder) => match decode(decoder, &mut self.file, content) {
                Ok(Some(length)) => Some(length),
                failed => {
                    self.file.seek(SeekFrom::Start(self.offset))?;
                    let mut rest = Vec::new();
                    self.file.by_ref().take(MAX_BYTES as u64).read_to_end(&mut rest)?;
                    let is_all = rest.len() < MAX_BYTES;
                    if !(is_all && is_torn(decoder, &rest, content)) {
                        failed?;
                        return Err(io::Error::other("it runs into the frames after it"));
                    }
                    None
                }
            },
        };
        self.offset += length.unwrap_or(0) as u64;
        Ok(length.is_some())
    }
}

/// Returns the line's length, or None if it has no end.
fn read_line(input: &mut impl BufRead, content: &mut Vec<u8>) -> io::Result<Option<usize>> {
    content.clear();
    match input.take(MAX_BYTES as u64).read_until(b'\n', content)? {
        length if content.ends_with(b"\n") => Ok(Some(length)),
        MAX_BYTES => Err(io::Error::other(OVER_THE_LIMIT)),
        _ => Ok(None),
    }
}

/// Whether `rest` is the start of one frame and nothing more. After a power
/// cut, the part that never reached the disk reads as zeros.
fn is_torn(decoder: &mut Decoder<'_>, rest: &[u8], content: &mut Vec<u8>) -> bool {
    let mut written = &rest[..rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
    let mut later_starts = memmem::find_iter(written, &MAGIC).skip(1).enumerate();
    MAGIC.starts_with(&written[..written.len().min(MAGIC.len())])
        && matches!(decode(decoder, &mut written, content), Ok(None))
        && !later_starts.any(|(count, at)| {
            count == MAX_FALSE_STARTS
                || matches!(decode(decoder, &mut &rest[at..], content), Ok(Some(_)))
        })
}

/// Returns the frame's length, or None if the input ends inside it.
fn decode(
    decoder: &mut Decoder<'_>,
    input: &mut impl BufRead,
    content: &mut Vec<u8>,
) -> io::Result<Option<usize>> {
    decoder.reinit()?;
    content.clear();
    let mut length = 0;
    loop {
        let filled = content.len();
        if filled == content.capacity() {
            content.reserve_exact(filled.max(16 << 10).min(MAX_BYTES + 1 - filled));
        }
        let mut bytes = InBuffer::around(input.fill_buf()?);
        let wanted = decoder.run(&mut bytes, &mut OutBuffer::around_pos(content, filled))?;
        let (used, is_end) = (bytes.pos(), bytes.src.is_empty());
        input.consume(used);
        length += used;
        if content.len() > MAX_BYTES {
            return Err(io::Error::other(OVER_THE_LIMIT));
        }
        if wanted == 0 {
            return Ok(Some(length));
        }
        if is_end && content.len() < content.capacity() {
            return Ok(None);
        }
    }
}
