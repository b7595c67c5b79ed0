//! Child runs: a conversation of their own in memory, a few tools that read, and hard budgets.

use std::sync::Arc;
use std::time::{Duration, Instant};

use clat_host::{Caller, ChildReport, ChildTask, Tool};
use clat_protocol::{Item, ToolCall, grouped, one_line};
use clat_provider::Request;
use clat_storage::Preferences;
use futures_util::future::join_all;

use super::{Asker, Gate};
use crate::context::Context;
use crate::recorder::Record;

const MAX_ANSWER_BYTES: usize = 32 << 10;
const MAX_CALLS_AT_ONCE: usize = 8;
/// What is kept for the last reply.
const ANSWER_TOKENS: u64 = 1000;
const LAST_CALL: &str =
    "Your budget is nearly spent. Call no more tools, and report now what you have found.";

impl Gate {
    pub(super) async fn children(
        &self,
        package: &str,
        tasks: &[ChildTask],
    ) -> Result<Vec<ChildReport>, String> {
        if self.asker != Asker::Model {
            return Err("Only the model's own call can start a child.".into());
        }
        let seconds = self.reserve(tasks)?;
        let reports =
            join_all(tasks.iter().map(|task| self.child(package, task, task.seconds.min(seconds))))
                .await;
        let mut so_far = self.context.course.so_far();
        for (task, report) in tasks.iter().zip(&reports) {
            so_far.child_tokens = so_far.child_tokens - task.max_tokens + report.tokens;
            so_far.child_seconds =
                so_far.child_seconds - task.seconds.min(seconds) + report.time.as_secs();
        }
        Ok(reports)
    }

    /// Returns the seconds that each may take.
    fn reserve(&self, tasks: &[ChildTask]) -> Result<u64, String> {
        let Preferences { child_runs, child_tokens, child_seconds, .. } =
            self.context.terms.preferences;
        if tasks.iter().any(|task| task.max_tokens > child_tokens || task.seconds > child_seconds) {
            return Err(format!(
                "A child can have at most {} tokens and {child_seconds} seconds.",
                grouped(child_tokens)
            ));
        }
        let mut so_far = self.context.course.so_far();
        let (count, wanted) = (
            tasks.len() as u64,
            tasks.iter().fold(0, |sum, task| task.max_tokens.saturating_add(sum)),
        );
        let tokens = child_tokens
            .saturating_mul(2)
            .saturating_sub(so_far.child_tokens)
            .min(self.context.spending.left());
        let seconds = child_seconds.saturating_mul(2).saturating_sub(so_far.child_seconds);
        let runs = child_runs.saturating_sub(so_far.children);
        if count > runs || wanted > tokens || seconds < count {
            return Err(format!(
                "None was started. This run has room for {runs} more children, with {} tokens and {seconds} seconds between them.",
                grouped(tokens)
            ));
        }
        (so_far.children, so_far.child_tokens) =
            (so_far.children + count, so_far.child_tokens + wanted);
        let each = seconds / count.max(1);
        so_far.child_seconds += tasks.iter().map(|task| task.seconds.min(each)).sum::<u64>();
        Ok(each)
    }

    async fn child(&self, package: &str, task: &ChildTask, seconds: u64) -> ChildReport {
        let (context, began) =
            (self.context.sequel(self.context.cancel.child_token()), Instant::now());
        let mut child = Child {
            parent: self,
            context: &context,
            package,
            task,
            report: ChildReport::default(),
        };
        let deadline = async {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            context.cancel.cancel();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = child.converse() => outcome,
            never = deadline => never,
        };
        let trouble = outcome.err().map(|trouble| match () {
            () if self.context.cancel.is_cancelled() => "It was cancelled.".into(),
            () if context.cancel.is_cancelled() => format!("It ran out of its {seconds} seconds."),
            () => trouble,
        });
        child.say(trouble.as_deref().unwrap_or("done"));
        let mut report = ChildReport { trouble, time: began.elapsed(), ..child.report };
        report.answer.truncate(report.answer.floor_char_boundary(MAX_ANSWER_BYTES));
        report
    }
}

struct Child<'a> {
    parent: &'a Gate,
    context: &'a Arc<Context>,
    package: &'a str,
    task: &'a ChildTask,
    report: ChildReport,
}

