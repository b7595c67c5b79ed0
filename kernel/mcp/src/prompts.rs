//! A server's prompts, as the slash commands `/SERVER:PROMPT`.

use std::time::Duration;

use clat_protocol::{CommandSpec, one_line};
use rmcp::model::{GetPromptRequestParams, Prompt};
use serde_json::{Map, Value, json};

use crate::server::State;
use crate::{McpError, Servers};

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_DESCRIPTION_CHARS: usize = 100;

impl Servers {
    /// Of those that are ready.
    pub fn commands(&self) -> Vec<CommandSpec> {
        let spec = |(server, prompt): (String, Prompt)| {
            let about =
                one_line(prompt.description.as_deref().unwrap_or_default(), MAX_DESCRIPTION_CHARS);
            CommandSpec::new(
                &[&command_name(&server, &prompt)],
                format!("{about}{}", usage(&prompt)).trim(),
            )
        };
        self.prompts().into_iter().map(spec).collect()
    }

    /// The text of a command's prompt. None if no server has such a command.
    pub async fn prompt(&self, command: &str, arguments: &str) -> Result<Option<String>, McpError> {
        let mut all = self.prompts().into_iter();
        let Some((server, prompt)) = all.find(|(server, it)| command_name(server, it) == command)
        else {
            return Ok(None);
        };
        let (values, rest) = assign(&prompt, arguments)
            .map_err(|missing| format!("give its {missing}: /{command}{}", usage(&prompt)))?;
        let failed = |problem: String| format!("the MCP server {server} failed: {problem}");
        let link = self.link_of(&server)?;
        let connection = link.connection().await.map_err(failed)?;
        let mut request = GetPromptRequestParams::new(prompt.name);
        request.arguments = Some(values);
        let answer = tokio::time::timeout(PATIENCE, connection.service.get_prompt(request)).await;
        let messages = match answer.map_err(|_| failed("it did not answer within 30 s".into()))? {
            Ok(answer) => answer.messages,
            Err(error) => return Err(failed(link.explain(&connection, error).await).into()),
        };
        let texts = messages.iter().map(|message| text_of(&json!(message.content)));
        Ok(Some(Vec::from_iter(texts.chain([rest.into()])).join("\n\n").trim().into()))
    }

    fn prompts(&self) -> Vec<(String, Prompt)> {
        let mut prompts = Vec::new();
        for server in &self.all {
            if let State::Ready(listing) = &*server.state.borrow() {
                prompts.extend(listing.prompts.iter().map(|it| (server.name.clone(), it.clone())));
            }
        }
        prompts
    }
}

fn command_name(server: &str, prompt: &Prompt) -> String {
    format!("{server}:{}", prompt.name)
        .replace(|it: char| !it.is_alphanumeric() && !"-_:".contains(it), "-")
}

fn usage(prompt: &Prompt) -> String {
    let word = |argument: &rmcp::model::PromptArgument| match argument.required {
        Some(true) => format!(" {}", argument.name.to_uppercase()),
        _ => format!(" [{}]", argument.name),
    };
    prompt.arguments.iter().flatten().map(word).collect()
}

/// Each argument gets a word or a quoted text, and the last the rest of the line. Returns what is
/// left for a prompt that takes none, or as an error the name of one that is missing.
fn assign<'a>(prompt: &Prompt, mut line: &'a str) -> Result<(Map<String, Value>, &'a str), String> {
    let (arguments, mut values) = (prompt.arguments.as_deref().unwrap_or_default(), Map::new());
    for (count, argument) in (1..).zip(arguments) {
        let quoted = line.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let (value, rest) = match quoted {
            Some((value, rest)) if count < arguments.len() || rest.is_empty() => (value, rest),
            _ if count == arguments.len() => (line, ""),
            _ => line.split_once(char::is_whitespace).unwrap_or((line, "")),
        };
        if !value.is_empty() {
            values.insert(argument.name.clone(), value.into());
        } else if argument.required == Some(true) {
            return Err(argument.name.clone());
        }
        line = rest.trim_start();
    }
    Ok((values, line))
}

fn text_of(content: &Value) -> String {
    let body = content.get("resource").unwrap_or(content);
    match (body["text"].as_str(), body["uri"].as_str()) {
        (Some(text), None) => text.into(),
        (Some(text), Some(uri)) => format!("[Resource {uri}]\n{text}"),
        (None, Some(uri)) => format!("[Resource {uri}]"),
        (None, None) => {
            format!("[The prompt's {} is left out.]", body["type"].as_str().unwrap_or("data"))
        }
    }
}
