//! The one boundary where both kinds of component become the same thing: a list of tools that take
//! and give JSON.

mod contract;
mod own_wit;
mod shape;
mod values;

use std::sync::Arc;

use host_core::{Effect, ErrorKind, Json, Outcome, Size};
use serde_json::Value;
use wasmtime::Store;
use wasmtime::component::InstancePre;

use crate::instance::State;
use crate::{Invocation, LoadError};

#[derive(Debug, Default)]
pub struct Description {
    pub tools: Vec<ExportedTool>,
    pub left_out: Vec<LeftOut>,
    pub settings_schema: Option<Value>,
}

/// A tool as its component tells of it. Nothing here has been checked.
#[derive(Debug)]
pub struct ExportedTool {
    pub name: Arc<str>,
    pub description: Option<String>,
    pub effect: Option<Effect>,
    pub input_schema: Value,
    pub output_schema: Value,
}

/// An exported function that cannot be a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeftOut {
    pub function: String,
    pub reason: String,
}

pub(crate) enum Exports {
    Contract(contract::Contract),
    OwnWit(own_wit::Functions),
}

impl Exports {
    pub(crate) fn find(component: &InstancePre<State>) -> Result<Self, LoadError> {
        Ok(match contract::Contract::find(component)? {
            Some(contract) => Self::Contract(contract),
            None => Self::OwnWit(own_wit::Functions::find(component.component())),
        })
    }

    pub(crate) async fn describe(
        &self,
        component: &InstancePre<State>,
        store: &mut Store<State>,
    ) -> wasmtime::Result<Description> {
        // Instantiated in either case, so that what cannot start is found when it loads.
        let instance = component.instantiate_async(&mut *store).await?;
        match self {
            Self::Contract(contract) => contract.describe(&instance, store).await,
            Self::OwnWit(functions) => Ok(functions.describe()),
        }
    }

    pub(crate) async fn call(
        &self,
        component: &InstancePre<State>,
        store: &mut Store<State>,
        invocation: &Invocation,
    ) -> wasmtime::Result<Outcome> {
        let instance = component.instantiate_async(&mut *store).await?;
        let outcome = match self {
            Self::Contract(contract) => contract.call(&instance, store, invocation).await?,
            Self::OwnWit(functions) => functions.call(&instance, store, invocation).await?,
        };
        Ok(within(invocation.limits.output, outcome))
    }
}

fn within(cap: Size, outcome: Outcome) -> Outcome {
    /// An explanation this long is a dump, and would crowd a model's context.
    const LONGEST_MESSAGE: usize = 4000;

    let clip = |message: &str| host_core::text::clip(message, LONGEST_MESSAGE).into_owned();
    match outcome {
        Outcome::Value(value) if value.as_str().len() > cap.0 => {
            unusable(format!("its answer is over the limit of {cap}; ask for less"))
        }
        Outcome::Value(_) => outcome,
        Outcome::NoMatch(message) => Outcome::NoMatch(clip(&message)),
        Outcome::Error(error) => Outcome::error(error.kind, clip(&error.message)),
    }
}

fn unusable(why: String) -> Outcome {
    Outcome::error(ErrorKind::Failed, format!("the tool ran, but {why}"))
}

fn value_from_text(text: String) -> Outcome {
    Json::from_text(text)
        .map_or_else(|error| unusable(format!("its answer is not JSON: {error}")), Outcome::Value)
}
