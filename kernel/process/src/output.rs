//! A command's output in bounded memory: its start, its end, and a count of the rest.

use std::collections::VecDeque;

const HALF: usize = 128 << 10;

#[derive(Debug, PartialEq)]
pub struct Output {
    pub head: String,
    /// The bytes left out between `head` and `tail`.
    pub omitted: u64,
    pub tail: String,
    pub total: u64,
}

#[derive(Default)]
pub(crate) struct Buffer {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
}

impl Buffer {
    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(HALF - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(HALF));
    }

    /// Empties the buffer, keeping at most `limit` bytes, cut between characters.
    pub(crate) fn take(&mut self, limit: usize) -> Output {
        let Self { head: mut kept, tail, total } = std::mem::take(self);
        kept.extend(tail);
        let limit = limit.min(kept.len());
        let (mut head_end, mut tail_start) = (kept.len(), kept.len());
        if total > limit as u64 {
            let starts_character =
                |at: &usize| kept.get(*at).is_none_or(|byte| byte & 0xc0 != 0x80);
            let (from, to) = ((limit / 2).saturating_sub(1), kept.len() - limit / 2);
            head_end = (from.saturating_sub(3)..=from).rev().find(starts_character).unwrap_or(from);
            tail_start = (to..to + 4).find(starts_character).unwrap_or(to);
        }
        let (head, tail) = (&kept[..head_end], &kept[tail_start..]);
        Output {
            head: String::from_utf8_lossy(head).into_owned(),
            omitted: total - (head.len() + tail.len()) as u64,
            tail: String::from_utf8_lossy(tail).into_owned(),
            total,
        }
    }
}
