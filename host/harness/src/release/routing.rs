//! The harness of each release, and which one a session runs on.

use std::sync::{Arc, PoisonError};

use host_core::{Fault, Recorder, ReleaseName, SessionId, SessionState, Start, Status, UserName};

use super::Release;
use crate::{Error, Harness};

impl Harness {
    /// This set-up on that release. With none, or the draft, as its files have it.
    pub async fn on(&self, release: Option<&ReleaseName>) -> Result<Arc<Self>, Error> {
        let name = release.cloned().unwrap_or_else(ReleaseName::draft);
        let derived = || self.derived.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(harness) = derived().get(&name) {
            return Ok(Arc::clone(harness));
        }
        let harness = match name == ReleaseName::draft() {
            true => self.derive(self.config.clone()).await?,
            false => self.on_release(self.releases().await?.get(&name).await?).await?,
        };
        Ok(Arc::clone(derived().entry(name).or_insert(harness.into())))
    }

    /// The same for one whose files are kept, be it stored or not.
    pub async fn on_release(&self, release: Release) -> Result<Self, Error> {
        let folder =
            self.releases().await?.unpacked(&release.content, &self.config.state_dir()).await?;
        self.derive(self.config.site().on(release.into(), &folder)?).await
    }

    /// On the release that is live for those outside any canary.
    pub async fn live(&self) -> Result<Arc<Self>, Error> {
        self.on(self.releases().await?.rollout().await?.live()).await
    }

    /// On the release of a session that has begun, or else on the one that this user's next would.
    pub async fn serving(
        &self,
        user: &UserName,
        start: Option<&Start>,
    ) -> Result<Arc<Self>, Error> {
        self.on(self.release_for(user, start, None).await?.as_ref()).await
    }

    /// This set-up on the release that the session runs on.
    pub async fn for_session(&self, session: &SessionId) -> Result<Arc<Self>, Error> {
        let SessionState { start, .. } = self.session(session).await?;
        self.serving(&self.user, start.as_ref()).await
    }

    /// A session from before the first release has none of its own, and follows the live one.
    pub(crate) async fn release_for(
        &self,
        user: &UserName,
        start: Option<&Start>,
        asked: Option<&ReleaseName>,
    ) -> Result<Option<ReleaseName>, Error> {
        let own = start.map(|start| start.runs_on.as_ref());
        if asked.is_some() && own.is_some_and(|own| own != asked) {
            return Err(Fault::new(
                "a session stays on the release that it began on",
                "leave out --release, or begin a new session",
            )
            .into());
        }
        if let Some(named) = own.flatten().or(asked) {
            return Ok(Some(named.clone()));
        }
        let rollout = self.releases().await?.rollout().await?;
        Ok(if start.is_some() { rollout.live() } else { rollout.for_user(user) }.cloned())
    }

    /// Counts a run that has stopped against its release.
    pub(crate) async fn judge_release(&self, recorder: &Recorder) {
        let release = {
            let state = recorder.state();
            state
                .start
                .as_ref()
                .and_then(|start| start.runs_on.clone())
                .filter(|_| matches!(state.status, Status::Failed | Status::Partial))
        };
        let Some(release) = release else { return };
        let judging = async { self.releases().await?.judge(Some(&release)).await };
        // The run's own report must not be lost to this. The next run that falls short asks again.
        drop(Box::pin(judging).await);
    }
}
