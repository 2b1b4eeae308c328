//! Tools that an embedder writes in Rust. They pass the same gate as any other, and run with no sandbox.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use host_core::{
    Digest, Effect, ErrorKind, Execution, Fault, Json, Outcome, PluginName, Schema, ToolError,
    ToolName, ToolSpec, UserName,
};
use host_sandbox::{Invocation, Limits, Verdict};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::plugin::Code;
use crate::{Catalog, CheckedTool, Entry, Plugin, Standing};

/// Journals hold this in place of a plugin's grants, so it is part of their format.
const REACH: &str = "all that this program can: it is not sandboxed";

type Function = dyn Fn(Json, Caller) -> BoxFuture<'static, Verdict> + Send + Sync;

/// An async function as a tool.
#[derive(Clone)]
pub struct NativeTool {
    group: PluginName,
    spec: Arc<ToolSpec>,
    function: Arc<Function>,
}

/// On whose behalf a native tool runs.
#[non_exhaustive]
pub struct Caller {
    pub user: UserName,
    /// The same for each attempt at one call, after a crash too.
    pub idempotency_key: String,
}

impl NativeTool {
    /// `name` is a group, an underscore and the tool's own name, as a plugin's tools are named. `Arguments` is a struct, whose
    /// doc comments the model is shown. The host takes the function's word for its `effect`.
    pub fn new<Arguments, Answer, Work>(
        name: &str,
        description: &str,
        effect: Effect,
        function: impl Fn(Arguments, Caller) -> Work + Send + Sync + 'static,
    ) -> Result<Self, Fault>
    where
        Arguments: DeserializeOwned + JsonSchema,
        Answer: Serialize + 'static,
        Work: Future<Output = Result<Answer, ToolError>> + Send + 'static,
    {
        let refuse = |why: &str, fix| Fault::new(format!("`{name}` cannot be a tool: {why}"), fix);
        let parts = name.split_once('_').filter(|(_, own)| !own.is_empty());
        let (group, name) = parts
            .and_then(|(group, _)| group.parse::<PluginName>().ok())
            .zip(name.parse::<ToolName>().ok())
            .ok_or_else(|| {
                refuse(
                    "its name is not a group in lower case, an underscore and a name of its own",
                    "name it like `crm_find`",
                )
            })?;
        if crate::is_built_in(group.as_str()) {
            return Err(refuse("its group is a built-in plugin", "give it another group"));
        }
        let mut input = schemars::schema_for!(Arguments);
        input.ensure_object().retain(|key, _| key != "$schema" && key != "title");
        if input.get("type") != Some(&json!("object")) {
            return Err(refuse(
                "its arguments are no object",
                "take a struct, which may be `struct Nothing {}`",
            ));
        }
        // So that nobody is asked to approve an argument that the function would not get. A flattened enum has its keys elsewhere.
        if ["oneOf", "anyOf", "allOf"].iter().all(|keyword| input.get(*keyword).is_none()) {
            input.ensure_object().entry("additionalProperties").or_insert(false.into());
        }
        let [input_schema, output_schema] = [input.to_value(), json!({})].map(|schema| {
            Schema::new(schema)
                .map_err(|error| refuse(&error.to_string(), "correct the arguments' attributes"))
        });
        let spec = ToolSpec {
            name,
            description: description.to_owned(),
            effect,
            input_schema: input_schema?,
            output_schema: output_schema?,
        };
        let function = move |arguments: Json, caller| match read(&arguments) {
            Ok(arguments) => function(arguments, caller).map(verdict).boxed(),
            Err(why) => {
                std::future::ready(Verdict::Answered(Outcome::error(ErrorKind::InvalidInput, why)))
                    .boxed()
            }
        };
        Ok(Self { group, spec: spec.into(), function: Arc::new(function) })
    }

    /// Its future is dropped at a deadline or a cancel. Those and a panic leave its effect unknown.
    pub async fn call(&self, invocation: Invocation, user: UserName) -> Verdict {
        let Invocation { arguments, idempotency_key, limits, deadline, cancel, .. } = invocation;
        let work = AssertUnwindSafe(async {
            (self.function)(arguments, Caller { user, idempotency_key }).await
        });
        let timed =
            timeout_at(deadline.min(Instant::now() + limits.timeout.0), work.catch_unwind());
        let (kind, why) = match cancel.run_until_cancelled(timed).await {
            Some(Ok(Ok(verdict))) => return verdict,
            Some(Ok(Err(_))) => (ErrorKind::Failed, "it panicked"),
            Some(Err(_)) => (ErrorKind::Timeout, "it ran out of time"),
            None => (ErrorKind::Failed, "it was cancelled"),
        };
        Verdict::Interrupted(ToolError::new(kind, why))
    }

    pub fn name(&self) -> &ToolName {
        &self.spec.name
    }

    /// Whether a recorded call is one to some native tool.
    pub fn makes(call: &Execution) -> bool {
        call.grants == [REACH]
    }

    pub fn group(&self) -> &str {
        self.group.as_str()
    }

    /// Each is an entry of its own, so its pin changes only with its own contract.
    fn entry(&self, limits: Limits) -> Entry {
        let plugin = Plugin {
            name: self.group.clone(),
            pin: Digest::of_json(json!(self.spec)),
            code: Code::Native(self.clone()),
            capabilities: Arc::default(),
            reach: vec![REACH.to_owned()],
            limits,
            callees: Vec::new(),
        };
        let tool = CheckedTool {
            spec: Arc::clone(&self.spec),
            declared_effect: self.spec.effect,
            export: self.spec.name.as_str().into(),
        };
        Entry {
            name: self.group.to_string(),
            tools: vec![tool],
            limits,
            standing: Standing::Ready(plugin.into()),
            ..Entry::default()
        }
    }
}

/// A misspelt key, at any depth, must not fall to its default.
fn read<Arguments: DeserializeOwned>(arguments: &Json) -> Result<Arguments, String> {
    let (mut reader, mut unknown) = (serde_json::Deserializer::from_str(arguments.as_str()), None);
    let read = serde_ignored::deserialize(&mut reader, |key| unknown = Some(key.to_string()));
    match unknown {
        Some(key) => Err(format!("there is no argument `{key}`")),
        None => read.map_err(|error| error.to_string()),
    }
}

fn verdict(answer: Result<impl Serialize, ToolError>) -> Verdict {
    match answer.map(|answer| Json::from_serialize(&answer)) {
        Ok(Ok(value)) => Verdict::Answered(Outcome::Value(value)),
        Err(error) => Verdict::Answered(Outcome::Error(error)),
        // It has had its effect, which a plain failure would invite again.
        Ok(Err(error)) => Verdict::Interrupted(ToolError::new(
            ErrorKind::Failed,
            format!("it ran, but its answer is not JSON: {error}"),
        )),
    }
}

impl Catalog {
    pub fn add_native(&mut self, tool: &NativeTool, limits: Limits) -> Result<(), Fault> {
        let name = &tool.spec.name;
        if self.entries.iter().flat_map(|entry| &entry.tools).any(|other| other.spec.name == *name)
        {
            return Err(Fault::new(
                format!("there are two tools named `{name}`"),
                "rename the native one",
            ));
        }
        let place = self.entries.partition_point(|entry| entry.name.as_str() <= tool.group());
        self.entries.insert(place, tool.entry(limits));
        Ok(())
    }
}
