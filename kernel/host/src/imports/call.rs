//! The `call` import.

use serde_json::{Map, Value};

use super::{Imports, Phase, parse};
use crate::bindings::{Error, call};

impl call::Host for Imports {
    fn tool(&mut self, name: String, arguments: String) -> Result<String, Error> {
        self.only_in(&[Phase::Call, Phase::Command], "call a tool")?;
        let arguments: Map<String, Value> = parse("The arguments", &arguments)?;
        let caller = self.services.caller.clone();
        let tool = caller.tool(&name)?;
        self.check_effect(tool.effect)?;
        let (outcome, ledger) = self.wait(caller.call_tool(tool, arguments.into()));
        self.ledger.committed.extend(ledger.committed);
        self.ledger.read_a_secret |= ledger.read_a_secret;
        Ok(outcome?)
    }
}
