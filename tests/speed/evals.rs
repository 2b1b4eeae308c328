use host_testkit::{MockModel, Reply, Site};
use serde_json::json;

use crate::HOST;
use crate::measure::{command, median};

/// Each case has a file of its own, which the model has read by a tool.
pub(crate) fn many_cases() {
    let model = MockModel::forgetful(|number, request| {
        match request["messages"].as_array().unwrap().last().unwrap() {
            last if last["role"] == "tool" => Reply::text(last["content"].as_str().unwrap()),
            _ => Reply::call_as(number, "files_read", &json!({"path": "total.txt"}).to_string()),
        }
    });
    let site = Site::new(HOST);
    site.configure(&model.config());
    let case = "[[variants]]\ntable = \"rows.csv\"\ninput = \"The total?\"\nfiles.\"/workspace/total.txt\" = \"Total: {{total}}\"\n\
        expect = { contains = [\"{{total}}\"], calls = [{ tool = \"files_read\" }] }";
    site.write("cases.toml", case);
    for cases in [1000, 10_000] {
        site.write(
            "rows.csv",
            (0..cases).fold("total\n".to_owned(), |rows, total| rows + &format!("{total}\n")),
        );
        let eval = || {
            command(
                &mut site.command(["eval", "cases.toml", "--html", "report.html"]),
                "task completion   100.0%",
            )
        };
        println!(
            "{cases} cases of two requests and one call: {:.2?}",
            median((0..3).map(|_| eval()).collect())
        );
    }
}
