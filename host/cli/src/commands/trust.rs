use host_core::Fault;
use host_harness::{Config, Error, Harness, KnownConfigs};
use host_ops::trust::{self, Review, Which};
use serde_json::json;

use crate::arguments::{Consent, Global, Trust};
use crate::exit::Exit;
use crate::{terminal, views};

pub(super) async fn trust(global: &Global, arguments: Trust) -> Result<Exit, Error> {
    let found = global.find_config()?;
    let config = found.faults.or(found.config)?;
    let is_about_plugins = arguments.all || !arguments.names.is_empty();
    if config.exists && !KnownConfigs::knows(&config)? {
        if !take_config(&config, arguments.consent)? {
            return Ok(Exit::Failed);
        }
    } else if !is_about_plugins {
        return Err(Fault::new("no plugin is named", "name one, or pass --all").into());
    }
    let which = if arguments.all { Which::All } else { Which::Named(arguments.names) };
    let harness = Harness::new(config);
    let Review { candidates, already_trusted, faults } = trust::review(&harness, &which).await?;

    let (offered, mut agreed) = (candidates.len(), Vec::new());
    for candidate in candidates {
        terminal::say(views::setup::plugin_in_full(&candidate.report));
        if arguments.consent.to(&format!("Trust {}?", candidate.report.name))? {
            agreed.push(candidate);
        }
    }
    if !agreed.is_empty() {
        trust::pin(&harness, &agreed).await?;
    }

    let trusted: Vec<_> = agreed.iter().map(|candidate| &candidate.report.name).collect();
    if global.json {
        terminal::print_json(
            &json!({"trusted": trusted, "already_trusted": already_trusted, "faults": faults}),
        );
    } else {
        trusted.iter().for_each(|name| terminal::print(format_args!("Trusted {name}.")));
        already_trusted
            .iter()
            .for_each(|name| terminal::print(format_args!("{name} is trusted already.")));
    }
    agreed.iter().for_each(|candidate| views::faults("warning", &candidate.remaining));
    views::faults("error", &faults);
    Ok(Exit::done_if(faults.0.is_empty() && agreed.len() == offered))
}

fn take_config(config: &Config, consent: Consent) -> Result<bool, Error> {
    let path = config.source.path();
    terminal::say(format_args!("{} says:\n\n{}", path.display(), trust::settings_of(config)));
    let agreed = consent.to("Obey this config, with these grants and models?")?;
    if agreed {
        KnownConfigs::add(&config.user_dirs, path)?;
        terminal::say(format_args!("Trusted {}.", path.display()));
    }
    Ok(agreed)
}
