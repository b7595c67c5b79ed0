//! The fakes of the imports that keep or show something for a plugin.

pub mod clock {
    pub fn now_ms() -> u64 {
        crate::testing::world::world(|it| it.now_ms)
    }
}

pub mod log {
    /// `cargo test` shows it for a test that fails.
    pub fn write(line: &str) {
        eprintln!("{line}");
    }
}

pub mod progress {
    pub fn report(line: &str) {
        crate::testing::world::world(|it| it.progress.push(line.into()));
    }
}

pub mod config {
    use crate::Result;
    use crate::testing::world::{inside, world};

    pub fn get() -> String {
        world(|it| it.config.as_ref().map_or("{}".into(), ToString::to_string))
    }

    pub fn of_other(path: &str) -> Result<Option<String>> {
        Ok(world(|it| {
            it.files.get(&inside(path)).map(|bytes| String::from_utf8_lossy(bytes).into())
        }))
    }
}

pub mod state {
    use crate::Result;
    use crate::testing::absent::absent;
    use crate::testing::world::world;

    pub fn get(key: &str) -> Option<String> {
        world(|it| it.values.get(key).cloned())
    }

    pub fn set(key: &str, value: &str) -> Result<()> {
        world(|it| it.values.insert(key.into(), value.into()));
        Ok(())
    }

    pub fn hold(key: &str, value: &str) -> Result<()> {
        set(key, value)
    }

    pub fn is_by_model() -> bool {
        true
    }

    absent! {
        reply_id() -> u64;
        result_id() -> String;
        is_shown_whole(&str) -> bool;
    }
}

pub mod store {
    use crate::Result;
    pub use crate::bindings::clat::plugin::store::*;
    use crate::testing::world::{revision, world};

    pub fn load() -> Result<Option<Stored>> {
        Ok(world(|it| it.stored.clone()))
    }

    pub fn save(document: &Document, base: Option<&str>) -> Result<()> {
        if load()?.map(|stored| stored.revision).as_deref() != base {
            return Err(Error::Stale("The document has changed since it was loaded.".into()));
        }
        let stored =
            Stored { document: document.clone(), revision: revision(document.data.as_bytes()) };
        world(|it| it.stored = Some(stored));
        Ok(())
    }
}

pub mod user {
    use crate::Result;
    use crate::testing::world::world;

    pub fn ask(_: &str) -> Result<Option<Vec<String>>> {
        Ok(world(|it| it.user_answers.pop_front()))
    }

    pub fn show(view: &str) -> Result<()> {
        super::log::write(view);
        Ok(())
    }

    pub fn warn(message: &str) {
        world(|it| it.warnings.push(message.into()));
    }
}

pub mod session {
    pub use crate::bindings::clat::plugin::session::*;
    use crate::testing::absent::absent;
    use crate::testing::world::{PROJECT, world};
    use crate::{Result, json};

    pub fn context() -> String {
        let context = json!({
            "project": PROJECT,
            "session_id": "test",
            "title": title(),
            "mode": "workspace-write",
            "model": "test",
            "turn": 1,
            "date": "1970-01-01",
            "usage": { "input_tokens": 0, "output_tokens": 0 },
        });
        context.to_string()
    }

    /// The project is in no repository.
    pub fn git_status() -> Option<String> {
        None
    }

    pub fn title() -> Option<String> {
        world(|it| it.title.clone())
    }

    pub fn set_title(title: &str) -> Result<()> {
        world(|it| it.title = Some(title.into()));
        Ok(())
    }

    pub fn server_tools() -> Vec<String> {
        Vec::new()
    }

    pub fn has_sandbox() -> bool {
        true
    }

    pub fn latest(event_type: &str) -> Option<String> {
        world(|it| it.events.get(event_type).cloned())
    }

    pub fn append(event_type: &str, data: &str) -> Result<()> {
        world(|it| it.events.insert(event_type.into(), data.into()));
        Ok(())
    }

    absent! {
        sandbox() -> String;
        add_layer(&str, &str) -> Result<()>;
        next_request() -> Result<RequestSize>;
    }
}
