use std::io;

use host_core::text;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::{CaseResult, Results};

/// A test for each case, which fails if any of its runs has a problem.
pub fn junit(results: &Results) -> io::Result<Vec<u8>> {
    let failures = results.cases.iter().filter(|case| case.faulty_runs().next().is_some()).count();
    let suite = [
        ("name", legal(&results.suite)),
        ("tests", results.cases.len().to_string()),
        ("failures", failures.to_string()),
        ("errors", 0.to_string()),
        ("time", format!("{:.3}", results.seconds)),
    ];
    let mut writer = Writer::new_with_indent(Vec::new(), ' ', 2);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer.create_element("testsuites").write_inner_content(|writer| {
        let element = writer
            .create_element("testsuite")
            .with_attributes(suite.iter().map(|(name, value)| (*name, value.as_str())));
        element
            .write_inner_content(|writer| {
                results.cases.iter().try_for_each(|case| test_case(writer, &results.suite, case))
            })
            .map(drop)
    })?;
    Ok(writer.into_inner())
}

fn test_case(writer: &mut Writer<Vec<u8>>, suite: &str, case: &CaseResult) -> io::Result<()> {
    let seconds = format!("{:.3}", case.runs.iter().map(|run| run.seconds).sum::<f64>());
    let element = writer.create_element("testcase").with_attributes([
        ("classname", &*legal(suite)),
        ("name", &legal(&case.name)),
        ("time", &seconds),
    ]);
    let problems: Vec<_> = case
        .faulty_runs()
        .flat_map(|(number, run)| {
            run.problems.iter().map(move |problem| legal(&format!("run {number}, {problem}")))
        })
        .collect();
    let Some(first) = problems.first() else { return element.write_empty().map(drop) };
    let failure = |writer: &mut Writer<Vec<u8>>| {
        let failure =
            writer.create_element("failure").with_attribute(("message", &*text::clip(first, 200)));
        failure.write_text_content(BytesText::new(&problems.join("\n"))).map(drop)
    };
    element.write_inner_content(failure).map(drop)
}

/// XML has no way to write most control characters.
fn legal(text: &str) -> String {
    text.replace(
        |character: char| character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}'),
        " ",
    )
}
