//! The daemon's artifacts, for a caller that may be on another machine.

use base64::Engine;

use super::{Run, Visit};
use crate::api::script::{Artifact, ReadArtifact, ResultLimit, SaveArtifact};
use crate::config::settings;
use crate::error::Result;
use crate::store::artifacts::Artifacts;

impl Run for ResultLimit {
    async fn run(self, visit: &Visit) -> Result<usize> {
        Ok(visit.core.resolver.servers(&visit.caller)?.settings.effective(&settings::RESULT_LIMIT))
    }
}

impl Run for SaveArtifact {
    async fn run(self, visit: &Visit) -> Result<Artifact> {
        Artifacts::new(&visit.core.state).save(self.text.as_bytes(), Some(&self.name), "text/plain")
    }
}

impl Run for ReadArtifact {
    async fn run(self, visit: &Visit) -> Result<String> {
        Ok(base64::engine::general_purpose::STANDARD
            .encode(Artifacts::new(&visit.core.state).find(&self.id)?.read()?))
    }
}
