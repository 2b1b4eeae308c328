//! A component built on `wit/plugin.wit`.

use host_core::{Effect, Outcome};
use wasmtime::Store;
use wasmtime::component::{Instance, InstancePre};
use wasmtime::error::Context as _;

use super::{Description, ExportedTool, value_from_text};
use crate::bindings::exports::agent_host::plugin::tools;
use crate::bindings::imports::types;
use crate::instance::State;
use crate::{Invocation, LoadError};

/// A description is sent to a model with every request, so one this large is a mistake.
const MOST_TOOLS: usize = 1000;

pub(crate) struct Contract(tools::GuestIndices);

impl Contract {
    pub(super) fn find(component: &InstancePre<State>) -> Result<Option<Self>, LoadError> {
        let exported = component.component().component_type();
        let mut names = exported.exports(component.engine()).map(|(name, _)| name);
        if !names.any(|name| name.starts_with("agent-host:plugin/tools")) {
            return Ok(None);
        }
        let indices = tools::GuestIndices::new(component);
        indices
            .map(|indices| Some(Self(indices)))
            .map_err(|error| LoadError::Describe(format!("{error:#}")))
    }

    pub(super) async fn describe(
        &self,
        instance: &Instance,
        store: &mut Store<State>,
    ) -> wasmtime::Result<Description> {
        let described = self.0.load(&mut *store, instance)?.call_describe(store).await?;
        wasmtime::ensure!(described.tools.len() <= MOST_TOOLS, "it has over {MOST_TOOLS} tools");
        let settings_schema = described.settings_schema.as_deref().map(serde_json::from_str);
        Ok(Description {
            tools: described.tools.into_iter().map(exported_tool).collect::<Result<_, _>>()?,
            left_out: Vec::new(),
            settings_schema: settings_schema
                .transpose()
                .context("its settings schema is not JSON")?,
        })
    }

    pub(super) async fn call(
        &self,
        instance: &Instance,
        store: &mut Store<State>,
        invocation: &Invocation,
    ) -> wasmtime::Result<Outcome> {
        let Invocation { tool, arguments, idempotency_key, .. } = invocation;
        let guest = self.0.load(&mut *store, instance)?;
        Ok(match guest.call_call(store, tool, arguments.as_str(), idempotency_key).await? {
            Ok(types::Answer::Value(text)) => value_from_text(text),
            Ok(types::Answer::NoMatch(message)) => Outcome::NoMatch(message),
            Err(error) => Outcome::Error(error.into()),
        })
    }
}

fn exported_tool(tool: tools::Tool) -> wasmtime::Result<ExportedTool> {
    let schema = |text| {
        serde_json::from_str(text)
            .with_context(|| format!("a schema of `{}` is not JSON", tool.name))
    };
    Ok(ExportedTool {
        input_schema: schema(&tool.input_schema)?,
        output_schema: schema(&tool.output_schema)?,
        name: tool.name.into(),
        description: Some(tool.description),
        effect: Some(match tool.effect {
            tools::Effect::Read => Effect::Read,
            tools::Effect::Idempotent => Effect::Idempotent,
            tools::Effect::Once => Effect::Once,
        }),
    })
}
