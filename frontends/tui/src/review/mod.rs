//! The session's whole diff on one screen, where the user comments on lines and takes changes back.

mod layout;

use clat_commands::review::{Comment, FileDiff, LineKind, Side};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::Span;

use self::layout::{Entry, Layout, Place};
use crate::dialog;
use crate::draw::{Panel, Row, Size, text, theme};
use crate::editor::Editor;

pub(crate) struct Review {
    layout: Layout,
    /// How many more files are on their way.
    unloaded: usize,
    /// Among the layout's entries.
    cursor: usize,
    top: usize,
    page: usize,
    state: State,
    /// Shown in place of the keys, until the next key.
    pub(crate) news: String,
}

enum State {
    Browsing,
    Commenting(Comment, Editor),
    Confirming(Request),
}

pub(crate) enum Request {
    Close,
    Send,
    Revert { path: String, hunk: Option<String> },
}

impl Review {
    pub(crate) fn new(files: Vec<FileDiff>) -> Self {
        Self {
            layout: Layout::new(files),
            unloaded: 0,
            cursor: 0,
            top: 0,
            page: 1,
            state: State::Browsing,
            news: String::new(),
        }
    }

    pub(crate) fn set_unloaded(&mut self, count: usize) {
        self.unloaded = count;
    }

    pub(crate) fn add(&mut self, files: Vec<FileDiff>) {
        self.layout.change(|held| {
            let new = Vec::from_iter(
                files.into_iter().filter(|it| held.iter().all(|held| held.path != it.path)),
            );
            held.extend(new);
        });
    }

    /// The paths that taking `path` back may change. The halves of a rename have no hunks.
    pub(crate) fn linked_to(&self, path: &str) -> Vec<String> {
        let files =
            self.layout.files.iter().filter(|file| file.path == path || file.hunks.is_empty());
        files.map(|file| file.path.clone()).collect()
    }

    /// Those of the `paths` that are not among the `new` files no longer differ.
    pub(crate) fn replace(&mut self, paths: &[String], new: Vec<FileDiff>) {
        self.layout.change(|files| {
            files.retain(|file| !paths.contains(&file.path));
            files.extend(new);
            files.sort_by(|a, b| a.path.cmp(&b.path));
        });
        self.step(0);
    }

    pub(crate) fn paste(&mut self, text: &str) {
        if let State::Commenting(_, editor) = &mut self.state {
            editor.insert(text);
        }
    }

    pub(crate) fn key(&mut self, key: KeyEvent, comments: &mut Vec<Comment>) -> Option<Request> {
        self.news.clear();
        let backs_out = dialog::backs_out(key);
        match std::mem::replace(&mut self.state, State::Browsing) {
            State::Browsing if backs_out => return Some(Request::Close),
            State::Browsing => return self.browse(key.code, comments),
            State::Confirming(request) => {
                return (key.code == KeyCode::Char('y')).then_some(request);
            }
            State::Commenting(..) if backs_out => {}
            State::Commenting(comment, editor) if key.code == KeyCode::Enter => {
                comments.retain(|held| !is_same_place(held, &comment));
                let text = editor.text().trim().to_owned();
                comments.extend((!text.is_empty()).then_some(Comment { text, ..comment }));
            }
            State::Commenting(comment, mut editor) => {
                editor.key(key);
                self.state = State::Commenting(comment, editor);
            }
        }
        None
    }

    fn browse(&mut self, key: KeyCode, comments: &[Comment]) -> Option<Request> {
        use KeyCode::{Char, Down, End, Enter, Home, PageDown, PageUp, Up};
        let page = self.page.cast_signed();
        match key {
            Char('q') => return Some(Request::Close),
            Char('s') if comments.is_empty() => {
                self.news = "There is no comment to send. c adds one.".into()
            }
            Char('s') => return Some(Request::Send),
            Down | Char('j') => self.step(1),
            Up | Char('k') => self.step(-1),
            PageDown | Char(' ') => self.step(page),
            PageUp | Char('b') => self.step(-page),
            Home | Char('g') => self.step(isize::MIN),
            End | Char('G') => self.step(isize::MAX),
            Char('n') => self.jump(true, |place| *place == Place::Heading),
            Char('p') => self.jump(false, |place| *place == Place::Heading),
            Char(']') => self.jump(true, |place| matches!(place, Place::Hunk(_))),
            Char('[') => self.jump(false, |place| matches!(place, Place::Hunk(_))),
            Char('c') | Enter => self.begin_comment(comments),
            Char(letter @ ('r' | 'R')) => {
                let Entry { file, place } = self.layout.entries.get(self.cursor)?;
                let file = &self.layout.files[*file];
                let hunk = place
                    .hunk()
                    .filter(|_| letter == 'r')
                    .map(|index| file.hunks[index].id.clone());
                self.state = State::Confirming(Request::Revert { path: file.path.clone(), hunk });
            }
            _ => {}
        }
        None
    }

