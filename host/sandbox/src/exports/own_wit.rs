//! A component that knows nothing of the contract: each function that it exports is a tool.

use std::collections::BTreeMap;
use std::sync::Arc;

use host_core::{ErrorKind, Json, Outcome};
use serde_json::{Value, json};
use wasmtime::Store;
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Instance, Val};

use super::shape::Shape;
use super::values::{from_json, to_json};
use super::{Description, ExportedTool, LeftOut};
use crate::Invocation;
use crate::instance::State;

#[derive(Default)]
pub(crate) struct Functions {
    tools: BTreeMap<Arc<str>, Function>,
    left_out: Vec<LeftOut>,
}

struct Function {
    export: ComponentExportIndex,
    /// A record with a field for each parameter.
    parameters: Shape,
    result: Option<Shape>,
}

struct Found {
    /// The interface's name without its package and version, if the function is in one.
    interface: Option<String>,
    name: String,
    export: ComponentExportIndex,
    signature: ComponentFunc,
}

impl Functions {
    pub(super) fn find(component: &Component) -> Self {
        let found = exported_functions(component);
        let mut uses = BTreeMap::<&str, usize>::new();
        found.iter().for_each(|function| *uses.entry(&function.name).or_default() += 1);
        let mut functions = Self::default();
        for Found { interface, name, export, signature } in &found {
            let name = match interface {
                Some(interface) if uses[name.as_str()] > 1 => format!("{interface}-{name}"),
                Some(_) | None => name.clone(),
            };
            let function = match functions.tools.contains_key(name.as_str()) {
                true => Err("another function has the same name".to_owned()),
                false => Function::new(&name, *export, signature),
            };
            match function {
                Ok(function) => drop(functions.tools.insert(name.into(), function)),
                Err(reason) => functions.left_out.push(LeftOut { function: name, reason }),
            }
        }
        functions
    }

    pub(super) fn describe(&self) -> Description {
        let tools = self.tools.iter().map(|(name, function)| ExportedTool {
            name: Arc::clone(name),
            description: None,
            effect: None,
            input_schema: function.parameters.schema(),
            output_schema: function.output_schema(),
        });
        Description {
            tools: tools.collect(),
            left_out: self.left_out.clone(),
            settings_schema: None,
        }
    }

    pub(super) async fn call(
        &self,
        instance: &Instance,
        store: &mut Store<State>,
        invocation: &Invocation,
    ) -> wasmtime::Result<Outcome> {
        let missing = || wasmtime::format_err!("it exports no function `{}`", invocation.tool);
        let function = self.tools.get(&invocation.tool).ok_or_else(missing)?;
        let parameters = match function.parameters(&invocation.arguments) {
            Ok(parameters) => parameters,
            Err(problem) => return Ok(Outcome::error(ErrorKind::InvalidInput, problem)),
        };
        let export = instance.get_func(&mut *store, function.export).ok_or_else(missing)?;
        let mut results: Vec<_> = function.result.iter().map(|_| Val::Bool(false)).collect();
        export.call_async(store, &parameters, &mut results).await?;
        Ok(outcome(function.result.as_ref(), results.pop()))
    }
}

impl Function {
    fn new(
        name: &str,
        export: ComponentExportIndex,
        signature: &ComponentFunc,
    ) -> Result<Self, String> {
        if name.contains('[') {
            return Err("it belongs to a resource, which cannot outlive a call".to_owned());
        }
        let parameters =
            Shape::record(signature.params()).map_err(|what| format!("it takes {what}"))?;
        let result = signature.results().next().map(|result| Shape::of(&result)).transpose();
        Ok(Self {
            export,
            parameters,
            result: result.map_err(|what| format!("it returns {what}"))?,
        })
    }

    fn parameters(&self, arguments: &Json) -> Result<Vec<Val>, String> {
        let arguments = arguments.parse().map_err(|error| error.to_string())?;
        match from_json(&self.parameters, arguments)? {
            Val::Record(fields) => Ok(fields.into_iter().map(|(_, value)| value).collect()),
            _ => Err("expected an object".to_owned()),
        }
    }

    /// The schema of what is left once [`outcome`] has unwrapped the result.
    fn output_schema(&self) -> Value {
        let returned = match &self.result {
            Some(Shape::Result { ok, .. }) => ok.as_deref(),
            other => other.as_ref(),
        };
        match returned {
            Some(Shape::Option(shape)) => shape.schema(),
            Some(shape) => shape.schema(),
            None => json!({"type": "null"}),
        }
    }
}

/// An outermost `result` says whether the call failed, and an `option` whether anything matched.
fn outcome(shape: Option<&Shape>, returned: Option<Val>) -> Outcome {
    let (shape, value) = match (shape, returned) {
        (Some(Shape::Result { ok, .. }), Some(Val::Result(Ok(value)))) => {
            (ok.as_deref(), value.map(|value| *value))
        }
        (Some(Shape::Result { error, .. }), Some(Val::Result(Err(value)))) => {
            let detail = error.as_deref().zip(value).map(|(shape, value)| to_json(shape, *value));
            let message = Json::from(detail.unwrap_or_else(|| "it returned an error".into()));
            return Outcome::error(ErrorKind::Failed, message.plain());
        }
        other => other,
    };
    match shape.zip(value) {
        Some((_, Val::Option(None))) => Outcome::NoMatch("it returned none".to_owned()),
        Some((Shape::Option(shape), Val::Option(Some(value)))) => {
            Outcome::Value(to_json(shape, *value).into())
        }
        Some((shape, value)) => Outcome::Value(to_json(shape, value).into()),
        None => Outcome::Value(Json::null()),
    }
}

fn exported_functions(component: &Component) -> Vec<Found> {
    let engine = component.engine();
    let mut found = Vec::new();
    let mut add = |interface: Option<&str>, name: &str, item: ComponentItem| {
        let parent = interface.and_then(|interface| component.get_export_index(None, interface));
        let export = component.get_export_index(parent.as_ref(), name);
        if let (ComponentItem::ComponentFunc(signature), Some(export)) = (item, export) {
            let unversioned = interface.and_then(|interface| interface.split('@').next());
            let interface = unversioned.and_then(|name| name.rsplit('/').next()).map(str::to_owned);
            found.push(Found { interface, name: name.to_owned(), export, signature });
        }
    };
    for (name, export) in component.component_type().exports(engine) {
        match export.ty {
            // Entry points such as `wasi:cli/run` are for other hosts to call.
            ComponentItem::ComponentInstance(_) if name.starts_with("wasi:") => {}
            ComponentItem::ComponentInstance(interface) => {
                for (function, export) in interface.exports(engine) {
                    add(Some(name), function, export.ty);
                }
            }
            item => add(None, name, item),
        }
    }
    found
}
