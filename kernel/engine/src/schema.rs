//! Brings a stranger's schema into the form that the strictest provider takes, since
//! one tool that it refuses fails the whole request.

use serde_json::{Map, Value, json};

const MAX_DEPTH: usize = 24;
const MAX_NESTING: usize = 96;
const MAX_NODES: usize = 5000;
const MAX_BYTES: usize = 64 << 10;
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
/// They tell a model nothing. The tool still checks its own arguments.
const LEFT_OUT: &[&str] = &[
    "$anchor",
    "$comment",
    "$defs",
    "$id",
    "$schema",
    "contains",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "else",
    "if",
    "not",
    "patternProperties",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];

/// An object with properties, and no reference in it. An error says why there can be none.
pub fn portable_schema(schema: &Value) -> Result<Value, String> {
    let mut adapter = Adapter { root: schema, open: vec!["#"], nodes: 0, bytes: 0 };
    let mut adapted = adapter.adapt(schema, 0)?;
    merge_branches(&mut adapted);
    if adapted.entry("type").or_insert("object".into()) != "object" {
        return Err("its arguments are not an object".into());
    }
    adapted.entry("properties").or_insert(json!({}));
    adapted.shift_remove("enum");
    tighten(&mut adapted);
    let adapted = Value::Object(adapted);
    if adapted.to_string().len() > MAX_BYTES || is_too_deep(&adapted) {
        Err(too_large())
    } else {
        Ok(adapted)
    }
}

/// It could not be read back from inside the registry or the journal.
pub fn is_too_deep(value: &Value) -> bool {
    fn nesting(value: &Value) -> usize {
        let fields = value.as_object().into_iter().flat_map(Map::values);
        fields
            .chain(value.as_array().into_iter().flatten())
            .map(|inner| 1 + nesting(inner))
            .max()
            .unwrap_or(0)
    }
    nesting(value) > MAX_NESTING
}

struct Adapter<'a> {
    root: &'a Value,
    /// The references that are being followed.
    open: Vec<&'a str>,
    nodes: usize,
    /// Of what has been copied, which references can multiply.
    bytes: usize,
}

impl<'a> Adapter<'a> {
    fn adapt(&mut self, schema: &'a Value, depth: usize) -> Result<Map<String, Value>, String> {
        self.nodes += 1;
        if depth > MAX_DEPTH || self.nodes > MAX_NODES {
            return Err(too_large());
        }
        let mut adapted = match schema["$ref"].as_str() {
            Some(reference) => self.follow(reference, depth)?,
            None => Map::new(),
        };
        for (key, value) in schema.as_object().into_iter().flatten() {
            let mut inner = |schema| self.adapt(schema, depth + 1).map(Value::Object);
            let value = match (key.as_str(), value) {
                ("properties", Value::Object(all)) => {
                    let each = all.iter().map(|(name, schema)| {
                        self.charge(name.len())?;
                        Ok((name.clone(), self.adapt(schema, depth + 1)?.into()))
                    });
                    Value::Object(each.collect::<Result<_, String>>()?)
                }
                ("anyOf" | "oneOf" | "allOf", Value::Array(all)) => {
                    all.iter().map(inner).collect::<Result<_, _>>()?
                }
                ("items" | "additionalProperties", Value::Object(_)) => inner(value)?,
                ("required", Value::Array(_)) => self.copy(value)?,
                ("$ref" | "properties" | "items" | "required", _) => continue,
                (key, _) if LEFT_OUT.contains(&key) || UNIONS.contains(&key) => continue,
                _ => self.copy(value)?,
            };
            self.charge(key.len())?;
            adapted.insert(key.clone(), value);
        }
        complete(&mut adapted).map(|()| adapted)
    }

    fn copy(&mut self, value: &Value) -> Result<Value, String> {
        self.charge(value.to_string().len()).map(|()| value.clone())
    }

