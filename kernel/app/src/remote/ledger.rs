//! The rules for `im.json`: who is heard, and what is kept for how long.

use clat_journal::new_id;
use clat_storage::im::{Chunk, Im, Letter, Pairing};
use clat_storage::now_ms;

use super::{Address, Message, PairingCode};

const PAIRING_MS: u64 = 60 * 60 * 1000;
const GUESSES_EACH: u32 = 5;
const GUESSES_IN_ALL: u32 = 20;
const MAX_RECEIPTS: usize = 1024;
const MAX_LETTERS: usize = 256;
const MAX_CHUNKS: usize = 128;
const MAX_CHUNK_UNITS: usize = 4000;

pub(super) trait Ledger {
    fn new_pairing(&mut self) -> Option<PairingCode>;
    fn set_allowed(&mut self, user: &str, allowed: bool);
    /// None for someone who is to hear nothing.
    fn address<'a>(&'a self, user: &'a str) -> Option<Address<'a>>;
    fn admit(&mut self, message: Message, project: &str);
    fn tell(&mut self, user: &str, text: &str);
    /// Takes a letter out of the inbox, and leaves its reply.
    fn reply(&mut self, letter: &Letter, text: &str);
    fn ask_to_wait(&mut self, letter: &Letter);
    fn mark_sent(&mut self, chunk: &Chunk);
    fn give_up(&mut self, chunk: &Chunk);
}

impl Ledger for Im {
    fn new_pairing(&mut self) -> Option<PairingCode> {
        self.binding.as_ref()?;
        // A UUID's low bits come from the system's generator.
        let code = format!("{:06}", uuid::Uuid::new_v4().as_u64_pair().1 % 1_000_000);
        let expires_at_ms = now_ms() + PAIRING_MS;
        self.pairing =
            Some(Pairing { code: code.clone(), expires_at_ms, wrong_guesses: [].into() });
        Some(PairingCode { code, expires_at_ms })
    }

    fn set_allowed(&mut self, user: &str, allowed: bool) {
        self.chats.entry(user.into()).or_default().allowed = allowed;
        if !allowed {
            self.inbox.retain(|letter| letter.user != user);
            self.outbox.retain(|chunk| chunk.user != user);
        }
    }

    fn address<'a>(&'a self, user: &'a str) -> Option<Address<'a>> {
        let chat = self.chats.get(user).filter(|chat| chat.allowed)?;
        Some(Address { user, context: chat.context.as_deref() })
    }

    fn admit(&mut self, Message { id, user, context, text, images }: Message, project: &str) {
        if self.receipts.contains(&id) {
            return;
        }
        self.receipts.push_back(id);
        self.receipts.drain(..self.receipts.len().saturating_sub(MAX_RECEIPTS));

        let is_new = self.address(&user).is_none();
        // No code lets a suspended user back in.
        if is_new && (self.chats.contains_key(&user) || !redeem(&mut self.pairing, &user, &text)) {
            return;
        }
        let chat = self.chats.entry(user.clone()).or_default();
        (chat.allowed, chat.context) = (true, context.or(chat.context.take()));
        if is_new {
            self.tell(&user, "Paired. Write a task for CLAT, or /help.");
        } else if self.inbox.len() >= MAX_LETTERS {
            self.tell(&user, "Too many messages are waiting, so this one was not taken.");
        } else {
            let (id, project, session, was_told_to_wait) = (new_id(), project.into(), None, false);
            self.inbox.push(Letter { id, user, text, images, project, session, was_told_to_wait });
        }
    }

    fn tell(&mut self, user: &str, text: &str) {
        if self.address(user).is_none() {
            return;
        }
        self.outbox.extend(split(text).map(|text| chunk(user, text)));
        for oldest in self.outbox.drain(..self.outbox.len().saturating_sub(MAX_CHUNKS)) {
            self.chats.entry(oldest.user).and_modify(|chat| chat.dropped += 1);
        }
    }

    fn reply(&mut self, letter: &Letter, text: &str) {
        if self.inbox.extract_if(.., |each| each.id == letter.id).next().is_some() {
            self.tell(&letter.user, text);
        }
    }

    fn ask_to_wait(&mut self, letter: &Letter) {
        let untold = |each: &&mut Letter| each.id == letter.id && !each.was_told_to_wait;
        if let Some(waiting) = self.inbox.iter_mut().find(untold) {
            waiting.was_told_to_wait = true;
            self.tell(&letter.user, "CLAT is busy. Your message will be taken up afterwards.");
        }
    }

    fn give_up(&mut self, chunk: &Chunk) {
        self.chats.entry(chunk.user.clone()).and_modify(|chat| chat.dropped += 1);
        self.mark_sent(chunk);
    }

    /// The room that it leaves goes to a word about what was lost.
    fn mark_sent(&mut self, sent: &Chunk) {
        self.outbox.retain(|chunk| chunk.id != sent.id);
        let loser = self.chats.iter_mut().find(|(_, chat)| chat.allowed && chat.dropped > 0);
        if let Some((user, chat)) = loser.filter(|_| self.outbox.len() < MAX_CHUNKS) {
            let count = std::mem::take(&mut chat.dropped);
            let text = format!(
                "CLAT dropped {count} of its messages to you, as it could not send them. The session has all that the model said."
            );
            self.outbox.push_back(chunk(user, &text));
        }
    }
}

/// Whether `text` pairs its sender, which uses the code up.
fn redeem(slot: &mut Option<Pairing>, user: &str, text: &str) -> bool {
    let (Some(pairing), Some(guess)) = (slot.as_mut(), text.trim().strip_prefix("/pair")) else {
        return false;
    };
    let wrong = pairing.wrong_guesses.entry(user.into()).or_default();
    if *wrong >= GUESSES_EACH {
        return false;
    }
    let (is_right, is_valid) = (guess.trim() == pairing.code, now_ms() < pairing.expires_at_ms);
    *wrong += 1;
    if is_right || !is_valid || pairing.wrong_guesses.values().sum::<u32>() >= GUESSES_IN_ALL {
        *slot = None;
    }
    is_right && is_valid
}

fn chunk(user: &str, text: &str) -> Chunk {
    Chunk { id: new_id(), user: user.into(), text: text.into() }
}

/// After a line, where one ends in a chunk's second half.
fn split(mut rest: &str) -> impl Iterator<Item = &str> {
    let chunks = std::iter::from_fn(move || {
        let mut units = 0;
        let over = rest.find(|character: char| {
            units += character.len_utf16();
            units > MAX_CHUNK_UNITS
        });
        let end = over.map_or(rest.len(), |over| {
            rest[..over].rfind('\n').filter(|&end| end > over / 2).map_or(over, |end| end + 1)
        });
        let chunk;
        (chunk, rest) = rest.split_at(end);
        Some(chunk).filter(|chunk| !chunk.is_empty())
    });
    chunks.filter(|chunk| !chunk.trim().is_empty())
}
