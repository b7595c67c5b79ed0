//! One run's ledger of tokens, for its own requests and its components'.

use std::sync::{Mutex, MutexGuard, PoisonError};

use clat_protocol::{Failure, FailureCode, Usage, grouped};

use super::MIN_REPLY;

const WARN_AT_PERCENT: [u64; 2] = [90, 50];

pub(crate) struct Spending {
    limit: Option<u64>,
    /// What the user can change to raise it.
    setting: &'static str,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    reported: Usage,
    /// What was reported, and what was reserved for requests with no report.
    charged: u64,
    warned_at_percent: u64,
}

/// It stays charged unless it is settled.
pub(super) struct Reservation<'a> {
    spending: &'a Spending,
    tokens: u64,
    /// What the limit leaves for the reply.
    pub(super) output_left: Option<u64>,
}

impl Spending {
    /// A `limit` of 0 is none. The lower of the two counts.
    pub(super) fn new(limit: u64, leased: Option<u64>) -> Self {
        let limit = Some(limit).filter(|&limit| limit > 0).into_iter().chain(leased).min();
        let setting = if limit == leased { "lease_tokens" } else { "spend_limit" };
        Self { limit, setting, book: Mutex::default() }
    }

    pub(crate) fn left(&self) -> u64 {
        self.limit.map_or(u64::MAX, |limit| limit.saturating_sub(self.book().charged))
    }

    pub(crate) fn usage(&self) -> Usage {
        self.book().reported
    }

    pub(super) fn reserve(&self, input: u64, output: u64) -> Result<Reservation<'_>, Failure> {
        let mut book = self.book();
        let output_left =
            self.limit.map(|limit| limit.saturating_sub(book.charged.saturating_add(input)));
        if let Some(limit) = self.limit.filter(|_| output_left < Some(MIN_REPLY)) {
            let [limit, charged, input] = [limit, book.charged, input].map(grouped);
            let message = format!(
                "The run stopped at its spend limit of {limit} tokens: {charged} are used, and the next \
                 request takes about {input}. Ask it to go on, or raise {}.",
                self.setting
            );
            return Err(Failure::new(FailureCode::SpendLimit, message));
        }
        let tokens = input + output.min(output_left.unwrap_or(output));
        book.charged = book.charged.saturating_add(tokens);
        Ok(Reservation { spending: self, tokens, output_left })
    }

    /// Each is given once.
    pub(crate) fn warning(&self) -> Option<String> {
        let (limit, mut book) = (self.limit?, self.book());
        let used = book.charged.saturating_mul(100) / limit;
        let percent = WARN_AT_PERCENT
            .into_iter()
            .find(|&percent| used >= percent && percent > book.warned_at_percent)?;
        book.warned_at_percent = percent;
        Some(format!(
            "This run has used over {percent}% of its spend limit of {} tokens.",
            grouped(limit)
        ))
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reservation<'_> {
    /// `attempts` counts the replies that began. Each that reported no usage costs the whole reservation.
    pub(super) fn settle(self, attempts: u64, usage: Option<Usage>) {
        let mut book = self.spending.book();
        let unreported = attempts.saturating_sub(usage.is_some().into());
        let cost =
            (unreported * self.tokens).saturating_add(usage.map_or(0, |usage| usage.total()));
        book.charged = (book.charged - self.tokens).saturating_add(cost);
        book.reported += usage.unwrap_or_default();
    }
}
