//! `mcpx log --calls`: prints the record of calls.

use tokio::sync::mpsc;

use crate::api::Notice;
use crate::api::operations::{CallRecord, FollowActivity, ReadCalls};
use crate::cli::{Exit, Invocation, output};
use crate::display::{self, size, visible};
use crate::error::Result;

pub fn list(invocation: &Invocation, request: &ReadCalls) -> Result<Exit> {
    let records = invocation.send_or_run_here(request)?;
    if records.is_empty() && !invocation.json {
        output::stderr("No such call is on record.");
    }
    invocation.show(&records, |records| text(records))
}

pub fn follow(invocation: &Invocation, request: ReadCalls) -> Result<Exit> {
    let matches = request.filter.clone().matcher(request.server.clone())?;
    let (sender, mut notices) = mpsc::unbounded_channel();
    let reader = invocation.client()?;
    let follower = reader.clone().with_notice_handler(move |notice| drop(sender.send(notice)));
    let print = async {
        let mut shown_until = String::new();
        while !output::reader_is_gone()
            && let Some(notice) = notices.recv().await
        {
            // The past is read once the new records are coming in, so that none is lost in between.
            let is_past = notice == Notice::Listening;
            let records = match notice {
                Notice::Listening => reader.send(&request).await?,
                Notice::Activity { ended } => ended,
                other => {
                    output::notice(other);
                    continue;
                }
            };
            for record in records.iter().filter(|record| matches(record) && record.time > shown_until) {
                invocation.show(record, |record| text(std::slice::from_ref(record)))?;
            }
            if let Some(last) = records.last().filter(|_| is_past) {
                shown_until.clone_from(&last.time);
            }
        }
        Result::<()>::Ok(())
    };
    invocation.runtime()?.block_on(async {
        let mut print = std::pin::pin!(print);
        tokio::select! {
            printed = &mut print => return printed,
            followed = async move { follower.send(&FollowActivity {}).await } => followed?,
        }
        print.await
    })?;
    Ok(0)
}

fn text(records: &[CallRecord]) -> String {
    let table = display::table(records.iter().map(|record| row(record).map(|cell| visible(&cell))));
    let mut text = String::new();
    for (line, record) in table.lines().zip(records) {
        text += &format!("{line}\n");
        let Some(arguments) = &record.arguments else { continue };
        for line in arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned).lines() {
            text += &format!("    {}\n", visible(&line.replace('\t', "    ")));
        }
    }
    text
}

fn row(record: &CallRecord) -> [String; 6] {
    let time = format!("{}Z", record.time.get(..19).unwrap_or_default());
    if record.request == "script" {
        return [
            time,
            record.subject(),
            "started".into(),
            String::new(),
            String::new(),
            record.origin.description(),
        ];
    }
    [
        time,
        record.subject(),
        record.outcome_in_full(),
        format!("{:.1} ms", record.milliseconds()),
        record.result_bytes.map(size).unwrap_or_default(),
        record.origin.description(),
    ]
}