impl Child<'_> {
    async fn converse(&mut self) -> Result<(), String> {
        let (context, task) = (self.context, self.task);
        let tools =
            task.tools.iter().filter_map(|name| self.tool(name)).map(|tool| tool.spec.clone());
        let mut request = Request {
            instructions: task.instructions.as_str().into(),
            tools: tools.collect(),
            conversation: vec![Arc::new(Item::user(&*task.prompt))],
            session: Some(clat_journal::new_id()),
            ..Request::default()
        };
        self.say("started");
        let spent = || format!("It used up its {} tokens.", grouped(task.max_tokens));
        loop {
            let left = task.max_tokens.saturating_sub(self.report.tokens);
            let is_last = left < 2 * context.usage_of(&request).input() + 2 * ANSWER_TOKENS;
            request.conversation.extend(is_last.then(|| Arc::new(Item::user(LAST_CALL))));
            let usage = context.usage_of(&request);
            let room = left
                .checked_sub(usage.input())
                .filter(|&room| room >= ANSWER_TOKENS / 4)
                .ok_or_else(spent)?;
            request.max_output_tokens =
                Some(room.min(context.model.info().max_output_tokens.unwrap_or(room)));

            // Until a reply says otherwise, the request has cost what it was reckoned to.
            self.report.tokens += usage.input();
            let asked = context
                .cancel
                .run_until_cancelled(context.ask(&mut request, usage, true, &drop))
                .await;
            let reply = asked.ok_or_else(String::new)?.map_err(|failure| failure.message)?;
            context.journal_usage(self.package, &reply);
            let reckoned = || usage.input() + context.tokens_of_text(&reply.message.text);
            self.report.tokens = self.report.tokens - usage.input()
                + reply.usage.map_or_else(reckoned, |usage| usage.total());
            if !reply.message.text.trim().is_empty() {
                self.report.answer.clone_from(&reply.message.text);
            }
            match (reply.message.calls.len() as u64, is_last) {
                (0, _) => return Ok(()),
                (_, true) => return Err(spent()),
                (calls, _) => {
                    // The results must leave room for the request that carries them, and for its answer.
                    let left = task
                        .max_tokens
                        .saturating_sub(self.report.tokens)
                        .min(usage.window * 4 / 5);
                    let share = left.saturating_sub(usage.input() + 2 * ANSWER_TOKENS) / 2 / calls;
                    let mut results = Vec::new();
                    for group in reply.message.calls.chunks(MAX_CALLS_AT_ONCE) {
                        results.extend(
                            join_all(group.iter().map(|call| {
                                self.answer(call, reply.broken_calls.get(&call.id), share)
                            }))
                            .await,
                        );
                    }
                    self.report.calls += calls as u32;
                    request.conversation.extend(
                        [Item::Assistant(reply.message)].into_iter().chain(results).map(Arc::new),
                    );
                }
            }
        }
    }

    async fn answer(&self, call: &ToolCall, broken: Option<&String>, max_tokens: u64) -> Item {
        self.say(&format!("{} {}", call.name, call.subject()));
        let outcome = match (broken, self.tool(&call.name)) {
            (Some(problem), _) => Err(problem.clone()),
            (None, None) => {
                Err(format!("You can only read, with these tools: {}.", self.task.tools.join(", ")))
            }
            (None, Some(tool)) => {
                let gate = Gate::new(self.context, call.clone(), Asker::Child);
                gate.perform(&tool, Record::default())
                    .await
                    .into_text()
                    .0
                    .map_err(|error| error.message)
            }
        };
        let is_error = outcome.is_err();
        let (Ok(mut text) | Err(mut text)) = outcome;
        let tokens = self.context.tokens_of_text(&text);
        if tokens > max_tokens && !is_error {
            text.truncate(
                text.floor_char_boundary((text.len() as u64 * max_tokens / tokens) as usize),
            );
            text += "\n[The rest is left out, to fit your budget.]";
        }
        Item::ToolResult { call_id: call.id.clone(), text, images: Vec::new(), is_error }
    }

    fn tool(&self, name: &str) -> Option<Arc<Tool>> {
        let is_listed = self.task.tools.iter().any(|listed| listed == name);
        self.parent.tool(name).ok().filter(|tool| is_listed && tool.only_reads())
    }

    fn say(&self, what: &str) {
        self.parent
            .show_output(format!("{}\n", one_line(&format!("{}: {what}", self.task.label), 200)));
    }
}
