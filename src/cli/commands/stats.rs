use crate::api::operations::{Stats, ToolStats};
use crate::cli::call_filter::FilterFlags;
use crate::cli::{Exit, Invocation};
use crate::display::{self, printable};
use crate::error::Result;

/// Show calls, errors, latency and the tokens of results for each tool
#[derive(clap::Args)]
pub struct Args {
    /// Only this server's tools
    #[arg(value_name = "NS")]
    namespace: Option<String>,
    /// Start counting again, after showing them
    #[arg(long)]
    reset: bool,
    #[command(flatten)]
    filter: FilterFlags,
}

impl Args {
    pub fn run(self, invocation: &Invocation) -> Result<Exit> {
        let server = self.namespace.map(|namespace| invocation.server_name(namespace));
        let filter = self.filter.filter(invocation);
        let tools = invocation.send_or_run_here(&Stats { server, reset: self.reset, filter })?;
        invocation.show(&tools, |tools| {
            let heading = ["tool", "calls", "errors", "mean ms", "p50 ms", "p95 ms", "max ms", "tokens"]
                .map(str::to_owned);
            printable(&display::table([heading].into_iter().chain(tools.iter().map(row))))
        })
    }
}

fn row(stats: &ToolStats) -> [String; 8] {
    let [mean, p50, p95, max] =
        [stats.mean_ms, stats.p50_ms, stats.p95_ms, stats.max_ms].map(|ms| format!("{ms:.1}"));
    [
        format!("{}.{}", stats.server, stats.tool),
        stats.calls.to_string(),
        stats.errors.to_string(),
        mean,
        p50,
        p95,
        max,
        stats.result_tokens.to_string(),
    ]
}
