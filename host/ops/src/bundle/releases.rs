//! Releases in a bundle. The site stores them, and promotes them through its own gates.

use host_catalog::archive::Files;
use host_catalog::{MANIFEST_FILE, Package, Pinned};
use host_core::{Digest, Fault, PluginName, ReleaseName};
use host_harness::{Content, Error, Harness, Release};

use super::Verified;

/// With none named, the live one and any canary. A file that is in the bundle already is not added again.
pub(super) async fn pack(
    harness: &Harness,
    named: &[ReleaseName],
    files: &mut Files,
) -> Result<Vec<ReleaseName>, Error> {
    let releases = harness.releases().await?;
    let rollout = releases.rollout().await?;
    let usual = rollout
        .live()
        .into_iter()
        .chain(rollout.canary.iter().map(|canary| &canary.release))
        .filter(|_| named.is_empty());
    let names: Vec<_> = named.iter().chain(usual).cloned().collect();
    let mut held: std::collections::HashSet<_> = files.values().map(Digest::of).collect();
    for name in &names {
        let release = releases.get(name).await?;
        for bytes in releases
            .files(&release.content)
            .await?
            .into_values()
            .filter(|bytes| held.insert(Digest::of(bytes)))
        {
            files.insert(format!("releases/files/{}", Digest::of(&bytes)), bytes);
        }
        files
            .insert(format!("releases/{name}.json"), serde_json::json!(release).to_string().into());
    }
    Ok(names)
}

/// The releases that are new to the site, with their files kept, and the pins that they need.
pub(super) async fn unpack(
    bundle: &Verified,
    harness: &Harness,
) -> Result<(Vec<Release>, Vec<(PluginName, Pinned)>), Error> {
    let (releases, files) = (harness.releases().await?, &bundle.archive.files);
    let (mut new, mut pins) = (Vec::new(), Vec::new());
    for name in &bundle.index.releases {
        let release =
            Release::parse(files.get(&format!("releases/{name}.json")).map_or(&[], Vec::as_slice))?;
        match releases.find(&release.name).await? {
            Some(own) if own == release => continue,
            Some(_) => {
                return Err(Fault::new(
                    format!("this site has another release named {name}"),
                    "create it again under another name, and bundle that",
                )
                .into());
            }
            None => {}
        }
        let wanted: std::collections::HashSet<_> = release.content.files.values().collect();
        for bytes in files.values().filter(|bytes| wanted.contains(&Digest::of(bytes))) {
            releases.keep_file(bytes.clone()).await?;
        }
        let folder = releases
            .unpacked(&release.content, &harness.config().state_dir())
            .await?
            .join(Content::PLUGINS);
        for plugin in release.content.plugins.keys() {
            let package = Package::read(&folder.join(plugin.as_str()).join(MANIFEST_FILE))?;
            pins.push((
                plugin.clone(),
                Pinned {
                    signer: harness.config().signing_policy().judge(&package)?,
                    ..Pinned::from(&package)
                },
            ));
        }
        new.push(release);
    }
    Ok((new, pins))
}
