//! Fetching damaged content from the remotes that may have it.

use retake::{Remote, Repaired, Result};

use super::choice::{RemoteOptions, configured, unlock};
use crate::context::ProjectContext;

impl ProjectContext {
    /// Asks remotes for what `repaired` still lacks, brings that up to date, and returns how many
    /// objects came.
    ///
    /// Unless `options` name a remote, those are the ones that the damaged plans were pushed to, and
    /// the default one. A remote that cannot be used gets a note, since the next may have it all.
    pub async fn mend_from_remotes(
        &self,
        options: &RemoteOptions,
        repaired: &mut Repaired,
    ) -> Result<u64> {
        if repaired.verification.damage.is_empty() {
            return Ok(0);
        }
        let settings = self.config_for(None)?.remote;
        let mut urls = Vec::from_iter(options.url.clone());
        if urls.is_empty() {
            urls = self.remotes_of_damaged_plans(repaired).await?;
            let default = configured(&settings, &self.cwd)?.map(|remote| remote.to_string());
            urls.extend(default.filter(|url| !urls.contains(url)));
        }
        let mut fetched = 0;
        for url in urls {
            let remote =
                unlock(Remote::seen_from(&url, &self.cwd)?, options, &settings, &self.cwd)?;
            match self.factory.mend_from(&remote).await {
                Ok(count) => fetched += count,
                Err(error) if error.kind() == retake::ErrorKind::Interrupted => return Err(error),
                Err(error) => repaired.notes.push(format!(
                    "Nothing came from {remote}: {}. {}",
                    error.describe(),
                    error.hint()
                )),
            }
        }
        if fetched > 0 {
            repaired.verification = self.factory.verify().await?;
        }
        Ok(fetched)
    }

    async fn remotes_of_damaged_plans(&self, repaired: &Repaired) -> Result<Vec<String>> {
        let mut plans = Vec::from_iter(repaired.verification.damage.iter().map(|it| &it.plan_id));
        plans.dedup();
        let mut urls = Vec::new();
        for id in plans {
            let statuses = self.factory.plan(id).await?.push_statuses(None).await?;
            urls.extend(statuses.into_iter().map(|status| status.remote));
        }
        urls.sort();
        urls.dedup();
        Ok(urls)
    }
}