    fn step(&mut self, entries: isize) {
        let last = self.layout.entries.len().saturating_sub(1);
        self.cursor = self.cursor.saturating_add_signed(entries).min(last);
    }

    /// What it finds goes to the top of the screen.
    fn jump(&mut self, is_forward: bool, is_goal: fn(&Place) -> bool) {
        let mut goals = self
            .layout
            .entries
            .iter()
            .enumerate()
            .filter(|(_, it)| is_goal(&it.place))
            .map(|it| it.0);
        let goal = if is_forward {
            goals.find(|at| *at > self.cursor)
        } else {
            goals.rfind(|at| *at < self.cursor)
        };
        if let Some(goal) = goal {
            (self.cursor, self.top) = (goal, goal);
        }
    }

    fn begin_comment(&mut self, comments: &[Comment]) {
        let Some((file, line)) = self.layout.line_at(self.cursor) else {
            return self.news = "Move to a line to comment on it.".into();
        };
        let side = if line.kind == LineKind::Removed { Side::Old } else { Side::New };
        let (path, code, number) =
            (file.path.clone(), line.text.clone(), line.new.or(line.old).unwrap_or(1));
        let (comment, mut editor) =
            (Comment { path, line: number, side, code, text: String::new() }, Editor::default());
        editor.set(
            comments
                .iter()
                .find(|held| is_same_place(held, &comment))
                .map_or("", |held| &held.text),
        );
        self.state = State::Commenting(comment, editor);
    }

    pub(crate) fn draw(
        &mut self,
        Size { width, height }: Size,
        comments: &[Comment],
        has_question: bool,
    ) -> Panel {
        self.cursor = self.layout.fit(width, self.cursor);
        let footer = self.footer(width, comments.len(), has_question);
        let room = height.saturating_sub(1 + footer.rows.len()).max(1);
        self.page = room;
        self.top = self.top.clamp((self.cursor + 1).saturating_sub(room), self.cursor);
        let mut draw = |entry| self.layout.draw(entry, width, entry == self.cursor, comments);
        let mut above = Vec::from_iter((self.top..=self.cursor).map(&mut draw));
        while above.len() > 1 && above.iter().map(Vec::len).sum::<usize>() > room {
            above.remove(0);
            self.top += 1;
        }
        let mut rows = above.concat();
        for entry in self.cursor + 1..self.cursor + room {
            if rows.len() < room {
                rows.extend(draw(entry));
            }
        }
        rows.resize(room, Row::default());
        let mut panel = Panel::from([vec![self.header(width)], rows].concat());
        panel.append(footer);
        panel
    }

    fn header(&self, width: usize) -> Row {
        let files = &self.layout.files;
        let Some(Entry { file, .. }) = self.layout.entries.get(self.cursor) else {
            return text::row("This session has no changes.", theme::BOLD);
        };
        let place = format!("File {} of {} · ", file + 1, files.len() + self.unloaded);
        let words = [text::span(&place, theme::DIM), text::span(&files[*file].path, theme::BOLD)];
        text::clip(words.into_iter().collect(), width)
    }

    fn footer(&mut self, width: usize, comments: usize, has_question: bool) -> Panel {
        let line = |words: &str, style| Panel::from(text::paragraphs(words, style, width));
        match &mut self.state {
            State::Commenting(_, editor) => {
                let mut panel = editor
                    .draw(width.saturating_sub(9), 4)
                    .indented(&Span::styled("Comment: ", theme::ACCENT));
                panel.append(line(
                    "Enter keeps it, or removes an empty one · Esc backs out",
                    theme::DIM,
                ));
                panel
            }
            State::Confirming(Request::Revert { path, hunk }) => {
                let what = if hunk.is_some() { "this hunk" } else { "all changes" };
                line(&format!("Take back {what} of {path}? y/n"), theme::BOLD)
            }
            _ if !self.news.is_empty() => line(&self.news, theme::PLAIN),
            _ if has_question => line("A question waits. q goes to it.", theme::BOLD),
            _ => {
                let send = (comments > 0)
                    .then(|| format!("s sends {} · ", text::counted(comments, "comment")));
                let keys = "c comment · r/R revert hunk/file · n/p file · q closes";
                line(&(send.unwrap_or_default() + keys), theme::DIM)
            }
        }
    }
}

fn is_same_place(one: &Comment, other: &Comment) -> bool {
    (&one.path, one.line, one.side) == (&other.path, other.line, other.side)
}
