//! The plugins inside the binary. `scripts/build-plugins --update` builds them.

pub(crate) struct BuiltIn {
    pub(crate) name: &'static str,
    pub(crate) manifest: &'static str,
    pub(crate) component: &'static [u8],
}

macro_rules! built_in {
    ($($name:literal),+) => {
        &[$(BuiltIn {
            name: $name,
            manifest: include_str!(concat!("../manifests/", $name, ".toml")),
            component: include_bytes!(concat!("../manifests/", $name, ".wasm")),
        }),+]
    };
}

pub(crate) static BUILT_IN: &[BuiltIn] = built_in!("command", "config", "files", "http", "sql");
