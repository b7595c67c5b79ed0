//! `--output-schema`: the JSON Schema that the last reply has to fit.

use std::path::Path;

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

const LOCATION: &str = "urn:clat:output";
/// It goes into every request.
const MAX_BYTES: usize = 256 << 10;
const KEYWORDS: [&str; 12] = [
    "$ref",
    "allOf",
    "anyOf",
    "const",
    "enum",
    "if",
    "items",
    "not",
    "oneOf",
    "properties",
    "required",
    "type",
];
const MAX_MISTAKES: usize = 10;

pub struct OutputSchema {
    text: String,
    compiled: Schemas,
    index: SchemaIndex,
}

impl OutputSchema {
    /// An error is for the user.
    pub fn load(file: &Path) -> Result<Self, String> {
        let name = file.display();
        let text = crate::input::read_file(file, MAX_BYTES)?;
        let schema: Value =
            serde_json::from_str(&text).map_err(|error| format!("{name} is not JSON: {error}"))?;
        // Any other key is passed over, so a sample or a wrapped schema would let everything through.
        if schema.as_object().is_some_and(|keys| {
            !keys.is_empty() && !KEYWORDS.iter().any(|it| keys.contains_key(*it))
        }) {
            let remedy = "give the schema itself, with a `type`, and no sample or wrapper";
            return Err(format!("{name} is no JSON Schema; {remedy}"));
        }
        let (mut compiler, mut compiled) = (Compiler::new(), Schemas::new());
        // The model is shown this file alone, so it may name no other.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let unsound = |error| {
            let why = format!("{error:#}").replace(LOCATION, "");
            format!(
                "{name} is no JSON Schema that stands alone: {}",
                clat_protocol::one_line(&why, 600)
            )
        };
        compiler.add_resource(LOCATION, schema.clone()).map_err(unsound)?;
        let index = compiler.compile(LOCATION, &mut compiled).map_err(unsound)?;
        Ok(Self { text: schema.to_string(), compiled, index })
    }

    /// For the model.
    pub fn instructions(&self) -> String {
        format!(
            "A program reads your last reply. Make that reply one JSON value, with no other text, \
             that fits this JSON Schema:\n{}",
            self.text
        )
    }

    /// The reply's JSON as it was written, so that no number is rounded, or what is wrong with it.
    pub(crate) fn check<'a>(&self, reply: &'a str) -> Result<&'a str, String> {
        let is_bare = serde_json::from_str::<Value>(reply).is_ok();
        let json = fenced(reply).filter(|_| !is_bare).unwrap_or(reply).trim();
        let value =
            serde_json::from_str(json).map_err(|error| format!("it is not JSON: {error}"))?;
        let mut found = match self.compiled.validate(&value, self.index) {
            Ok(()) => Vec::new(),
            Err(error) => mistakes(&error),
        };
        found.truncate(MAX_MISTAKES);
        if found.is_empty() { Ok(json) } else { Err(found.join("; ")) }
    }
}

/// Many models put JSON in a block of code, whatever they are told.
fn fenced(reply: &str) -> Option<&str> {
    let (_, block) = reply.split_once("```")?;
    Some(block.split_once('\n')?.1.rsplit_once("```")?.0)
}

fn mistakes(error: &ValidationError<'_, '_>) -> Vec<String> {
    match &error.causes[..] {
        [] => vec![format!("at \"{}\": {}", error.instance_location, error.kind)],
        causes => causes.iter().flat_map(mistakes).collect(),
    }
}
