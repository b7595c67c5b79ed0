//! The two phases of a tool's call, whatever is behind the tool.

use std::sync::Arc;

use clat_permission::Intent;
use clat_protocol::Effect;
use serde_json::Value;

use crate::tool::Source;
use crate::{Call, CallError, External, Ledger, Loan, Reply, Services, Tool};

pub struct ToolRun(Behind);

enum Behind {
    Component(Call),
    External { tool: Arc<dyn External>, arguments: Value, services: Services, ledger: Ledger },
}

impl ToolRun {
    pub fn new(tool: &Tool, arguments: &Value, services: Services) -> Self {
        Self(match &tool.source {
            Source::Component(component) => Behind::Component(Call::of(
                component,
                &tool.spec.name,
                tool.effect,
                arguments.to_string(),
                services,
            )),
            Source::External(tool) => {
                let (tool, arguments) = (Arc::clone(tool), arguments.clone());
                Behind::External { tool, arguments, services, ledger: Ledger::default() }
            }
        })
    }

    /// What the call wants to do.
    pub async fn prepare(&mut self) -> Result<Vec<Intent>, CallError> {
        match &mut self.0 {
            Behind::Component(call) => call.prepare().await,
            Behind::External { tool, arguments, .. } => Ok(vec![Intent::Use {
                tool: tool.facts().clone(),
                arguments: format!("{arguments:#}"),
            }]),
        }
    }

    /// A component may do what was `approved` and nothing more.
    pub async fn run(&mut self, approved: Vec<Intent>) -> Result<Reply, CallError> {
        match &mut self.0 {
            Behind::Component(call) => call.run(approved).await,
            Behind::External { tool, arguments, services, ledger } => {
                services.caller.recorded().await.map_err(CallError::failed)?;
                let (facts, granted) = (tool.facts(), tool.capabilities());
                let ceiling = if facts.only_reads { Effect::Read } else { Effect::Execute };
                let loan = Loan { package: &facts.server, granted, ceiling, services, ledger };
                tool.call(arguments.take(), loan).await
            }
        }
    }

    pub fn into_ledger(self) -> Ledger {
        match self.0 {
            Behind::Component(call) => call.ledger,
            Behind::External { ledger, .. } => ledger,
        }
    }
}
