//! The skills that hold in this session. They outlast turns, pruning and compaction.

use clat_plugin::hooks::Layer;
use clat_plugin::{Result, session, state};
use serde::{Deserialize, Serialize};

use crate::catalogue::{Catalogue, Skill};
use crate::template::Template;

const KEY: &str = "standing";
const MAX_LOADED: usize = 5;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Standing {
    /// The number of the model's latest load. The loads of one reply run together and cannot see
    /// each other, so they share a number, and each skill has its own under [`load_key`].
    loads: u64,
    /// The loads up to this number have been put away.
    put_away: u64,
    /// A stored session may have loads with no number. They come first, in this order.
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
        self.loads += 1;
        state::save(&load_key(name), &self.loads)?;
        state::save(KEY, &self)
    }

    pub(crate) fn set_asked(&mut self, name: String, arguments: String) -> Result<()> {
        self.asked = Some((name, arguments));
        state::save(KEY, self)
    }

    pub(crate) fn clear() -> Result<()> {
        let loads = Self::load().loads;
        state::save(KEY, &Self { loads, put_away: loads, ..Self::default() })
    }

    pub(crate) fn is_asked(&self, name: &str) -> bool {
        self.asked.as_ref().is_some_and(|(asked, _)| asked == name)
    }

    pub(crate) fn layers(&self, Catalogue { skills, .. }: &Catalogue) -> Vec<Layer> {
        let latest = self.latest_loaded(skills.keys());
        let unasked = latest.into_iter().filter(|name| !self.is_asked(name));
        let loaded = unasked.filter_map(|name| Some((name, text_of(skills.get(name)?, None))));
        let asked = self.asked.iter().filter_map(|(name, arguments)| {
            let text = text_of(skills.get(name)?, Some(arguments));
            Some((
                name,
                format!("The user wants this skill used, until its work is done.\n\n{text}"),
            ))
        });
        loaded.chain(asked).map(|(name, text)| Layer::current(layer_name(name), text)).collect()
    }

    /// Those of `names` that the model has loaded last, the latest last.
    fn latest_loaded<'a>(&'a self, names: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
        let mut numbered = Vec::from_iter(names.map(|it| (state::load::<u64>(&load_key(it)), it)));
        numbered.retain(|(number, _)| *number > self.put_away);
        numbered.sort();
        let mut latest = Vec::from_iter(&self.loaded);
        for (_, name) in numbered {
            latest.retain(|earlier| *earlier != name);
            latest.push(name);
        }
        latest.split_off(latest.len().saturating_sub(MAX_LOADED))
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

fn load_key(skill: &str) -> String {
    format!("loaded {skill}")
}

#[cfg(test)]
mod tests {
    use clat_plugin::json;
    use clat_plugin::testing::Host;

    use super::*;

    #[test]
    fn a_stored_list_comes_before_the_numbered_loads_and_is_put_away_with_them() {
        let _host = Host::of(crate::Component);
        let names = ["a", "b", "c", "d", "e", "f"].map(String::from);
        state::save(KEY, &json!({ "loaded": ["f", "e", "d", "c"], "asked": null })).unwrap();
        assert_eq!(Standing::load().latest_loaded(names.iter()), ["f", "e", "d", "c"]);

        let standing = Standing { loads: 2, ..Standing::load() };
        state::save(KEY, &standing).unwrap();
        for (name, number) in [("a", 2), ("b", 1), ("d", 1)] {
            state::save(&load_key(name), &number).unwrap();
        }
        assert_eq!(standing.latest_loaded(names.iter()), ["e", "c", "b", "d", "a"]);

        Standing::clear().unwrap();
        assert!(Standing::load().latest_loaded(names.iter()).is_empty());
    }
}
