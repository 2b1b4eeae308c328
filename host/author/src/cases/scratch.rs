//! A throwaway set-up for one case, with a scratch grant for each of the plugin's needs.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Body;
use axum::http::{Method, Response, Uri};
use host_catalog::archive::inner_name;
use host_core::{CannedReply, Fault, Source};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::case::Case;
use crate::Project;

pub(super) struct Scratch {
    pub(super) config: Source,
    folder: TempDir,
    /// Requests for which the case has no reply.
    unanswered: Arc<Mutex<Vec<String>>>,
    /// Stops when it is dropped.
    server: JoinSet<std::io::Result<()>>,
}

impl Scratch {
    pub(super) async fn prepare(project: &Project, case: &Case) -> Result<Self, Fault> {
        Self::build(project, case).await.map_err(|error| {
            Fault::new(format!("cannot prepare the case: {error}"), "correct it in tests.toml")
        })
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn unanswered(&self) -> Vec<String> {
        let requests = self.unanswered.lock().unwrap_or_else(PoisonError::into_inner);
        requests.iter().map(|request| format!("the case has no reply to \"{request}\"")).collect()
    }

    async fn build(project: &Project, case: &Case) -> Result<Self, Box<dyn Error>> {
        let mut scratch = Self {
            config: Source::new("", ""),
            folder: tempfile::tempdir()?,
            unanswered: Arc::default(),
            server: JoinSet::new(),
        };
        let url = scratch.serve(case.http.clone()).await?;
        let (needs, folder) = (&project.manifest.needs, scratch.folder());
        let named = |name: &host_core::SlotName| name.as_str().replace('*', "default");
        let mut grants = json!({});
        for name in needs.dirs.keys().map(named) {
            fs::create_dir(folder.join(&name))?;
            grants["dirs"][&name] = json!({"path": name, "access": "write"});
        }
        for (name, text) in &case.files {
            let path = folder
                .join(inner_name(name.as_ref()).ok_or(format!("{name} is not a relative path"))?);
            host_core::disk::create_parent(&path)?;
            fs::write(path, text)?;
        }
        for name in needs.sql.keys().map(named) {
            let file = format!(".{name}.db");
            rusqlite::Connection::open(folder.join(&file))?
                .execute_batch(case.sql.get(&name).map_or("", String::as_str))?;
            grants["sql"][&name] = json!({"path": file, "access": "write"});
        }
        for (name, need) in &needs.http {
            // The SDKs put a request's path after the granted address's own.
            let prefix = need.url.as_ref().map_or("", |usual| usual.url().path());
            grants["http"][named(name)] = json!({"url": format!("{url}{prefix}")});
        }
        needs.kv.keys().for_each(|name| grants["kv"][named(name)] = json!({}));
        fs::write(folder.join(".secret"), "a-scratch-secret")?;
        for (name, http) in needs.secrets.keys().zip(needs.http.keys().cycle()) {
            grants["secrets"][named(name)] = json!({"file": ".secret", "http": named(http)});
        }
        for (kind, slots) in &case.grants {
            let Value::Object(slots) = json!(slots) else {
                return Err(format!("`grants.{kind}` is not a table").into());
            };
            slots.into_iter().for_each(|(name, grant)| grants[kind][name] = grant);
        }
        let variables = needs.env.iter().map(|(name, need)| ("env", name, need.optional));
        let commands = needs.commands.iter().map(|(name, need)| ("commands", name, need.optional));
        for (kind, name, _) in variables.chain(commands).filter(|(_, _, optional)| !optional) {
            if grants.get(kind).and_then(|slots| slots.get(name.as_str())).is_none()
                && name.as_str() != "*"
            {
                return Err(
                    format!("it lacks `grants.{kind}.{name}`, which the plugin needs").into()
                );
            }
        }
        let config =
            json!({"state_dir": ".state", "grants": {project.manifest.name.as_str(): grants}});
        scratch.config =
            Source::new(fs::canonicalize(folder)?.join("host.toml"), &toml::to_string(&config)?);
        Ok(scratch)
    }

    /// Serves the canned replies on loopback, and gives the address.
    async fn serve(&mut self, replies: BTreeMap<String, CannedReply>) -> std::io::Result<String> {
        let unanswered = Arc::clone(&self.unanswered);
        let answer = async move |method: Method, uri: Uri| {
            let canned = CannedReply::among(&replies, method.as_str(), &uri.to_string())
                .unwrap_or_else(|| {
                    unanswered
                        .lock()
                        .unwrap_or_else(PoisonError::into_inner)
                        .push(format!("{method} {uri}"));
                    CannedReply::missing()
                });
            let response = canned
                .headers
                .iter()
                .fold(Response::builder(), |response, (name, value)| response.header(name, value));
            response
                .status(canned.status())
                .body(Body::from(canned.body()))
                .map_err(|error| error.to_string())
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = format!("http://{}", listener.local_addr()?);
        self.server
            .spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });
        Ok(address)
    }
}
