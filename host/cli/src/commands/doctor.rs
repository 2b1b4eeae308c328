use host_core::Faults;
use host_harness::Found;
use host_ops::doctor::{self, Contact};

use crate::arguments::{Global, Reach};
use crate::exit::Exit;
use crate::views;

pub(super) async fn examine(
    global: &Global,
    found: Result<Found, Faults>,
    contact: Contact,
) -> Exit {
    let report = doctor::examine(found, contact).await;
    global.report(&report, views::setup::doctor(&report));
    Exit::done_if(report.findings.faults.0.is_empty())
}

impl Reach {
    pub(super) fn contact(self) -> Contact {
        if self.offline { Contact::Offline } else { Contact::Online }
    }
}
