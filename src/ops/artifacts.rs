//! Saves and reads artifacts on the daemon's side, for a caller that may be on another machine.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{RequestContext, Run};
use crate::api::script::{Artifact, ReadArtifact, ResultLimit, SaveArtifact};
use crate::blocking;
use crate::config::settings;
use crate::error::Result;
use crate::store::artifacts::Artifacts;

impl Run for ResultLimit {
    async fn run(self, ctx: &RequestContext) -> Result<usize> {
        Ok(ctx.servers_without_warnings().await?.settings.effective(&settings::RESULT_LIMIT))
    }
}

impl Run for SaveArtifact {
    async fn run(self, ctx: &RequestContext) -> Result<Artifact> {
        let artifacts = Artifacts::new(&ctx.core.state);
        blocking::run(move || artifacts.save(self.text.as_bytes(), Some(&self.name), "text/plain")).await
    }
}

impl Run for ReadArtifact {
    async fn run(self, ctx: &RequestContext) -> Result<String> {
        let artifacts = Artifacts::new(&ctx.core.state);
        blocking::run(move || Ok(STANDARD.encode(artifacts.find(&self.id)?.read()?))).await
    }
}
