//! Who a caller is, and what they may use and see.

use host_core::{
    Digest, Event, EventKind, Json, SessionFilter, SessionId, SessionSummary, Subject, UserName,
};
use host_harness::{Audience, Harness};
use serde::{Deserialize, Serialize};

use crate::{Refusal, Service, Tokens};

/// Each may do all that the one before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Approver,
    Admin,
}

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Caller {
    pub user: UserName,
    pub groups: Vec<String>,
    pub role: Role,
    #[serde(skip)]
    pub(crate) token: Digest,
}

/// An agent or a graph that a caller may run.
#[derive(Serialize)]
pub struct Offered {
    pub name: String,
    pub description: String,
}

impl Caller {
    pub fn require(&self, role: Role) -> Result<(), Refusal> {
        if self.role >= role {
            Ok(())
        } else {
            Err(Refusal::Forbidden(format!("this takes a token with the role `{role}`")))
        }
    }

    fn is_among(&self, audience: Option<&Audience>) -> bool {
        let is_listed = |audience: &Audience| {
            audience.users.contains(&self.user)
                || self.groups.iter().any(|group| audience.groups.contains(group))
        };
        self.role == Role::Admin || audience.is_none_or(is_listed)
    }

    /// An agent's instructions and the host's files are for the operator alone.
    pub(crate) fn view(&self, mut event: Event) -> Event {
        match &mut event.kind {
            _ if self.role == Role::Admin => {}
            EventKind::Started(start) => {
                start.config = None;
                if let Subject::Graph(file) = &mut start.subject {
                    *file = file.file_name().unwrap_or_default().into();
                }
            }
            EventKind::Queued { queue, needs, .. } => {
                (*queue, *needs) = (String::new(), Json::null())
            }
            EventKind::Configured(setup) => setup.instructions.clear(),
            EventKind::Framed { instructions, .. } => *instructions = Json::null(),
            _ => {}
        }
        event
    }

    pub(crate) fn offers(&self, harness: &Harness) -> Vec<Offered> {
        let settings = &harness.config().settings;
        // Where there are other agents, one that nobody has set up would have every tool.
        let implied = settings.agents.is_empty().then(|| ("default".to_owned(), None, None));
        let agents = settings
            .agents
            .iter()
            .map(|(name, agent)| (name.clone(), agent.description.clone(), agent.allow.as_ref()));
        let graphs =
            settings.graphs.iter().filter(|(name, _)| harness.agent_settings(name).is_err());
        let all = implied
            .into_iter()
            .chain(agents)
            .chain(graphs.map(|(name, graph)| (name.clone(), None, graph.allow.as_ref())));
        let allowed = all.filter(|(.., audience)| self.is_among(*audience));
        allowed
            .map(|(name, description, _)| Offered {
                name,
                description: description.unwrap_or_default(),
            })
            .collect()
    }

    /// One that the caller may not use reads as one that does not exist.
    pub(crate) fn subject(&self, harness: &Harness, name: &str) -> Result<Subject, Refusal> {
        let subject = self
            .offers(harness)
            .iter()
            .any(|offered| offered.name == name)
            .then(|| harness.subject_named(name).ok());
        subject.flatten().ok_or_else(|| {
            Refusal::NotFound(format!(
                "there is no agent `{}` for you",
                host_core::text::clip(name, 80)
            ))
        })
    }
}

impl Service {
    /// `user` and `groups` are what a proxy says of whom it comes for.
    pub async fn authenticate(
        &self,
        secret: &str,
        user: Option<&str>,
        groups: Option<&str>,
    ) -> Result<Caller, Refusal> {
        let hash = Digest::of(secret);
        let token = Tokens(self.store.clone()).find(hash).await?.ok_or(Refusal::Unknown)?;
        let (user, groups) = match (token.proxy, user) {
            (false, None) if groups.is_none() => (token.name, token.groups),
            (false, _) => {
                return Err(Refusal::Forbidden(
                    "only a proxy's token may name a user or groups".to_owned(),
                ));
            }
            // Or all of a proxy's users would share one memory.
            (true, None) => {
                return Err(Refusal::Forbidden(format!(
                    "a proxy's token must name the user, in {}",
                    self.settings.user_header
                )));
            }
            (true, Some(user)) => {
                let groups = groups
                    .unwrap_or_default()
                    .split(',')
                    .map(str::trim)
                    .filter(|group| !group.is_empty());
                let user = user
                    .trim()
                    .parse()
                    .map_err(|error: host_core::NameError| Refusal::Invalid(error.to_string()))?;
                (user, groups.map(str::to_owned).chain(token.groups).collect())
            }
        };
        Ok(Caller { user, groups, role: token.role, token: hash })
    }

    pub async fn offers(&self, caller: &Caller) -> Result<Vec<Offered>, Refusal> {
        Ok(caller.offers(&*self.host.current().await.harness.serving(&caller.user, None).await?))
    }

    pub(crate) async fn summary(
        &self,
        session: &SessionId,
    ) -> Result<Option<SessionSummary>, Refusal> {
        Ok(self
            .store
            .sessions(SessionFilter { session: Some(session.clone()), ..SessionFilter::latest(1) })
            .await?
            .pop())
    }

    /// Another user's session reads as one that does not exist.
    pub(crate) async fn visible(
        &self,
        caller: &Caller,
        session: &SessionId,
    ) -> Result<SessionSummary, Refusal> {
        let is_visible =
            |summary: &SessionSummary| summary.user == caller.user || caller.role == Role::Admin;
        self.summary(session).await?.filter(is_visible).ok_or_else(|| no_session(session))
    }
}

pub(crate) fn no_session(session: &SessionId) -> Refusal {
    Refusal::NotFound(format!("there is no session {session}"))
}
