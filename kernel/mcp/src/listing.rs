//! What a server offers, in the form that the model is given it.

use std::sync::Arc;
use std::time::Duration;

use clat_host::{EXTERNAL_PREFIX, MAX_TOOL_NAME_BYTES, Tool, portable_schema};
use clat_permission::Outside;
use clat_protocol::{Effect, ToolSpec};
use rmcp::ServiceError;
use rmcp::model::{GetPromptRequestParams, Prompt, ToolAnnotations};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::call::RemoteTool;
use crate::link::{Connection, Link};
use crate::resources;

const PATIENCE: Duration = Duration::from_secs(30);
const MAX_TOOLS: usize = 512;
const MAX_PAGES: usize = 32;
const MAX_PROMPTS: usize = 128;
const MAX_PROMPT_BYTES: usize = 256 << 10;
const MAX_DESCRIPTION_BYTES: usize = 8 << 10;
const HASH_DIGITS: usize = 8;
/// In a prompt's `_meta`, it marks one that belongs in the model's instructions.
const SYSTEM_PROMPT: &str = "clat/dshSystemPrompt";

#[derive(Clone, Default)]
pub(crate) struct Listing {
    pub(crate) protocol: String,
    pub(crate) tools: Vec<Arc<Tool>>,
    pub(crate) instructions: String,
    /// Those that are for the user to call.
    pub(crate) prompts: Vec<Prompt>,
    /// What cannot be offered, and why.
    pub(crate) left_out: Vec<String>,
}

impl Link {
    /// `servers` are the names of all of the project's, whose tools' names must not be taken.
    pub(crate) async fn list(self: &Arc<Self>, servers: &[String]) -> Result<Listing, String> {
        let connection = self.connection().await?;
        match tokio::time::timeout(PATIENCE, self.gather(&connection, servers)).await {
            Ok(Ok(listing)) => Ok(listing),
            Ok(Err(error)) => Err(self.explain(&connection, error).await),
            Err(_) => Err(self.tail.explain("it did not list its tools within 30 s")),
        }
    }

    async fn gather(
        self: &Arc<Self>,
        Connection { service, .. }: &Connection,
        servers: &[String],
    ) -> Result<Listing, ServiceError> {
        let (granted, peer) =
            (&self.definition.granted, service.peer_info().ok_or(ServiceError::TransportClosed)?);
        let mut listing =
            Listing { protocol: peer.protocol_version.to_string(), ..Listing::default() };
        let is_offered = |tool: &rmcp::model::Tool| self.definition.offers_tool(&tool.name);
        let (mut listed, mut cursor) = (Vec::new(), None);
        for _ in (0..MAX_PAGES).take_while(|_| granted.tools && peer.capabilities.tools.is_some()) {
            let page = service
                .list_tools(serde_json::from_value(json!({ "cursor": cursor })).ok())
                .await?;
            // Before the limit, since naming some tools is the remedy for having too many.
            listed.extend(page.tools.into_iter().filter(is_offered));
            cursor = page.next_cursor.filter(|next| !next.is_empty());
            if cursor.is_none() || listed.len() > MAX_TOOLS {
                break;
            }
        }
        if cursor.is_some() || listed.len() > MAX_TOOLS {
            listed.truncate(MAX_TOOLS);
            listing
                .left_out
                .push(format!("the tools past the limit of {MAX_TOOLS}, on {MAX_PAGES} pages"));
        }
        let mut added = Vec::new();
        if granted.tools && peer.capabilities.resources.is_some() {
            added = resources::tools();
            added.retain(|tool| is_offered(tool) && listed.iter().all(|own| own.name != tool.name));
            listed.extend(added.clone());
        }
        // A server's own order may change, and the provider's cache depends on it.
        listed.sort_by(|a, b| a.name.cmp(&b.name));
        listed.dedup_by(|a, b| a.name == b.name);
        let originals: Vec<_> = listed.iter().map(|tool| &*tool.name).collect();
        for tool in &listed {
            let name = name_for(&self.definition.name, &tool.name, &originals, servers);
            match self.adopt(tool, name, added.contains(tool)) {
                Ok(tool) => listing.tools.push(tool.into()),
                Err(problem) => {
                    listing.left_out.push(format!("the tool {}, as {problem}", tool.name))
                }
            }
        }

        let mut texts = Vec::from_iter(peer.instructions.clone().filter(|_| granted.prompts));
        if granted.prompts && peer.capabilities.prompts.is_some() {
            // A server that cannot list them keeps its tools.
            let prompts = service.list_all_prompts_with_max_pages(MAX_PAGES).await;
            let prompts = prompts.map(|all| all.items).unwrap_or_default();
            let (marked, ordinary): (Vec<_>, Vec<_>) =
                prompts.into_iter().partition(|prompt| json!(prompt.meta)[SYSTEM_PROMPT] == true);
            listing.prompts = ordinary;
            for prompt in marked.into_iter().take(MAX_PROMPTS) {
                let messages =
                    service.get_prompt(GetPromptRequestParams::new(prompt.name)).await?.messages;
                texts.extend(
                    messages.iter().filter_map(|message| {
                        json!(message.content)["text"].as_str().map(Into::into)
                    }),
                );
            }
        }
        let mut room = MAX_PROMPT_BYTES;
        let is_too_much =
            |text: &mut String| room.checked_sub(text.len()).map(|left| room = left).is_none();
        if texts.extract_if(.., is_too_much).count() > 0 {
            listing.left_out.push("instructions over the limit of 256 KiB".into());
        }
        Ok(Listing { instructions: texts.join("\n\n"), ..listing })
    }

