//! A package's settings, checked against its manifest's schema.

use anyhow::{Result, anyhow, bail, ensure};
use boon::{Compiler, Schemas, SchemeUrlLoader, ValidationError};
use clat_host::Manifest;
use serde_json::Value;

const MAX_BYTES: usize = 64 << 10;
const LOCATION: &str = "urn:clat:configSchema";

pub(super) fn check(manifest: &Manifest, config: &Value) -> Result<()> {
    let id = &manifest.id;
    ensure!(config.is_object(), "the settings of {id} must be a JSON object");
    ensure!(
        config.to_string().len() <= MAX_BYTES,
        "the settings of {id} are over the limit of 64 KiB"
    );
    let Some(schema) = manifest.config_schema.clone() else { return Ok(()) };
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    // The default would read any file that a schema names.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let unsound = |error| anyhow!("the configSchema of {id} is not a JSON Schema: {error:#}");
    compiler.add_resource(LOCATION, schema).map_err(unsound)?;
    let compiled = compiler.compile(LOCATION, &mut schemas).map_err(unsound)?;
    match schemas.validate(config, compiled) {
        Ok(()) => Ok(()),
        Err(error) => bail!("the settings of {id} do not fit it: {}", mistakes(&error).join("; ")),
    }
}

fn mistakes(error: &ValidationError<'_, '_>) -> Vec<String> {
    match (&error.causes[..], error.instance_location.to_string().trim_start_matches('/')) {
        ([], "") => vec![error.kind.to_string()],
        ([], place) => vec![format!("{place}: {}", error.kind)],
        (causes, _) => causes.iter().flat_map(mistakes).collect(),
    }
}
