use host_core::{Fault, HOST, disk, text};
use host_harness::{CONFIG_FILE, Error, ModelSettings, UserDirs};
use host_ops::init;
use serde_json::json;

use crate::arguments::{Global, Init};
use crate::exit::Exit;
use crate::terminal::{self, Prompt};

pub(super) async fn init(global: &Global, arguments: Init) -> Result<Exit, Error> {
    let user_dirs = UserDirs::find()?;
    let own = user_dirs.config.join(CONFIG_FILE);
    let path = disk::absolute(
        &arguments
            .dir
            .map(|dir| dir.join(CONFIG_FILE))
            .or(global.config.clone())
            .unwrap_or(own.clone()),
    )?;
    init::check_free(&path)?;

    let mut model = None;
    if let Some(base_url) = arguments.base_url {
        let settings = model.insert(ModelSettings::new(base_url, String::new()));
        settings.api_key_env = arguments.api_key_env;
        settings.ca_file = arguments.ca_file.as_deref().map(disk::absolute).transpose()?;
        let served = init::served_models(settings, &path).await;
        settings.model = match (arguments.model, served) {
            (Some(named), Ok(served)) if !served.contains(&named) => {
                let advice = text::suggest(&named, served.iter().map(String::as_str));
                terminal::say(format_args!("note: the server does not list `{named}`; {advice}"));
                named
            }
            (Some(named), _) => named,
            (None, served) => choose(served?)?,
        };
    }
    init::write(&path, model.as_ref(), &user_dirs)?;

    let chosen = model.map(|settings| settings.model);
    let with = chosen.as_ref().map_or("no model".to_owned(), |model| format!("the model {model}"));
    global.report(
        &json!({"config": path, "model": chosen}),
        format_args!("Wrote {}, with {with}.", path.display()),
    );
    let place = if path == own { "" } else { ", in that folder or with --config" };
    terminal::say(format_args!("Next: `{HOST} doctor`{place}."));
    Ok(Exit::Done)
}

fn choose(mut served: Vec<String>) -> Result<String, Fault> {
    let unchosen = |served: &[String]| {
        Fault::new(
            format!("the server has {} models: {}", served.len(), text::list(served)),
            "choose one with --model",
        )
    };
    match served.len() {
        0 => {
            return Err(Fault::new(
                "the server has no models",
                "load one; for Ollama, `ollama pull qwen3`",
            ));
        }
        1 => return Ok(served.remove(0)),
        _ if !terminal::is_interactive() => return Err(unchosen(&served)),
        _ => {}
    }
    for (number, model) in (1..).zip(&served) {
        terminal::say(format_args!("{number:>3}  {}", host_core::text::one_line(model)));
    }
    let mut prompt = Prompt::new()?;
    while let Some(answer) = prompt.ask("Which model? ")? {
        let by_number =
            answer.parse::<usize>().ok().and_then(|number| served.get(number.checked_sub(1)?));
        if let Some(model) = by_number.or_else(|| served.iter().find(|model| **model == answer)) {
            return Ok(model.clone());
        }
    }
    Err(unchosen(&served))
}
