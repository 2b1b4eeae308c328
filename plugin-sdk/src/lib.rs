//! Write a tool as one annotated function.
//!
//! ```
//! use host_sdk::{Found, Result, plugin, tool};
//!
//! /// Finds the first word that starts with a prefix.
//! #[tool(read)]
//! fn find_word(
//!     text: String,
//!     /// Letter case counts.
//!     prefix: String,
//! ) -> Result<Found<String>> {
//!     Ok(match text.split_whitespace().find(|word| word.starts_with(&prefix)) {
//!         Some(word) => Found::Match(word.to_owned()),
//!         None => Found::Nothing(format!("no word starts with {prefix}")),
//!     })
//! }
//!
//! plugin!(find_word);
//!
//! # fn main() {
//! assert_eq!(find_word("a big cat".into(), "b".into()), Ok(Found::Match("big".into())));
//! # }
//! ```
//!
//! Build it as a `cdylib` with `--target wasm32-wasip2`.

mod answer;
pub mod commands;
mod dispatch;
pub mod fs;
mod host;
pub mod http;
pub mod kv;
#[cfg(target_arch = "wasm32")]
mod real;
mod schema;
pub mod sql;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;

pub use answer::{Error, ErrorKind, Found, Result};
pub use dispatch::idempotency_key;
pub use host::{call, choose, log, progress, settings};

/// Makes a function a tool: `#[tool(read)]`, `#[tool(idempotent)]` or `#[tool(once)]`.
///
/// The doc comment is its description, and a doc comment on a parameter is that parameter's. The
/// parameters' types give the input schema, and take `#[serde(…)]` and `#[schemars(…)]` as fields
/// do. It returns a [`Result`] of the output, or of a [`Found`] where nothing may match.
pub use host_sdk_macros::tool;
#[cfg(target_arch = "wasm32")]
use real as imports;
#[cfg(not(target_arch = "wasm32"))]
use testing::imports;
pub use {schemars, serde, serde_json};

/// The guest's side of the contract.
#[doc(hidden)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "wit",
        world: "plugin",
        pub_export_macro: true,
        default_bindings_module: "::host_sdk::bindings",
        additional_derives: [PartialEq],
    });
}

/// What the macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::bindings::exports::agent_host::plugin::tools::Effect;
    pub use crate::dispatch::{Exported, IsTool, Plugin, Reply, Tool, call, schemas};
    pub use crate::schema::of_input;
}

/// Exports the listed [`tool`] functions as the plugin. Use it once.
///
/// A plugin that takes [`settings`] names their type: `plugin!(find, create; settings = Settings)`.
#[macro_export]
macro_rules! plugin {
    ($($tool:ty),+ $(,)? $(; settings = $settings:ty)?) => {
        #[doc(hidden)]
        pub struct __Plugin;

        impl $crate::__private::Plugin for __Plugin {
            const TOOLS: &[$crate::__private::Tool] = &[$(<$tool as $crate::__private::IsTool>::TOOL),+];
            $(const SETTINGS_SCHEMA: Option<fn() -> String> = Some($crate::__private::of_input::<$settings>);)?
        }

        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::__private::Exported<__Plugin>;
            $crate::bindings::export!(Exported);
        };
    };
}
