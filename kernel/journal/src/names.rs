//! DSH's names for folders.

/// It is lossy, so different projects can share one.
pub(crate) fn project_key(project: &str) -> String {
    let parts: Vec<_> = project.split(['/', '\\', ':']).filter(|part| !part.is_empty()).collect();
    let trailing = if project.ends_with(['/', '\\', ':']) { "-" } else { "" };
    let escaped = escape_units(&(parts.join("-") + trailing));
    let key = match escaped.trim_start_matches('-') {
        "" => "root",
        key => &key[..key.len().min(251)],
    };
    format!("--{key}--")
}

pub(crate) fn escape(id: &str) -> String {
    if matches!(id, "." | "..") { "~002E".repeat(id.len()) } else { escape_units(id) }
}

fn escape_units(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii_alphanumeric() || b"._-".contains(&byte) => {
                escaped.push(byte.into())
            }
            _ => escaped += &format!("~{unit:04X}"),
        }
    }
    escaped
}

/// The id that a folder is named for. None if [`escape`] could not have given the name.
pub(crate) fn unescape(name: &str) -> Option<String> {
    let mut parts = name.split('~');
    let mut units: Vec<u16> = parts.next()?.encode_utf16().collect();
    for part in parts {
        let (digits, plain) = part.split_at_checked(4)?;
        units.push(u16::from_str_radix(digits, 16).ok()?);
        units.extend(plain.encode_utf16());
    }
    String::from_utf16(&units).ok().filter(|id| escape(id) == name)
}

pub(crate) fn is_project_key(name: &str) -> bool {
    name == "_no-cwd" || name.strip_prefix("--").is_some_and(|rest| rest.ends_with("--"))
}
