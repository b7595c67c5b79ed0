//! Tokens, and what they cost.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Includes those read from the cache and written to it.
    pub input_tokens: u64,
    /// Includes reasoning.
    pub output_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u64>,
    /// Millionths of a US dollar, for the requests whose price is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_micro_usd: Option<u64>,
    /// The cost lacks some requests, whose price or whose tokens are not known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cost_is_partial: bool,
}

impl Usage {
    /// The cost, or with no prices the tokens. None if nothing has been used.
    pub fn brief(&self) -> Option<String> {
        let bound = if self.cost_is_partial { "at least " } else { "" };
        match (self.cost_micro_usd.map(|cost| cost as f64 / 1e6), self.total()) {
            (Some(dollars @ ..0.1), _) => Some(format!("{bound}${dollars:.3}")),
            (Some(dollars), _) => Some(format!("{bound}${dollars:.2}")),
            (None, 0) => None,
            (None, tokens) => Some(format!("{} tokens", rounded(tokens))),
        }
    }

    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The input that the cache had no part in.
    pub fn plain_input_tokens(&self) -> u64 {
        let cached = [self.cached_input_tokens, self.cache_write_tokens].into_iter().flatten();
        cached.fold(self.input_tokens, u64::saturating_sub)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        let sum = |a: Option<u64>, b| a.into_iter().chain(b).reduce(u64::saturating_add);
        let is_unpriced = |usage: &Self| usage.cost_micro_usd.is_none() && usage.total() > 0;
        let has_cost = self.cost_micro_usd.or(other.cost_micro_usd).is_some();
        self.cost_is_partial |=
            other.cost_is_partial || (has_cost && (is_unpriced(self) || is_unpriced(&other)));
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_input_tokens = sum(self.cached_input_tokens, other.cached_input_tokens);
        self.cache_write_tokens = sum(self.cache_write_tokens, other.cache_write_tokens);
        self.reasoning_tokens = sum(self.reasoning_tokens, other.reasoning_tokens);
        self.cost_micro_usd = sum(self.cost_micro_usd, other.cost_micro_usd);
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} tokens in", grouped(self.input_tokens))?;
        if let Some(cached @ 1..) = self.cached_input_tokens {
            let percent = (cached.saturating_mul(100) / self.input_tokens.max(1)).min(100);
            write!(formatter, " ({percent}% cached)")?;
        }
        write!(formatter, ", {} out", grouped(self.output_tokens))?;
        let bound = if self.cost_is_partial { "at least " } else { "" };
        match self.cost_micro_usd.map(|cost| cost as f64 / 1e6) {
            Some(dollars @ ..0.1) => write!(formatter, ", {bound}${dollars:.4}"),
            Some(dollars) => write!(formatter, ", {bound}${dollars:.2}"),
            None => Ok(()),
        }
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// As `input`, if there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<f64>,
    /// From these numbers of input tokens on, in rising order, another price holds for the whole request.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub above: Vec<(u64, Price)>,
}

impl Price {
    /// Of one request, in millionths of a dollar.
    pub fn cost(&self, usage: &Usage) -> u64 {
        let tier = self.above.iter().rfind(|(tokens, _)| usage.input_tokens > *tokens);
        let price = tier.map_or(self, |(_, price)| price);
        let parts = [
            (Some(usage.plain_input_tokens()), None),
            (usage.cached_input_tokens, price.cache_read),
            (usage.cache_write_tokens, price.cache_write),
            (Some(usage.output_tokens), Some(price.output)),
        ];
        let cost = |(tokens, rate): (Option<u64>, Option<f64>)| {
            tokens.unwrap_or(0) as f64 * rate.unwrap_or(price.input)
        };
        parts.into_iter().map(cost).sum::<f64>().round() as u64
    }
}

/// The next request, in estimated tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextUsage {
    pub instructions: u64,
    pub tools: u64,
    pub history: u64,
    pub images: u64,
    /// Kept free for the reply.
    pub reserve: u64,
    pub window: u64,
}

impl ContextUsage {
    pub fn input(&self) -> u64 {
        self.instructions + self.tools + self.history + self.images
    }
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Such as 950, 1.2K or 3.4M.
pub fn rounded(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        1000..999_950 => format!("{:.1}K", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_rounds_up_takes_the_next_unit() {
        assert_eq!([999, 999_949, 999_960].map(rounded), ["999", "999.9K", "1.0M"]);
    }

    #[test]
    fn a_sum_says_that_its_cost_lacks_a_part_in_whichever_order_it_is_made() {
        let unpriced = Usage { input_tokens: 10, ..Usage::default() };
        let priced = Usage { cost_micro_usd: Some(500_000), ..unpriced };
        for (parts, expected) in [
            ([priced, priced], "20 tokens in, 0 out, $1.00"),
            ([unpriced, unpriced], "20 tokens in, 0 out"),
            ([priced, unpriced], "20 tokens in, 0 out, at least $0.50"),
            ([unpriced, priced], "20 tokens in, 0 out, at least $0.50"),
        ] {
            let mut sum = Usage::default();
            for part in parts {
                sum += part;
            }
            assert_eq!(sum.to_string(), expected);
        }
    }
}
