//! `package_version`, since a model remembers only the versions of its training.

use clat_plugin::http::Request;
use clat_plugin::{Error, Reply, Result, approve, excerpt, tool};
use schemars::JsonSchema;
use semver::Version;
use serde::Deserialize;
use serde_json::Value;

clat_plugin::export!(tools: [package_version]);

const MAX_BYTES: u32 = 16 << 20;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Registry {
    Cargo,
    Npm,
    Pypi,
}

/// Look up a package's latest stable version and what it needs. Use it before you add or upgrade a dependency.
#[tool(effect = Network)]
fn package_version(registry: Registry, name: String) -> Result<Reply> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "@/._-".contains(c);
    if name.is_empty() || !name.chars().all(is_plain) || name.contains("..") {
        return Err(Error::Invalid(format!(
            "{name:?} is not a package's name. Give it with no version."
        )));
    }
    let url = match registry {
        Registry::Cargo => format!("https://index.crates.io/{}", index_path(&name.to_lowercase())),
        Registry::Npm => format!("https://registry.npmjs.org/{name}/latest"),
        Registry::Pypi => format!("https://pypi.org/pypi/{name}/json"),
    };
    let response = approve(Request::get(url))?.send(MAX_BYTES)?;
    match response.status {
        200 => {}
        404 => {
            return Err(Error::NotFound(format!(
                "That registry has no package {name}. Do not depend on it; check the name."
            )));
        }
        status => return Err(Error::Failed(format!("The registry answered HTTP {status}."))),
    }
    // The index of crates has a line for each version.
    let mut documents = serde_json::Deserializer::from_slice(&response.body)
        .into_iter::<Value>()
        .map_while(|document| document.ok());
    let (latest, facts): (_, &[_]) = match registry {
        Registry::Cargo => (
            newest_crate(documents),
            &[("", "/vers"), ("Rust", "/rust_version"), ("Features", "/features")],
        ),
        Registry::Npm => (
            documents.next(),
            &[
                ("", "/version"),
                ("About", "/description"),
                ("DEPRECATED", "/deprecated"),
                ("Node", "/engines/node"),
                ("Peers", "/peerDependencies"),
                ("Licence", "/license"),
            ],
        ),
        Registry::Pypi => (
            documents.next(),
            &[
                ("", "/info/version"),
                ("About", "/info/summary"),
                ("Python", "/info/requires_python"),
                ("Extras", "/info/provides_extra"),
                ("Licence", "/info/license_expression"),
            ],
        ),
    };
    let latest = latest.ok_or_else(|| {
        Error::NotFound(format!("The registry lists no usable version of {name}."))
    })?;
    let line = |&(label, pointer): &(&str, &str)| {
        let text = Some(listed(latest.pointer(pointer)?)).filter(|text| !text.is_empty())?;
        Some(if label.is_empty() {
            format!("{name} {text}")
        } else {
            format!("{label}: {}", excerpt(&text, 1000))
        })
    };
    Ok(Reply::text(facts.iter().filter_map(line).collect::<Vec<_>>().join("\n")))
}

/// As Cargo's sparse index has it.
fn index_path(name: &str) -> String {
    match name.len() {
        length @ ..=2 => format!("{length}/{name}"),
        3 => format!("3/{}/{name}", &name[..1]),
        _ => format!("{}/{}/{name}", &name[..2], &name[2..4]),
    }
}

/// A pre-release counts only if there is nothing else.
fn newest_crate(versions: impl Iterator<Item = Value>) -> Option<Value> {
    let rank = |entry: &Value| {
        Version::parse(entry["vers"].as_str()?)
            .ok()
            .map(|version| (version.pre.is_empty(), version))
    };
    let mut newest = versions.filter(|entry| entry["yanked"] != true).max_by_key(rank)?;
    let features = ["features", "features2"]
        .into_iter()
        .flat_map(|key| newest[key].as_object())
        .flat_map(|all| all.keys().cloned());
    newest["features"] = features.collect();
    Some(newest)
}

fn listed(value: &Value) -> String {
    match value {
        Value::Array(all) => all.iter().map(listed).collect::<Vec<_>>().join(", "),
        Value::Object(all) => all
            .iter()
            .map(|(name, value)| format!("{name} {}", listed(value)))
            .collect::<Vec<_>>()
            .join(", "),
        other => other.as_str().unwrap_or_default().into(),
    }
}
