//! Packages as their authors have them, in folders beside a scenario's project.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::{Outcome, Scenario};

/// A stdio server with no dependency, which misbehaves as its arguments say.
pub const MCP_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/mcp_server.py");

impl Scenario {
    /// Copies a component crate's manifest and module to `../NAME`, and returns that path.
    pub fn component(&self, crate_folder: &str) -> String {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(crate_folder);
        let folder = format!("../{}", source.file_name().unwrap().display());
        self.write(
            &format!("{folder}/clat-plugin.json"),
            fs::read(source.join("clat-plugin.json")).unwrap(),
        );
        let manifest = self.json(&format!("{folder}/clat-plugin.json"));
        let entry = manifest["runtime"]["entry"].as_str().unwrap();
        self.write(
            &format!("{folder}/{entry}"),
            fs::read(Path::new(env!("MODULES")).join(entry)).unwrap(),
        );
        folder
    }

    /// An `mcp-stdio` package in `../ID`, which needs no compiling. `fields` join its manifest.
    pub fn program(&self, id: &str, version: &str, fields: Value) -> String {
        let folder = format!("../{id}");
        let _ = fs::remove_dir_all(self.path(&folder));
        let manifest = json!({
            "manifestVersion": 1,
            "id": id,
            "name": id,
            "version": version,
            "description": format!("The {id} of the tests."),
            "runtime": { "kind": "mcp-stdio", "entry": "bin/server" },
            "capabilities": { "tools": true },
        });
        self.write(&format!("{folder}/clat-plugin.json"), manifest.to_string());
        self.edit_json(&format!("{folder}/clat-plugin.json"), |all| {
            all.as_object_mut().unwrap().extend(fields.as_object().cloned().unwrap_or_default())
        });
        self.write(&format!("{folder}/bin/server"), fs::read(MCP_SERVER).unwrap());
        fs::set_permissions(
            self.path(&format!("{folder}/bin/server")),
            PermissionsExt::from_mode(0o755),
        )
        .unwrap();
        folder
    }

    pub fn edit_json(&self, path: &str, change: impl FnOnce(&mut Value)) {
        let mut document = self.json(path);
        change(&mut document);
        self.write(path, document.to_string());
    }

    /// `clat plugin`, with words apart by spaces.
    pub fn plugin(&self, words: &str) -> Outcome {
        self.command(&["plugin"].into_iter().chain(words.split(' ')).collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn install(&self, source: &str) {
        self.plugin(&format!("install {source} --accept-capabilities")).succeeded();
    }

    /// Its entry in `clat plugin list`, or null.
    #[track_caller]
    pub fn listed(&self, id: &str) -> Value {
        let all = self.plugin("list --json").json();
        all.as_array()
            .unwrap()
            .iter()
            .find(|plugin| plugin["id"] == id)
            .cloned()
            .unwrap_or_default()
    }
}
