//! What one user may spend in a day, across all sessions and processes.

use std::num::NonZeroU64;
use std::sync::Arc;

use async_trait::async_trait;
use host_core::{Ledger, Reserved, Store, StoreError, UserName};
use jiff::Timestamp;

use crate::Harness;

const DAY: i64 = 24 * 60 * 60;

pub(crate) struct DailyLedger {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) user: UserName,
    pub(crate) limit: NonZeroU64,
}

#[async_trait]
impl Ledger for DailyLedger {
    fn limit(&self) -> u64 {
        self.limit.get()
    }
    async fn reserve(&self, least: u64, most: u64) -> Result<Option<Reserved>, StoreError> {
        let day = Timestamp::now().as_second() / DAY;
        let tokens = self.store.reserve(&self.user, day, least..=most, self.limit.get()).await?;
        Ok(tokens.map(|tokens| Reserved { day, tokens }))
    }

    async fn settle(&self, reserved: Reserved, spent: u64) -> Result<(), StoreError> {
        self.store
            .charge(
                &self.user,
                reserved.day,
                spent.cast_signed().saturating_sub(reserved.tokens.cast_signed()),
            )
            .await
    }
}

impl Harness {
    /// If the user has nothing left today, the seconds until the next day begins, in UTC.
    pub async fn budget_returns_in(&self, user: &UserName) -> Result<Option<u64>, StoreError> {
        let Some(limit) = self.config.settings.budgets.daily_tokens else { return Ok(None) };
        let now = Timestamp::now().as_second();
        let has_room =
            self.store().await?.reserve(user, now / DAY, 0..=0, limit.get() - 1).await?.is_some();
        Ok((!has_room).then_some((DAY - now % DAY).unsigned_abs()))
    }
}
