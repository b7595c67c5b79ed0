//! Retries passing faults, visibly and a bounded number of times.

use std::time::Duration;

use clat_protocol::{Failure, StreamEvent};

use crate::{Model, Reply, Request, Sink};

const MAX_RETRIES: u32 = 3;
const FIRST_DELAY_MS: u64 = 1000;
/// A server that asks for more is better left, with word of when to come back.
const MAX_DELAY_MS: u64 = 120_000;

pub async fn ask(model: &dyn Model, request: &Request, sink: Sink<'_>) -> Result<Reply, Failure> {
    let mut retry = 0;
    loop {
        let mut failure = match model.stream(request, sink).await {
            Err(failure) if failure.code.is_passing() => failure,
            settled => return settled,
        };
        let delay_ms = (FIRST_DELAY_MS << retry).max(failure.provider_retry_after_ms.unwrap_or(0));
        if delay_ms > MAX_DELAY_MS {
            let minutes = delay_ms.div_ceil(60_000);
            failure.message += &match (minutes / 60, minutes % 60) {
                (0, minutes) => format!(" Try again in {minutes} minutes."),
                (hours, minutes) => format!(" Try again in {hours} h {minutes} min."),
            };
            return Err(failure);
        }
        if retry == MAX_RETRIES {
            failure.message += &format!(" Gave up after {} attempts.", retry + 1);
            return Err(failure);
        }
        retry += 1;
        sink(StreamEvent::RetryScheduled { retry, max_retries: MAX_RETRIES, delay_ms, failure });
        tokio::time::sleep(Duration::from_millis(delay_ms)).await;
        sink(StreamEvent::RetryStarted { retry });
    }
}