    fn adopt(
        self: &Arc<Self>,
        tool: &rmcp::model::Tool,
        name: String,
        is_for_resources: bool,
    ) -> Result<Tool, String> {
        let description =
            tool.description.as_deref().or(tool.title.as_deref()).unwrap_or(&tool.name);
        let description =
            description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)].into();
        let spec = ToolSpec {
            name: name.clone(),
            description,
            parameters: portable_schema(&json!(tool.input_schema))?,
            grammar: None,
        };
        let (effect, only_reads) = effect_of(&tool.annotations.clone().unwrap_or_default());
        let sends_data = effect == Effect::Network || self.definition.sends_data();
        let facts =
            Outside { server: self.definition.name.clone(), name, effect, only_reads, sends_data };
        Ok(Tool::external(
            spec,
            Arc::new(RemoteTool {
                link: Arc::clone(self),
                name: tool.name.to_string(),
                facts,
                is_for_resources,
            }),
        ))
    }
}

/// With whether it only reads. What is not said is taken at its worst, as the protocol has it.
fn effect_of(hints: &ToolAnnotations) -> (Effect, bool) {
    let is_closed = hints.open_world_hint == Some(false);
    match (hints.read_only_hint, hints.destructive_hint) {
        (_, Some(true)) => (Effect::Destructive, false),
        (Some(true), _) => (if is_closed { Effect::ExternalRead } else { Effect::Network }, true),
        (_, Some(false)) => (if is_closed { Effect::Write } else { Effect::Network }, false),
        _ => (Effect::Destructive, false),
    }
}

/// A tool's name for the model, unless that has to be shortened.
fn whole_name(server: &str, tool: &str) -> String {
    format!("{EXTERNAL_PREFIX}{}_{}", plain(server), plain(tool))
}

/// The names by which a deny or ask rule may mean a server's tool: ours, and Claude Code's.
pub fn names_in_rules(server: &str, tool: &str) -> [String; 2] {
    [whole_name(server, tool), format!("mcp__{}__{}", plain(server), plain(tool))]
}

fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// It gets a hash if it is too long, or if another tool has a better right to it.
fn name_for(server: &str, tool: &str, siblings: &[&str], servers: &[String]) -> String {
    let own = format!("{}_{}", plain(server), plain(tool));
    let is_a_siblings = plain(tool) != tool
        && siblings.iter().any(|other| *other != tool && plain(other) == plain(tool));
    let is_another_servers = servers.iter().any(|other| {
        other != server
            && plain(other).len() >= plain(server).len()
            && own.starts_with(&(plain(other) + "_"))
    });
    let mut name = whole_name(server, tool);
    if is_a_siblings || is_another_servers || name.len() > MAX_TOOL_NAME_BYTES {
        name.truncate(MAX_TOOL_NAME_BYTES - HASH_DIGITS - 1);
        name = format!(
            "{name}_{:.HASH_DIGITS$}",
            hex::encode(Sha256::digest(format!("{server}\0{tool}")))
        );
    }
    name
}
