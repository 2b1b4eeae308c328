use std::path::{Path, PathBuf};

use host_catalog::signature::PublicKey;
use host_core::{Fault, Faults, HOST, disk};
use host_harness::{CONFIG_FILE, Config, Error, KnownConfigs, UserDirs};
use host_ops::bundle::{self, Installation, Verified};
use host_ops::doctor::Contact;
use host_ops::trust;

use super::doctor;
use crate::arguments::{Bundle, Consent, Global, SignedBundle};
use crate::exit::Exit;
use crate::{terminal, views};

pub(super) async fn dispatch(global: &Global, command: Bundle) -> Result<Exit, Error> {
    match command {
        Bundle::Create { file, release, key } => {
            let create = async |harness: &host_harness::Harness| {
                let index = bundle::create(harness, &release, &file, &key).await?;
                Ok(global.report(
                    &index,
                    format_args!("Wrote {}.\n{}", file.display(), views::setup::bundle(&index)),
                ))
            };
            global.with(create).await
        }
        Bundle::Verify(signed) => {
            let site = signed.key.is_none().then(|| global.find_config()?.accept()).transpose()?;
            let index = verify(&signed, site.as_ref())?.index;
            Ok(global.report(
                &index,
                format_args!(
                    "The bundle is whole, and its signature is good.\n{}",
                    views::setup::bundle(&index)
                ),
            ))
        }
        Bundle::Install { signed, dir, consent, reach } => {
            install(global, &signed, dir, consent, reach.contact()).await
        }
    }
}

fn verify(signed: &SignedBundle, site: Option<&Config>) -> Result<Verified, Error> {
    let signers = site.into_iter().flat_map(|site| site.settings.signers.values());
    let keys: Vec<_> = match &signed.key {
        Some(key) => vec![PublicKey::from_argument(key)?],
        None => signers.filter(|signer| signer.bundles).map(|signer| signer.key.clone()).collect(),
    };
    Verified::read(&signed.file, &keys).map_err(Error::Plugin)
}

async fn install(
    global: &Global,
    signed: &SignedBundle,
    dir: Option<PathBuf>,
    consent: Consent,
    contact: Contact,
) -> Result<Exit, Error> {
    let user_dirs = UserDirs::find()?;
    let path = match dir.map(|dir| dir.join(CONFIG_FILE)).or(global.config.clone()) {
        Some(path) => disk::absolute(&path)?,
        None => global.find_config()?.config.source.path().to_owned(),
    };
    let site = existing(&path, &user_dirs, global)?;
    let verified = verify(signed, site.as_ref())?;
    let installation = Installation::stage(&verified, &path, site.as_ref(), user_dirs.clone())
        .map_err(Error::Plugin)?;

    terminal::say(views::setup::bundle(&verified.index));
    terminal::say(format_args!(
        "\n{} will say:\n\n{}",
        path.display(),
        trust::settings_of(&installation.config)
    ));
    if !installation.withheld.is_empty() {
        terminal::say(format_args!(
            "The bundle also has these settings, which only you can add:\n\n{}",
            installation.withheld
        ));
    }
    for plugin in &installation.older {
        terminal::say(format_args!(
            "warning: its `{plugin}` is older than the version that is installed"
        ));
    }
    for plugin in &installation.left_out {
        terminal::say(format_args!(
            "`{plugin}` is left out, since this site has removed that version of it."
        ));
    }
    if !consent.to("Install it, and trust its plugins with these grants?")? {
        return Ok(Exit::Failed);
    }
    installation.commit(&verified).await?;
    terminal::say("Installed. Doctor says:\n");
    Ok(doctor::examine(global, Config::find(Some(&path), user_dirs), contact).await)
}

/// The site's config, if it has one. A stranger's would be taken over, grants and all.
fn existing(path: &Path, user_dirs: &UserDirs, global: &Global) -> Result<Option<Config>, Faults> {
    let Some(config) = Config::find_at(path, user_dirs.clone())? else {
        return Ok(None);
    };
    if global.config.is_none() && !KnownConfigs::knows(&config)? {
        return Err(Fault::new(
            "this config has not been trusted",
            format!("trust it first, with `{HOST} plugin trust` in its folder"),
        )
        .in_file(path)
        .into());
    }
    Ok(Some(config))
}
