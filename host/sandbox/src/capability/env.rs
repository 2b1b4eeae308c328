//! Environment variables, each by name.

use host_core::{Access, Fault, SlotName};
use schemars::JsonSchema;
use serde::Deserialize;
use wasmtime_wasi::WasiCtxBuilder;

use super::Capabilities;
use super::site::{Asked, Filled, Need, Site, plain_need};

plain_need!(EnvNeed);

/// With neither key, the host's own variable of the need's name.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EnvGrant {
    pub value: Option<String>,
    /// Another of the host's variables.
    pub from: Option<String>,
}

impl Need for EnvNeed {
    const KIND: &'static str = "env";
    type Grant = EnvGrant;
    /// `None` for an optional variable that is not set.
    type Capability = Option<(String, String)>;

    fn asked(&self) -> Asked<'_> {
        Asked {
            words: "a variable".to_owned(),
            why: &self.why,
            optional: self.optional,
            example: "{ value = \"TEXT\" }".to_owned(),
        }
    }

    fn fill(
        &self,
        name: &SlotName,
        grant: &EnvGrant,
        site: &Site<'_>,
    ) -> Result<Filled<Self::Capability>, Fault> {
        let (value, words) = match (&grant.value, &grant.from) {
            (Some(_), Some(_)) => {
                return Err(Fault::new(
                    "the grant has both `value` and `from`",
                    "keep one of them",
                ));
            }
            (Some(value), None) => (Some(value.clone()), format!("the text {value:?}")),
            (None, from) => {
                let variable = from.as_deref().unwrap_or(name.as_str());
                site.protected.check_variable(variable)?;
                let value = std::env::var(variable).ok();
                if value.is_none() && !self.optional {
                    let fix = format!("export {variable}=…, or give the grant a `value`");
                    return Err(Fault::new(format!("the variable {variable} is not set"), fix));
                }
                (value, format!("the host's {variable}"))
            }
        };
        Ok(Filled {
            capability: value.map(|value| (name.to_string(), value)),
            words,
            access: Access::Read,
        })
    }
}

pub(super) fn prepare(capabilities: &Capabilities, wasi: &mut WasiCtxBuilder) {
    for (name, value) in capabilities.variables.iter().flatten() {
        wasi.env(name, value);
    }
}
