//! The base prompt. It names no tool, and nothing in it changes between
//! requests, so a provider can keep it cached.

pub(crate) fn base(project: &str) -> String {
    format!(
        "{}\nThe project is {project}, on {}. Give paths relative to it.",
        include_str!("instructions.md"),
        std::env::consts::OS
    )
}
