//! The conversation on screen: what is finished goes to the scrollback once, and the
//! reply and the calls that are under way are live. No work here grows with what is finished.

mod card;
mod cell;
pub(crate) mod history;

use std::rc::Rc;

use clat_protocol::{Answer, Caption, ToolCall, ToolResult};

use self::card::{Card, Verdict, draw_lookups};
use self::cell::{ANSWER_MARK, REASONING_MARK};
pub(crate) use self::cell::{Cell, Look, Tone, image_row};
use crate::draw::view::Extent;
use crate::draw::{Row, Stream, text, theme};

#[derive(Default)]
pub(crate) struct Transcript {
    /// For the pager.
    pub(crate) cells: Vec<Rc<Cell>>,
    /// The session has messages before this seq that are not among the cells.
    pub(crate) older_than: Option<u64>,
    pub(crate) shows_reasoning: bool,
    unprinted: Vec<Unprinted>,
    reply: Option<Reply>,
    calls: Vec<Card>,
    /// The latest calls, if they are lookups. They stay live until something else follows.
    lookups: Vec<Rc<Cell>>,
    /// Calls of one row each follow one another with no gap.
    ends_in_short_call: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Voice {
    Answer,
    Reasoning,
}

enum Unprinted {
    Cell(Rc<Cell>),
    Lookups(Vec<Rc<Cell>>),
    RestOf(Box<Reply>),
}

struct Reply {
    voice: Voice,
    text: String,
    stream: Stream,
    is_marked: bool,
}

impl Transcript {
    /// A reply that is under way goes on below it.
    pub(crate) fn add(&mut self, cell: Cell) {
        let cell = Rc::new(cell);
        self.cells.push(Rc::clone(&cell));
        if matches!(&*cell, Cell::Call(card) if card.is_foldable()) {
            return self.lookups.push(cell);
        }
        self.end_lookups();
        self.unprinted.push(Unprinted::Cell(cell));
    }

    pub(crate) fn end_lookups(&mut self) {
        if !self.lookups.is_empty() {
            self.unprinted.push(Unprinted::Lookups(std::mem::take(&mut self.lookups)));
        }
    }

    pub(crate) fn note(&mut self, tone: Tone, text: impl Into<String>) {
        self.add(Cell::Note(tone, text.into()));
    }

    /// A word for the scrollback that the pager has no use for.
    pub(crate) fn mention(&mut self, text: &str) {
        self.unprinted.push(Unprinted::Cell(Cell::Note(Tone::Quiet, text.into()).into()));
    }

    /// What is printed cannot be changed, so unfolding prints the latest reasoning again.
    pub(crate) fn toggle_reasoning(&mut self) {
        self.shows_reasoning ^= true;
        if !self.shows_reasoning {
            return self.mention("Reasoning is folded from now on.");
        }
        match self.cells.iter().rfind(|cell| matches!(***cell, Cell::Reasoning(_))) {
            _ if self.voice() == Some(Voice::Reasoning) => {}
            Some(latest) => self.unprinted.push(Unprinted::Cell(Rc::clone(latest))),
            None => self.mention("Reasoning is shown from now on."),
        }
    }

    pub(crate) fn add_delta(&mut self, voice: Voice, delta: &str) {
        if self.voice() != Some(voice) {
            if delta.trim().is_empty() {
                return;
            }
            self.end_reply();
            self.end_lookups();
        }
        let reply = self.reply.get_or_insert_with(|| Reply::new(voice));
        reply.text += delta;
        reply.stream.push(delta);
    }

    pub(crate) fn voice(&self) -> Option<Voice> {
        self.reply.as_ref().map(|reply| reply.voice)
    }

    pub(crate) fn end_reply(&mut self) {
        let Some(reply) = self.reply.take() else { return };
        if reply.is_marked {
            self.cells.push(reply.cell().into());
            self.unprinted.push(Unprinted::RestOf(reply.into()));
        } else {
            self.add(reply.cell());
        }
    }

    /// Forgets a reply that is void. Returns whether some of it is in the scrollback.
    pub(crate) fn drop_reply(&mut self) -> bool {
        self.reply.take().is_some_and(|reply| reply.is_marked)
    }

    pub(crate) fn start_call(&mut self, call: ToolCall, caption: Caption) {
        if !caption.is_lookup {
            self.end_lookups();
        }
        self.calls.push(Card::new(call, caption));
    }

    pub(crate) fn add_output(&mut self, call_id: &str, text: &str) {
        self.card(call_id).into_iter().for_each(|card| card.add_output(text));
    }

