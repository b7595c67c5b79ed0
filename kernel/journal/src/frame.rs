//! The file's framing: independent zstd frames, each with a checksum.
//!
//! A crash can damage only the last frame. That is told apart from other
//! damage, which is never cut away.

use std::io;

use zstd::bulk::Compressor;
use zstd::stream::raw::{DParameter, Decoder, InBuffer, Operation, OutBuffer};

/// The most that one frame may decode to.
pub(crate) const MAX_BYTES: usize = 64 << 20;
const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

pub(crate) fn compressor() -> io::Result<Compressor<'static>> {
    let mut compressor = Compressor::new(1)?;
    compressor.include_checksum(true)?;
    Ok(compressor)
}

pub(crate) struct Frames<'a> {
    file: &'a [u8],
    /// The end of the last whole frame.
    pub(crate) offset: usize,
    decoder: Decoder<'static>,
    content: Vec<u8>,
}

enum Decoded {
    Whole { length: usize },
    Incomplete,
}

impl<'a> Frames<'a> {
    pub(crate) fn new(file: &'a [u8]) -> io::Result<Self> {
        let mut decoder = Decoder::new()?;
        decoder.set_parameter(DParameter::WindowLogMax(MAX_BYTES.ilog2()))?;
        Ok(Self { file, offset: 0, decoder, content: Vec::new() })
    }

    /// The next frame's content. None at the end of the file, or at a torn tail.
    pub(crate) fn next(&mut self) -> Result<Option<&[u8]>, String> {
        let rest = &self.file[self.offset..];
        let problem = match self.decode(rest) {
            Ok(Decoded::Whole { length }) => {
                self.offset += length;
                return Ok(Some(&self.content));
            }
            _ if self.is_torn(rest) => return Ok(None),
            Ok(Decoded::Incomplete) => "it runs into the frames after it".into(),
            Err(error) => error.to_string(),
        };
        Err(format!("the frame at byte {} cannot be decoded ({problem})", self.offset))
    }

    /// Whether `rest` is the start of one frame and nothing more. After a power
    /// cut, the part that never reached the disk reads as zeros.
    fn is_torn(&mut self, rest: &[u8]) -> bool {
        let written = &rest[..rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        let mut later_starts = (1..rest.len()).filter(|&at| rest[at..].starts_with(&MAGIC));
        matches!(self.decode(written), Ok(Decoded::Incomplete))
            && !later_starts.any(|at| matches!(self.decode(&rest[at..]), Ok(Decoded::Whole { .. })))
    }

    fn decode(&mut self, bytes: &[u8]) -> io::Result<Decoded> {
        self.decoder.reinit()?;
        self.content.clear();
        let mut input = InBuffer::around(bytes);
        loop {
            let filled = self.content.len();
            if filled == self.content.capacity() {
                self.content.reserve_exact(filled.max(64 << 10).min(MAX_BYTES + 1 - filled));
            }
            let mut output = OutBuffer::around_pos(&mut self.content, filled);
            let wanted = self.decoder.run(&mut input, &mut output)?;
            if self.content.len() > MAX_BYTES {
                return Err(io::Error::other("it expands past the limit of 64 MiB"));
            }
            if wanted == 0 {
                return Ok(Decoded::Whole { length: input.pos() });
            }
            if input.pos() == bytes.len() && self.content.len() < self.content.capacity() {
                return Ok(Decoded::Incomplete);
            }
        }
    }
}
