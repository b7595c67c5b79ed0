//! `ask_user`.

use clat_plugin::user::{self, Choice, Field};
use clat_plugin::{Error, Reply, Result, tool};
use schemars::JsonSchema;
use serde::Deserialize;

clat_plugin::export!(tools: [ask_user]);

const MAX_OPTIONS: usize = 12;
const MAX_QUESTION_CHARS: usize = 1000;
const GO_ON: &str = "Go on with your best judgement and say what you assumed, or stop and put the question in your reply.";

#[derive(Deserialize, JsonSchema)]
struct Answer {
    label: String,
    description: Option<String>,
}

/// Ask the user one short question, when a choice is theirs to make and you cannot find
/// the answer yourself. Put the option that you recommend first.
#[tool(effect = Pure)]
fn ask_user(
    question: String,
    options: Option<Vec<Answer>>,
    /// Let them type an answer of their own.
    #[arg(default = true)]
    allow_custom: bool,
) -> Result<Reply> {
    let options = options.unwrap_or_default();
    if !(1..=MAX_QUESTION_CHARS).contains(&question.trim().chars().count())
        || options.len() > MAX_OPTIONS
    {
        return Err(Error::Invalid(format!(
            "A question has 1 to {MAX_QUESTION_CHARS} characters, and at most {MAX_OPTIONS} options."
        )));
    }
    let choices: Vec<_> = options
        .into_iter()
        .map(|option| Choice::new(option.label, option.description.unwrap_or_default()))
        .collect();
    let field = match choices.is_empty() {
        true => Field::Text { label: String::new(), initial: String::new() },
        false => {
            let label = if allow_custom { "Pick one, or type your own answer" } else { "" };
            Field::Choice { label: label.into(), choices, allow_custom }
        }
    };
    match user::ask_one(question.trim(), field) {
        Ok(Some(answer)) if !answer.trim().is_empty() => {
            Ok(Reply::text(format!("The user answered: {answer}")).summary(answer))
        }
        Ok(_) => Err(Error::Denied(format!("The user declined to answer.\n{GO_ON}"))),
        Err(Error::Denied(why)) => Err(Error::Denied(format!("{why}\n{GO_ON}"))),
        Err(error) => Err(error),
    }
}