    fn charge(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes += bytes;
        // Merging a union's branches can shrink it again.
        if self.bytes > 4 * MAX_BYTES { Err(too_large()) } else { Ok(()) }
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Result<Map<String, Value>, String> {
        // It is the fragment of a URI.
        let decoded = percent_encoding::percent_decode_str(reference).decode_utf8_lossy();
        let target = decoded.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let target = target
            .ok_or_else(|| format!("its schema refers to {reference}, which is not in it"))?;
        if self.open.contains(&reference) {
            // What holds itself is described once, and below that only by its type.
            return Ok(target
                .get("type")
                .map(|kind| ("type".into(), kind.clone()))
                .into_iter()
                .collect());
        }
        self.open.push(reference);
        let adapted = self.adapt(target, depth + 1);
        self.open.pop();
        adapted
    }
}

/// Gives it one type, and what a schema of that type must have.
fn complete(schema: &mut Map<String, Value>) -> Result<(), String> {
    let mut kinds = match schema.get("type") {
        None => Vec::new(),
        Some(Value::Array(kinds)) => kinds.clone(),
        Some(kind) => vec![kind.clone()],
    };
    if let Some(unknown) = kinds.iter().find(|&kind| !TYPES.iter().any(|known| kind == known)) {
        return Err(format!("its schema has the unknown type {unknown}"));
    }
    if kinds.len() > 1 {
        kinds.retain(|kind| kind != "null");
    }
    match &kinds[..] {
        [] => _ = schema.shift_remove("type"),
        [kind] => {
            schema["type"] = kind.clone();
            let part = [("object", "properties"), ("array", "items")]
                .into_iter()
                .find(|(of, _)| kind == of);
            if let Some((_, key)) = part {
                schema.entry(key).or_insert(json!({}));
            }
        }
        several => {
            schema.shift_remove("type");
            let mut branches = Vec::new();
            for kind in several {
                let mut branch = Map::from_iter([("type".into(), kind.clone())]);
                let own: &[_] = match kind.as_str() {
                    Some("array") => &["items"],
                    Some("object") => &["properties", "required"],
                    _ => &[],
                };
                branch.extend(own.iter().filter_map(|&key| schema.shift_remove_entry(key)));
                branches.push(complete(&mut branch).map(|()| branch)?);
            }
            schema.insert("anyOf".into(), json!(branches));
        }
    }
    Ok(())
}

/// Kimi refuses a schema with no type, or with one beside a union, and several providers one that
/// requires a property which it lacks.
fn tighten(schema: &mut Map<String, Value>) {
    if schema.contains_key("properties") {
        merge_branches(schema);
    }
    let union = UNIONS.into_iter().find(|union| schema.contains_key(*union));
    if let Some(union) = union {
        let shared = ["type", "items"].map(|key| schema.shift_remove_entry(key));
        let branches = schema[union].as_array_mut().into_iter().flatten();
        for branch in branches.filter_map(Value::as_object_mut) {
            for (key, value) in shared.iter().flatten() {
                branch.entry(key).or_insert(value.clone());
            }
        }
    } else if !schema.contains_key("type") {
        give_type(schema);
    }
    if let Some(Value::Array(mut required)) = schema.get("required").cloned() {
        let is_known =
            |name: &str| schema.get("properties").is_some_and(|it| it.get(name).is_some());
        required.retain(|name| name.as_str().is_some_and(is_known));
        schema["required"] = required.into();
    }
    for (key, value) in schema {
        let inner: Vec<&mut Value> = match (key.as_str(), value) {
            ("properties", Value::Object(all)) => all.values_mut().collect(),
            ("anyOf" | "oneOf" | "allOf", Value::Array(all)) => all.iter_mut().collect(),
            ("additionalProperties", any) if *any == json!({}) => Vec::new(),
            ("items" | "additionalProperties", one) => vec![one],
            _ => Vec::new(),
        };
        for inner in inner.into_iter().filter_map(Value::as_object_mut) {
            tighten(inner);
        }
    }
}

/// The type that its other keys imply, or else any.
fn give_type(schema: &mut Map<String, Value>) {
    let listed = schema.get("enum").and_then(Value::as_array).into_iter().flatten();
    let mut kinds: Vec<_> = listed.chain(schema.get("const")).map(type_of).collect();
    kinds.dedup();
    let kind = match kinds[..] {
        _ if schema.contains_key("properties") => "object",
        _ if schema.contains_key("items") => "array",
        [kind] => kind,
        _ => {
            let mut any =
                ["string", "number", "boolean"].map(|kind| json!({ "type": kind })).to_vec();
            any.push(json!({ "type": "object", "properties": {} }));
            any.push(json!({ "type": "array", "items": { "anyOf": any } }));
            schema.insert("anyOf".into(), any.into());
            return;
        }
    };
    schema.insert("type".into(), kind.into());
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// No provider takes a union at the top, so its branches' properties are offered side by side.
fn merge_branches(schema: &mut Map<String, Value>) {
    for union in UNIONS {
        let Some(Value::Array(branches)) = schema.shift_remove(union) else { continue };
        for branch in branches {
            let Value::Object(mut branch) = branch else { continue };
            merge_branches(&mut branch);
            if let (Some(Value::Object(more)), Value::Object(all)) =
                (branch.remove("properties"), schema.entry("properties").or_insert(json!({})))
            {
                for (name, property) in more {
                    let held = all.entry(name).or_insert(property.clone());
                    offer_too(held, property);
                }
            }
            if let ("allOf", Some(Value::Array(more))) = (union, branch.remove("required"))
                && let Value::Array(all) = schema.entry("required").or_insert(json!([]))
            {
                all.retain(|name| !more.contains(name));
                all.extend(more);
            }
        }
    }
}

/// The union stays flat, however many branches differ.
fn offer_too(held: &mut Value, other: Value) {
    if *held == other {
        return;
    }
    let is_a_bare_union = held.as_object().is_some_and(|fields| fields.len() == 1);
    match held.get_mut("anyOf").and_then(Value::as_array_mut).filter(|_| is_a_bare_union) {
        Some(all) => all.extend((!all.contains(&other)).then_some(other)),
        None => *held = json!({ "anyOf": [held.take(), other] }),
    }
}

fn too_large() -> String {
    format!("its schema is deeper than {MAX_DEPTH} levels, or larger than 64 KiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_may_be_percent_encoded() {
        let schema = json!({
            "properties": { "a": { "$ref": "#/$defs/Page%3CUser%3E" } },
            "$defs": { "Page<User>": { "type": "string" } },
        });
        assert_eq!(portable_schema(&schema).unwrap()["properties"]["a"]["type"], "string");
    }

    #[test]
    fn each_property_has_a_type_or_a_union_and_only_properties_are_required() {
        let adapted = |property: Value| {
            let schema = json!({ "properties": { "a": property }, "required": ["a", "gone"] });
            let schema = portable_schema(&schema).unwrap();
            assert_eq!(schema["required"], json!(["a"]));
            schema["properties"]["a"].clone()
        };
        let string = json!({ "type": "string" });
        for (given, expected) in [
            (json!({ "enum": ["x"] }), json!({ "enum": ["x"], "type": "string" })),
            (json!({ "items": string }), json!({ "items": string, "type": "array" })),
            (
                json!({ "type": "string", "anyOf": [{ "format": "uri" }, { "type": "null" }] }),
                json!({ "anyOf": [{ "format": "uri", "type": "string" }, { "type": "null" }] }),
            ),
            (
                json!({ "type": "object", "properties": { "b": string }, "oneOf": [{ "required": ["b"] }] }),
                json!({ "type": "object", "properties": { "b": string } }),
            ),
        ] {
            assert_eq!(adapted(given), expected);
        }
        let any = adapted(json!({ "description": "Anything" }));
        let kinds: Value =
            any["anyOf"].as_array().unwrap().iter().map(|it| it["type"].clone()).collect();
        assert_eq!(kinds, json!(["string", "number", "boolean", "object", "array"]));
    }
}
