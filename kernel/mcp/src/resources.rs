//! A server's resources, as two more tools of its own. So they take the pipeline as the rest do.

use rmcp::model::{ReadResourceRequestParams, Tool};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceError};
use serde_json::{Value, json};

use crate::client::Client;

const LIST: &str = "list_resources";
const READ: &str = "read_resource";
const MAX_PAGES: usize = 32;

/// As the server would have listed them.
pub(crate) fn tools() -> Vec<Tool> {
    let hints = json!({ "readOnlyHint": true, "openWorldHint": false });
    let uri = json!({ "type": "object", "properties": { "uri": { "type": "string" } }, "required": ["uri"] });
    let all = json!([
        { "name": LIST, "description": "List this server's resources.", "inputSchema": { "type": "object" }, "annotations": hints },
        { "name": READ, "description": "Read one of this server's resources.", "inputSchema": uri, "annotations": hints },
    ]);
    serde_json::from_value(all).unwrap_or_default()
}

/// The result has the form of a tool's.
pub(crate) async fn call(
    server: &RunningService<RoleClient, Client>,
    tool: &str,
    arguments: &Value,
) -> Result<Value, ServiceError> {
    if tool == READ {
        let request = ReadResourceRequestParams::new(arguments["uri"].as_str().unwrap_or_default());
        let contents = server.read_resource(request).await?;
        let blocks = json!(contents)["contents"].as_array().cloned().unwrap_or_default();
        return Ok(json!({ "content": blocks }));
    }
    let resources = json!(server.list_all_resources_with_max_pages(MAX_PAGES).await?.items);
    // Many servers with resources do not know this request.
    let templates = server.list_all_resource_templates_with_max_pages(MAX_PAGES).await;
    let templates = json!(templates.map(|all| all.items).unwrap_or_default());
    let line = |item: &Value| {
        let fields = ["uri", "uriTemplate", "name", "description"].map(|key| item[key].as_str());
        Vec::from_iter(fields.into_iter().flatten()).join("  ")
    };
    let all = [&resources, &templates].into_iter().filter_map(Value::as_array).flatten();
    Ok(json!({ "content": [{ "text": Vec::from_iter(all.map(line)).join("\n") }] }))
}