    pub(crate) fn add_answer(&mut self, call_id: &str, answer: &Answer) {
        if let Some(card) = self.card(call_id) {
            card.verdict = Some(match answer {
                Answer::Deny { feedback } => Verdict::Denied(feedback.clone()),
                _ => Verdict::Allowed,
            });
        }
    }

    pub(crate) fn finish_call(&mut self, result: ToolResult) {
        let card = self.calls.extract_if(.., |card| card.call.id == result.call_id).next();
        if let Some(mut card) = card {
            card.result = Some(result);
            self.add(Cell::Call(card.into()));
        }
    }

    pub(crate) fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(crate) fn end_run(&mut self) {
        self.end_reply();
        self.end_lookups();
        self.calls.retain(Card::is_users_own);
    }

    /// For when another session is shown. What was printed stays in the scrollback.
    pub(crate) fn clear(&mut self) {
        self.end_reply();
        self.end_lookups();
        self.calls.clear();
        self.cells.clear();
    }

    /// All that the pager shows, with what is under way as it stands.
    pub(crate) fn snapshot(&self) -> Vec<Rc<Cell>> {
        self.cells
            .iter()
            .cloned()
            .chain(self.reply.as_ref().map(|reply| reply.cell().into()))
            .collect()
    }

    /// The rows that have become final since the last call.
    pub(crate) fn take_finished(&mut self, width: usize) -> Vec<Row> {
        let (mut rows, look) = (Vec::new(), self.look(width));
        for unprinted in std::mem::take(&mut self.unprinted) {
            let (drawn, is_call) = match unprinted {
                Unprinted::Cell(cell) => (cell.draw(look), matches!(*cell, Cell::Call(_))),
                Unprinted::Lookups(cells) => (draw_lookups(&cards_of(&cells), look), true),
                Unprinted::RestOf(reply) => {
                    let rest = reply.stream.finish(width.saturating_sub(2));
                    rows.extend(text::marked("  ", theme::PLAIN, rest));
                    self.ends_in_short_call = false;
                    continue;
                }
            };
            let is_short_call = is_call && drawn.len() == 1;
            rows.extend((!(is_short_call && self.ends_in_short_call)).then(Row::default));
            rows.extend(drawn);
            self.ends_in_short_call = is_short_call;
        }
        if let Some(reply) = self.reply.as_mut().filter(|reply| reply.is_shown(look)) {
            let settled = reply.stream.settle(width.saturating_sub(2));
            let framed = reply.frame(settled);
            reply.is_marked |= !framed.is_empty();
            rows.extend(framed);
        }
        rows
    }

    pub(crate) fn live(&self, width: usize) -> Vec<Row> {
        let (mut rows, look) = (Vec::new(), self.look(width));
        if let Some(reply) = self.reply.as_ref().filter(|reply| reply.is_shown(look)) {
            let pending = reply.frame(reply.stream.pending(width.saturating_sub(2)));
            rows.extend(pending.iter().flat_map(|row| text::fold(row, width)));
        }
        rows.extend((self.has_calls() || !self.lookups.is_empty()).then(Row::default));
        if !self.lookups.is_empty() {
            rows.extend(draw_lookups(&cards_of(&self.lookups), look));
        }
        rows.extend(self.calls.iter().flat_map(|card| card.draw(look)));
        rows
    }

    fn look(&self, width: usize) -> Look {
        Look { width, extent: Extent::Brief, shows_reasoning: self.shows_reasoning }
    }

    fn card(&mut self, call_id: &str) -> Option<&mut Card> {
        self.calls.iter_mut().find(|card| card.call.id == call_id)
    }
}

fn cards_of(cells: &[Rc<Cell>]) -> Vec<&Card> {
    cells
        .iter()
        .filter_map(|cell| if let Cell::Call(card) = &**cell { Some(&**card) } else { None })
        .collect()
}

impl Reply {
    fn new(voice: Voice) -> Self {
        let style = if voice == Voice::Answer { theme::PLAIN } else { theme::ASIDE };
        Self { voice, text: String::new(), stream: Stream::new(style), is_marked: false }
    }

    fn is_shown(&self, look: Look) -> bool {
        self.voice == Voice::Answer || look.shows_reasoning
    }

    fn cell(&self) -> Cell {
        let text = self.text.clone();
        if self.voice == Voice::Answer { Cell::Answer(text) } else { Cell::Reasoning(text) }
    }

    /// Its first rows get a gap above them, and the mark.
    fn frame(&self, rows: Vec<Row>) -> Vec<Row> {
        if self.is_marked || rows.is_empty() {
            return text::marked("  ", theme::PLAIN, rows);
        }
        let (mark, style) = if self.voice == Voice::Answer { ANSWER_MARK } else { REASONING_MARK };
        [vec![Row::default()], text::marked(mark, style, rows)].concat()
    }
}
