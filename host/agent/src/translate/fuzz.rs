//! Text spliced from the pieces that the parsers look for. For a long run, set `PROPTEST_CASES`.

use host_core::Effect;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use proptest::{collection, sample};
use serde_json::json;

use super::*;

const PIECES: &str = r#"{ } [ ] " ' \ : , ` ``` ```json < > / = 中 é 😀 \u \ud83d null True 1e999 -0 a "path": "name": "arguments": "read" read
    {"name":"read","arguments": {"path":"a"} <think> </think> <tool_call> </tool_call> <function=read> </function> <parameter=path> </parameter>
    <｜DSML｜function_calls> <｜DSML｜invoke name="read"> <｜DSML｜parameter name="path" </｜DSML｜parameter> </｜DSML｜invoke> <|channel|> @1.0"#;

fn pieces() -> impl Strategy<Value = Vec<&'static str>> {
    collection::vec(
        sample::select(PIECES.split_whitespace().chain([" ", "\n", "\r\n"]).collect::<Vec<_>>()),
        0..24,
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn whatever_is_written_no_call_gets_through_that_does_not_fit(text in pieces(), arguments in proptest::option::of(pieces())) {
        let spec = Arc::new(ToolSpec::native("read", "", Effect::Read, json!({"path": {"type": "string"}}), &["path"]));
        let translator = Translator { tools: &[Arc::clone(&spec)], output_schema: None, used_ids: &HashSet::new(), history: None };
        let call = arguments.map(|pieces| DraftCall { id: "c".into(), name: "read".into(), arguments: pieces.concat() });
        let draft = Draft { text: text.concat(), calls: call.into_iter().collect(), ..Draft::default() };

        for call in translator.translate(draft, &EventPath::root()).into_iter().flat_map(|reply| reply.calls) {
            prop_assert_eq!((&call.tool, spec.input_schema.check_json(&call.arguments)), (&spec.name, Ok(())));
        }
    }

    #[test]
    fn what_is_shown_does_not_depend_on_how_it_arrives(text in pieces()) {
        let (text, mut whole, mut in_parts) = (text.concat(), String::new(), String::new());
        Visible::default().push(&text, |shown| whole += shown);
        let mut visible = Visible::default();
        text.split_inclusive(|_| true).for_each(|character| visible.push(character, |shown| in_parts += shown));
        prop_assert_eq!(whole, in_parts);
    }
}
