use host_ops::doctor;

use crate::arguments::Global;
use crate::exit::Exit;
use crate::{terminal, views};

pub(super) async fn doctor(global: &Global) -> Exit {
    let report = doctor::examine(global.find_config()).await;
    match global.json {
        true => terminal::print_json(&report),
        false => terminal::print(views::setup::doctor(&report)),
    }
    if report.findings.faults.0.is_empty() { Exit::Done } else { Exit::Failed }
}
