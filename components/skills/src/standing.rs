//! The skills that hold in this session. They outlast turns, pruning and compaction.

use clat_plugin::hooks::Layer;
use clat_plugin::{Result, session, state};
use serde::{Deserialize, Serialize};

use crate::catalogue::{Catalogue, Skill};
use crate::template::Template;

const KEY: &str = "standing";
const MAX_LOADED: usize = 5;

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Standing {
    /// Those that the model has loaded, the latest last.
    loaded: Vec<String>,
    /// The one that the user has last asked for, and its arguments.
    asked: Option<(String, String)>,
}

impl Standing {
    pub(crate) fn load() -> Self {
        state::load(KEY)
    }

    /// One that the window has no room for stays an ordinary result.
    pub(crate) fn add_loaded(mut self, skill: &Skill) -> Result<()> {
        let name = &skill.name;
        if self.is_asked(name)
            || session::add_layer(&layer_name(name), &text_of(skill, None)).is_err()
        {
            return Ok(());
        }
        self.loaded.retain(|loaded| loaded != name);
        self.loaded.push(name.clone());
        self.loaded.drain(..self.loaded.len().saturating_sub(MAX_LOADED));
        state::save(KEY, &self)
    }

    pub(crate) fn set_asked(&mut self, name: String, arguments: String) -> Result<()> {
        self.loaded.retain(|loaded| *loaded != name);
        self.asked = Some((name, arguments));
        state::save(KEY, self)
    }

    pub(crate) fn clear() -> Result<()> {
        state::save(KEY, &Self::default())
    }

    pub(crate) fn is_asked(&self, name: &str) -> bool {
        self.asked.as_ref().is_some_and(|(asked, _)| asked == name)
    }

    pub(crate) fn layers(&self, Catalogue { skills, .. }: &Catalogue) -> Vec<Layer> {
        let loaded =
            self.loaded.iter().filter_map(|name| Some((name, text_of(skills.get(name)?, None))));
        let asked = self.asked.iter().filter_map(|(name, arguments)| {
            let text = text_of(skills.get(name)?, Some(arguments));
            Some((
                name,
                format!("The user wants this skill used, until its work is done.\n\n{text}"),
            ))
        });
        loaded.chain(asked).map(|(name, text)| Layer::current(layer_name(name), text)).collect()
    }
}

/// What the model is given. Its inline commands stay as they are written.
pub(crate) fn text_of(skill: &Skill, arguments: Option<&str>) -> String {
    let template = Template::new(&skill.body, &skill.arguments, skill.variables());
    let mut text = template.fill(arguments, |written, _| Ok(written.into())).unwrap_or_default();
    if let Some((_, folder)) = &skill.place {
        text += &format!("\n\n[The skill's own files are in {folder}.]");
    }
    if template.has_commands() && arguments.is_none() {
        text += "\n[Each !`command` above stands for its output. Run those that you need.]";
    }
    text
}

fn layer_name(skill: &str) -> String {
    format!("skill {skill}")
}
