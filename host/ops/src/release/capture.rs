//! The set-up as its files have it now, in the form of a release.

use std::sync::Arc;

use host_catalog::archive::{Files, inner_name};
use host_catalog::{Loader, Lock, Purpose};
use host_core::{Digest, Fault, Faults, disk};
use host_harness::{Content, Harness, Skills};
use serde_json::json;

use crate::packing;

pub(super) async fn capture(harness: &Harness) -> Result<(Content, Files), Faults> {
    let config = harness.config();
    let (lock, mut files) = (Lock::read(&config.lock_path())?, Files::new());
    // One that is left out would be missing from the release for good.
    let catalog =
        Loader { is_named: Arc::new(|_| true), ..harness.loader(Purpose::Check, None).await? }
            .load(|_| true)
            .await;
    let distrusted = catalog.entries.iter().filter_map(|entry| {
        if let host_catalog::Standing::Untrusted(fault) = &entry.standing {
            Some(fault.clone())
        } else {
            None
        }
    });
    Faults(distrusted.collect()).and(Skills::scan(&config.skill_dir()).faults).or(())?;
    for name in lock.plugins.keys() {
        let (_, package) = packing::installed(config, &lock, name)?;
        files.extend(
            package
                .into_iter()
                .map(|(file, bytes)| (format!("{}/{name}/{file}", Content::PLUGINS), bytes)),
        );
    }
    for file in packing::skill_files(config) {
        let name = file.strip_prefix(config.skill_dir()).ok().and_then(inner_name);
        let name = name.ok_or_else(|| {
            Fault::new("a release cannot hold a file of this name", "rename it").in_file(&file)
        })?;
        files.insert(
            format!("{}/{name}", Content::SKILLS),
            disk::read("the skill's file", &file, packing::LARGEST_FILE)?,
        );
    }
    let folder = disk::resolve(config.source.folder());
    let graphs = config.all_graphs()?.into_iter().map(|(file, graph)| {
        (
            file.strip_prefix(&folder).unwrap_or(&file).display().to_string(),
            graph.source.text().to_owned(),
        )
    });
    let tools = catalog.entries.iter().flat_map(|entry| &entry.tools).map(|tool| {
        let spec = &tool.spec;
        (spec.name.clone(), json!({"description": spec.description, "effect": tool.declared_effect, "input": spec.input_schema, "output": spec.output_schema}))
    });
    let content = Content {
        settings: config.behaviour()?,
        graphs: graphs.collect(),
        files: files.iter().map(|(name, bytes)| (name.clone(), Digest::of(bytes))).collect(),
        plugins: lock.plugins,
        tools: tools.collect(),
    };
    Ok((content, files))
}
