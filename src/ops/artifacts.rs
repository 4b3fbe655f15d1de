//! Saves and reads artifacts on the daemon's side, for a caller that may be on another machine.

use base64::Engine;

use super::{RequestContext, Run};
use crate::api::script::{Artifact, ReadArtifact, ResultLimit, SaveArtifact};
use crate::config::settings;
use crate::error::Result;
use crate::store::artifacts::Artifacts;

impl Run for ResultLimit {
    async fn run(self, ctx: &RequestContext) -> Result<usize> {
        Ok(ctx.core.resolver.servers(&ctx.caller)?.settings.effective(&settings::RESULT_LIMIT))
    }
}

impl Run for SaveArtifact {
    async fn run(self, ctx: &RequestContext) -> Result<Artifact> {
        Artifacts::new(&ctx.core.state).save(self.text.as_bytes(), Some(&self.name), "text/plain")
    }
}

impl Run for ReadArtifact {
    async fn run(self, ctx: &RequestContext) -> Result<String> {
        Ok(base64::engine::general_purpose::STANDARD
            .encode(Artifacts::new(&ctx.core.state).find(&self.id)?.read()?))
    }
}
