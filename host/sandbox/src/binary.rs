//! What can be told from a component's bytes, before any time is spent compiling them.

use semver::Version;
use wasmtime::wasmparser::{self, Chunk, Parser, Payload};

/// The version of `wit/plugin.wit`.
pub const CONTRACT_VERSION: Version = Version::new(1, 0, 0);

const CONTRACT_PACKAGE: &str = "agent-host:plugin/";

/// Why a component cannot be run.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("is a core WebAssembly module, not a component")]
    CoreModule,
    #[error("is not a WebAssembly component: {0}")]
    Malformed(String),
    #[error("was built for version {0} of the contract, and this host has {CONTRACT_VERSION}")]
    Contract(Version),
    #[error("imports `{0}`, and WASI 0.3 is not supported")]
    WasiTooNew(String),
    #[error("needs something that this host does not offer: {0}")]
    Link(String),
    #[error("cannot describe its tools: {0}")]
    Describe(String),
}

impl LoadError {
    pub fn fix(&self) -> &'static str {
        match self {
            Self::CoreModule => "build it as a component: in Rust, with `--target wasm32-wasip2`",
            Self::Malformed(_) => "name the .wasm file that the plugin's build made",
            Self::Contract(found) if *found > CONTRACT_VERSION => {
                "upgrade the host, or ask the plugin's author for a build on this version"
            }
            Self::Contract(_) => "ask the plugin's author for a build on this version",
            Self::WasiTooNew(_) => "build it against WASI 0.2",
            Self::Link(_) => {
                "rebuild it to import only WASI 0.2 and the interfaces of the contract"
            }
            Self::Describe(_) => "report this to the plugin's author",
        }
    }
}

/// Refuses what is not a component, or is one of a version that this host cannot link.
pub fn inspect(bytes: &[u8]) -> Result<(), LoadError> {
    if Parser::is_core_wasm(bytes) {
        return Err(LoadError::CoreModule);
    }
    if !Parser::is_component(bytes) {
        return Err(LoadError::Malformed("it does not begin as one".to_owned()));
    }
    let names = interface_names(bytes).map_err(|error| LoadError::Malformed(error.to_string()))?;
    for name in names {
        let Some(Ok(version)) = name.split_once('@').map(|(_, version)| Version::parse(version))
        else {
            continue;
        };
        let is_supported = version.major == CONTRACT_VERSION.major
            && Version::new(version.major, version.minor, 0) <= CONTRACT_VERSION;
        if name.starts_with(CONTRACT_PACKAGE) && !is_supported {
            return Err(LoadError::Contract(version));
        }
        if name.starts_with("wasi:") && (version.major, version.minor) == (0, 3) {
            return Err(LoadError::WasiTooNew(name.to_owned()));
        }
    }
    Ok(())
}

/// The outermost component's imports and exports.
fn interface_names(mut bytes: &[u8]) -> wasmparser::Result<Vec<&str>> {
    let mut parser = Parser::new(0);
    let mut names = Vec::new();
    while let Chunk::Parsed { consumed, payload } = parser.parse(bytes, true)? {
        bytes = &bytes[consumed..];
        match payload {
            Payload::ComponentImportSection(imports) => {
                for import in imports {
                    names.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(exports) => {
                for export in exports {
                    names.push(export?.name.name);
                }
            }
            Payload::ModuleSection { unchecked_range, .. }
            | Payload::ComponentSection { unchecked_range, .. } => {
                bytes = bytes.get(unchecked_range.len()..).unwrap_or_default();
            }
            Payload::End(_) => break,
            _ => {}
        }
    }
    Ok(names)
}
