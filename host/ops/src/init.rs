//! Writes a first set-up.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use host_core::text::toml_string;
use host_core::{Fault, Faults, HOST, Source, disk};
use host_harness::{KnownConfigs, UserDirs};
use host_models::ModelSettings;
use host_net::{Address, Network};

const LISTING_TIMEOUT: Duration = Duration::from_secs(20);

const NO_MODEL: &str = r#"# Any server that speaks OpenAI's API, such as vLLM, llama.cpp or Ollama.
# [models.default]
# base_url = "http://127.0.0.1:11434/v1"
# model = "qwen3"
"#;

const REST: &str = r#"
# [agents.default]
# instructions = "Answer briefly, and name the file and line."
# auto_approve = ["files_edit"]

# A folder for every run. `--dir` gives one to a single run.
# [grants.files]
# dirs.workspace = { path = "/var/log/app", access = "read" }
"#;

/// Refuses early what [`write`] would refuse, before any server is asked or any question put.
pub fn check_free(config: &Path) -> Result<(), Fault> {
    match config.symlink_metadata() {
        Ok(_) => Err(Fault::new(
            format!("{} exists, and is left as it is", config.display()),
            format!("edit that file, or give `{HOST} init` another folder"),
        )),
        Err(_) => Ok(()),
    }
}

/// The server's models. People often leave `/v1` off the address, so it is put right in `settings`.
pub async fn served_models(
    settings: &mut ModelSettings,
    config: &Path,
) -> Result<Vec<String>, Fault> {
    let listed = list(settings, config).await;
    if listed.is_err()
        && let Some(bare) = settings.base_url.as_ref().filter(|address| address.url().path() == "/")
    {
        let base_url = bare.join("v1").as_str().parse::<Address>().ok();
        let corrected = ModelSettings { base_url, ..settings.clone() };
        if let Ok(models) = list(&corrected, config).await {
            *settings = corrected;
            return Ok(models);
        }
    }
    listed
}

async fn list(settings: &ModelSettings, config: &Path) -> Result<Vec<String>, Fault> {
    let client = host_models::client(settings, &Network::default(), &Source::new(config, ""))?;
    let why = match tokio::time::timeout(LISTING_TIMEOUT, client.served_models()).await {
        Ok(Ok(models)) => return Ok(models),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("{} does not answer", settings.address()?),
    };
    let fix =
        "start the server, and check the address and --api-key-env; or name the model with --model";
    Err(Fault::new(format!("cannot list the server's models: {why}"), fix))
}

/// Writes the config and an empty plugin directory, and records the config as this user's own.
pub fn write(
    config: &Path,
    model: Option<&ModelSettings>,
    user_dirs: &UserDirs,
) -> Result<(), Faults> {
    let text = format!(
        "plugin_dir = \"plugins\"\n\n{}{REST}",
        model.map_or(NO_MODEL.to_owned(), model_table)
    );
    let write = || {
        fs::create_dir_all(config.with_file_name("plugins"))?;
        let mut file = File::create_new(config)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    write().map_err(|error| disk::unwritable(config, &error))?;
    KnownConfigs::add(user_dirs, config)
}

fn model_table(settings: &ModelSettings) -> String {
    let entries = [
        ("api", Some("openai".to_owned())),
        ("base_url", settings.base_url.as_ref().map(ToString::to_string)),
        ("model", Some(settings.model.clone())),
        ("api_key_env", settings.api_key_env.clone()),
        ("ca_file", settings.ca_file.as_ref().map(|path| path.display().to_string())),
    ];
    let lines = entries
        .into_iter()
        .filter_map(|(key, value)| Some(format!("{key} = {}\n", toml_string(value?))));
    format!("[models.default]\n{}", lines.collect::<String>())
}
