//! A new plugin's folder. The binary carries the templates, the SDKs and the WIT.

use std::fs;
use std::path::Path;

use host_core::{Fault, PluginName, disk};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    JavaScript,
}

/// Contents by path.
type Files = &'static [(&'static str, &'static str)];

macro_rules! template {
    ($($to:literal <- $from:literal),+) => { &[$(($to, include_str!(concat!("../templates/", $from)))),+] };
}

macro_rules! sdk {
    ($to:literal <- $from:literal: $($name:literal),+) => {
        &[$((concat!($to, $name), include_str!(concat!("../sdk/", $from, "/", $name)))),+]
    };
}

const COMMON: Files = template!("plugin.toml" <- "plugin.toml", "tests.toml" <- "tests.toml", "dev.toml" <- "dev.toml", ".gitignore" <- "gitignore");
const WIT: Files = sdk!("sdk/wit/" <- "wit": "plugin.wit");

impl Language {
    pub(crate) const ALL: [Self; 3] = [Self::Rust, Self::Python, Self::JavaScript];
    /// The file that marks a folder as a project in this language.
    pub(crate) fn marker(self) -> &'static str {
        self.template()[0].0
    }

    fn template(self) -> Files {
        match self {
            Self::Rust => {
                template!("Cargo.toml" <- "rust/Cargo.toml.in", "src/lib.rs" <- "rust/lib.rs.in")
            }
            Self::Python => {
                template!("pyproject.toml" <- "python/pyproject.toml.in", "plugin.py" <- "python/plugin.py", "test_plugin.py" <- "python/test_plugin.py")
            }
            Self::JavaScript => {
                template!("package.json" <- "js/package.json.in", "plugin.js" <- "js/plugin.js", "plugin.test.js" <- "js/plugin.test.js")
            }
        }
    }

    fn sdk(self) -> &'static [Files] {
        match self {
            Self::Rust => &[
                WIT,
                template!("sdk/Cargo.toml" <- "rust/sdk-Cargo.toml.in", "sdk/macros/Cargo.toml" <- "rust/macros-Cargo.toml.in"),
                sdk!("sdk/macros/src/" <- "rust-macros": "lib.rs"),
                sdk!("sdk/src/" <- "rust": "answer.rs", "commands.rs", "dispatch.rs", "fs.rs", "host.rs", "http.rs",
                    "kv.rs", "lib.rs", "real.rs", "schema.rs", "sql.rs", "testing.rs"),
            ],
            Self::Python => &[
                WIT,
                sdk!("sdk/" <- "python": "host_entry.py"),
                sdk!("sdk/host_sdk/" <- "python/host_sdk": "__init__.py", "_host.py", "_preload.py", "_tools.py",
                    "_types.py", "commands.py", "http.py", "kv.py", "sql.py", "testing.py"),
            ],
            Self::JavaScript => &[
                WIT,
                sdk!("sdk/" <- "js": "bundle.config.js", "entry.js", "host.js", "http.js", "index.js", "testing.js", "types.js"),
            ],
        }
    }

    /// Writes the SDK into a plugin's folder.
    pub(crate) fn write_sdk(self, folder: &Path) -> Result<(), Fault> {
        self.sdk().concat().into_iter().try_for_each(|(name, text)| write(&folder.join(name), text))
    }
}

/// Writes a working plugin into a new folder, whose name is the plugin's.
pub fn create(folder: &Path, language: Language) -> Result<(), Fault> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy().parse::<PluginName>();
    let name =
        name.map_err(|error| Fault::new(error.to_string(), "choose a name such as `my-tickets`"))?;
    if host_catalog::is_built_in(name.as_str())
        || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
    {
        return Err(Fault::new(
            format!("`{name}` is a built-in plugin, or a folder that is not empty"),
            "choose another name",
        ));
    }
    for (file, text) in [COMMON, language.template()].concat() {
        write(&folder.join(file), &text.replace("NAME", name.as_str()))?;
    }
    language.write_sdk(folder)
}

fn write(path: &Path, text: &str) -> Result<(), Fault> {
    disk::create_parent(path)
        .and_then(|()| fs::write(path, text))
        .map_err(|error| disk::unwritable(path, &error))
}
