//! Sessions as text.

use clat_protocol::{
    ApprovalOutcome, ContentBlock, HistoryEntry, HistoryEvent, SessionInfo, ToolResult,
    TurnOutcome, View, one_line,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub(super) fn list(sessions: &[SessionInfo], with_projects: bool) -> String {
    let now = Timestamp::now().as_millisecond().unsigned_abs();
    let mut lines = vec![format!("{:<10}{:<14}{:>5}  TITLE", "ID", "ACTIVITY", "TURNS")];
    for info in sessions {
        let (turns, title) = match (&info.problem, &info.title) {
            (Some(_), _) => (String::new(), "(cannot be read)"),
            (None, title) => (info.turns.to_string(), title.as_deref().unwrap_or("(empty)")),
        };
        let fork = if info.forked_from.is_some() { " (fork)" } else { "" };
        let child = if info.parent.is_some() { "↳ " } else { "" };
        let place =
            info.worktree.as_ref().map(|name| format!(" (worktree {name})")).unwrap_or_default();
        lines.push(format!(
            "{:<9} {:<14}{turns:>5}  {child}{title}{fork}{place}",
            one_line(info.short_id(), 200),
            info.state_or_age(now)
        ));
        let details = [
            info.project.as_ref().filter(|_| with_projects),
            info.excerpt.as_ref(),
            info.problem.as_ref(),
        ];
        lines.extend(
            details
                .into_iter()
                .flatten()
                .map(|detail| format!("{:10}{}", "", one_line(detail, 1000))),
        );
    }
    lines.join("\n") + "\n"
}

/// The messages, and a line for each call.
pub(super) fn brief(info: &SessionInfo, entries: &[HistoryEntry]) -> String {
    let mut lines = vec![title(info).into(), facts(info).join(" · ")];
    let mut turn = 0;
    for entry in entries {
        if entry.turn > std::mem::replace(&mut turn, entry.turn) {
            lines.push(format!("\n── Turn {turn} · {}", local_time(entry.time_ms)));
        }
        match &entry.event {
            HistoryEvent::UserMessage { text, content_blocks, .. } => {
                let text = with_images(text, content_blocks);
                lines.push(text.lines().map(|line| format!("> {line}\n")).collect());
            }
            HistoryEvent::AssistantMessage { text, .. } if !text.is_empty() => {
                lines.push(text.trim_end().into())
            }
            HistoryEvent::ToolRequested { call, .. } => lines.push(one_line(
                &format!("● {}", clat_protocol::Caption::plain(call).finished()),
                100,
            )),
            HistoryEvent::ToolFinished { result } => lines.push(format!("  └ {}", result.summary)),
            HistoryEvent::ViewShown { view: View::Markdown { text } } => {
                lines.push(text.trim_end().into())
            }
            HistoryEvent::CommandFinished { line, text, .. } => {
                lines.push(format!("> {line}\n{text}"))
            }
            event => lines.extend(remark(event).map(|remark| format!("[{remark}]"))),
        }
    }
    lines.join("\n") + "\n"
}

pub(super) fn markdown(info: &SessionInfo, entries: &[HistoryEntry]) -> String {
    let facts: Vec<_> = facts(info).iter().map(|fact| format!("- {fact}")).collect();
    let mut blocks = vec![format!("# {}", title(info)), facts.join("\n")];
    let mut speaker = "";
    for entry in entries {
        let is_user = matches!(entry.event, HistoryEvent::UserMessage { .. });
        let now_speaking = if is_user { "User" } else { "Assistant" };
        if std::mem::replace(&mut speaker, now_speaking) != now_speaking {
            blocks.push(format!("## {speaker}"));
        }
        match &entry.event {
            HistoryEvent::UserMessage { text, content_blocks, .. } => {
                blocks.push(with_images(&with_fences_closed(text), content_blocks))
            }
            HistoryEvent::AssistantMessage { text, reasoning } => {
                blocks.push(reasoning.lines().map(|line| format!("> {line}\n")).collect());
                blocks.push(with_fences_closed(text));
            }
            HistoryEvent::ToolRequested { call, .. } => {
                blocks.push(fenced("", &format!("{} {:#}", call.name, call.arguments)));
            }
            HistoryEvent::ToolFinished { result } => blocks.extend(result_blocks(result)),
            HistoryEvent::ViewShown { view: View::Markdown { text } } => {
                blocks.push(with_fences_closed(text))
            }
            HistoryEvent::CommandFinished { line, text, .. } => {
                blocks.push(fenced("", &format!("{line}\n{text}")))
            }
            HistoryEvent::Compaction { summary } => {
                blocks
                    .extend(["*Older messages were compacted into:*".into(), fenced("", summary)]);
            }
            event => blocks.extend(remark(event).map(|remark| format!("*{remark}*"))),
        }
    }
    let blocks = blocks.iter().map(|block| block.trim_end()).filter(|block| !block.is_empty());
    blocks.collect::<Vec<_>>().join("\n\n") + "\n"
}

fn with_images(text: &str, blocks: &[ContentBlock]) -> String {
    let images = blocks.iter().filter_map(ContentBlock::image);
    images.fold(text.into(), |text, image| format!("{text}\n[Image: {image}]"))
}

fn result_blocks(result: &ToolResult) -> Vec<String> {
    let diffs = result.views.iter().filter_map(|view| match view {
        View::Diff { title, hunks, .. } => Some(fenced("diff", &format!("{title}\n{hunks}"))),
        _ => None,
    });
    let label = if result.has_failed() { "*Failed:*" } else { "*Result:*" };
    [label.into(), fenced("", &result.output)].into_iter().chain(diffs).collect()
}

/// A message that was cut off in a code block would swallow all that follows.
fn with_fences_closed(text: &str) -> String {
    let open = text.lines().map(str::trim).fold(None, |open: Option<&str>, line| {
        let mark = if line.starts_with('~') { '~' } else { '`' };
        let (fence, rest) = line.split_at(line.len() - line.trim_start_matches(mark).len());
        match open {
            Some(open) => Some(open).filter(|open| !(fence.starts_with(open) && rest.is_empty())),
            None => Some(fence).filter(|fence| fence.len() >= 3 && !rest.contains('`')),
        }
    });
    format!("{}\n{}", text.trim_end(), open.unwrap_or_default())
}

/// With a fence that nothing in the text can close.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

fn remark(event: &HistoryEvent) -> Option<String> {
    let remark = match event {
        HistoryEvent::Notice { message } | HistoryEvent::Remark { message } => message.clone(),
        HistoryEvent::PermissionChecked { tool, outcome: ApprovalOutcome::Rejected, .. } => {
            format!("The user denied {tool}")
        }
        HistoryEvent::RetryScheduled { retry, message } => format!("Retry {retry}: {message}"),
        HistoryEvent::Compaction { .. } => "Older messages were compacted".into(),
        HistoryEvent::TurnEnded { message: Some(message), .. } => format!("Failed: {message}"),
        HistoryEvent::TurnEnded { outcome: TurnOutcome::Cancelled, .. } => "Cancelled".into(),
        HistoryEvent::TurnEnded { outcome: TurnOutcome::Interrupted, .. } => "Interrupted".into(),
        _ => return None,
    };
    Some(one_line(&remark, 500))
}

fn title(info: &SessionInfo) -> &str {
    info.title.as_deref().unwrap_or("Untitled session")
}

fn facts(info: &SessionInfo) -> Vec<String> {
    let mut facts = vec![info.id.clone()];
    facts.extend(info.project.clone());
    facts.push(format!("started {}", local_time(info.created_at_ms)));
    facts.extend((info.usage.total() > 0).then(|| info.usage.to_string()));
    facts.extend(info.forked_from.as_ref().map(|parent| format!("forked from {parent}")));
    facts.extend(info.parent.as_ref().map(|parent| format!("child of {parent}")));
    facts.extend(info.worktree.as_ref().map(|name| format!("in the worktree {name}")));
    facts
}

fn local_time(milliseconds: u64) -> String {
    let time = Timestamp::from_millisecond(milliseconds.cast_signed()).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string()
}
