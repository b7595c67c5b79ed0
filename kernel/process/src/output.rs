//! A command's unread output in bounded memory: its start, its end, and a count
//! of the rest. Secrets are masked before anything is cut, so that no part of one is left.

use std::collections::VecDeque;

use clat_permission::{MaskedStream, Masks};

#[derive(Debug, PartialEq)]
pub struct Output {
    pub head: String,
    /// The bytes left out between `head` and `tail`.
    pub omitted: u64,
    pub tail: String,
    /// How many bytes of the command's output have been read, these included.
    pub cursor: u64,
}

pub(crate) struct Buffer {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// The room in `head` and in `tail`.
    room: (usize, usize),
    unread: u64,
    cursor: u64,
    stream: MaskedStream,
}

impl Buffer {
    pub(crate) fn new(head: usize, tail: usize) -> Self {
        Self {
            head: Vec::new(),
            tail: VecDeque::new(),
            room: (head, tail),
            unread: 0,
            cursor: 0,
            stream: MaskedStream::default(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.unread == 0
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.unread += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(self.room.0 - self.head.len()));
        self.head.extend(head);
        self.tail.extend(&tail[tail.len().saturating_sub(self.room.1)..]);
        self.tail.drain(..self.tail.len().saturating_sub(self.room.1));
    }

    /// Reads what is there, keeping at most `limit` bytes, cut between characters.
    /// While `more_may_come`, half a character or secret at the end waits for its rest.
    pub(crate) fn take(&mut self, limit: usize, more_may_come: bool, masks: &Masks) -> Output {
        let mut head_room = self.head.len();
        let mut raw = std::mem::take(&mut self.head);
        raw.extend(std::mem::take(&mut self.tail));
        let mut lost = std::mem::take(&mut self.unread) - raw.len() as u64;
        let held = raw.split_off(raw.len() - if more_may_come { incomplete_end(&raw) } else { 0 });
        self.push(&held);
        self.cursor += lost + raw.len() as u64;

        let kept = if lost == 0 {
            let masked = self.stream.push(masks, &raw, more_may_come);
            head_room = if head_room >= raw.len() { masked.len() } else { head_room };
            masked
        } else {
            let (head, tail) = raw.split_at(head_room.min(raw.len()));
            let head = std::mem::take(&mut self.stream).push(masks, head, true);
            let tail = self.stream.push(masks, tail, more_may_come);
            // The tail may start in the middle of a secret, which ends within its line.
            let doubtful = tail.iter().take(masks.longest()).take_while(|&&it| it != b'\n').count();
            (head_room, lost) = (head.len(), lost + doubtful as u64);
            [&head, &tail[doubtful..]].concat()
        };
        let length = lost + kept.len() as u64;

        let limit = limit.min(kept.len());
        let (mut head_end, mut tail_start) = (kept.len(), kept.len());
        if length > limit as u64 {
            let starts_character =
                |at: &usize| kept.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
            let from = (limit / 2).min(head_room).saturating_sub(1);
            let to = kept.len() - (limit - limit.min(head_room).min(limit.div_ceil(2)));
            // What came before a gap must not be shown after it.
            let to = if lost > 0 { to.max(head_room) } else { to };
            head_end = (from.saturating_sub(3)..=from).rev().find(starts_character).unwrap_or(from);
            tail_start = (to..to + 4).find(starts_character).unwrap_or(to);
        }
        let (head, tail) = (&kept[..head_end], &kept[tail_start..]);
        Output {
            head: String::from_utf8_lossy(head).into_owned(),
            omitted: length - (head.len() + tail.len()) as u64,
            tail: String::from_utf8_lossy(tail).into_owned(),
            cursor: self.cursor,
        }
    }
}

fn incomplete_end(bytes: &[u8]) -> usize {
    let is_start_of_character = |end: &[u8]| {
        std::str::from_utf8(end)
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3))
        .find(|length| is_start_of_character(&bytes[bytes.len() - length..]))
        .unwrap_or(0)
}
