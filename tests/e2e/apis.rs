//! One set of behaviours, on each model API.

use host_testkit::{Api, End, MockModel, Part, Reply, Site};
use serde_json::json;

use crate::{events, probe_site, site};

const COUNT: Part = Part::Call("probe_count", serde_json::Value::Null);

fn serve(site: Site, api: Api, replies: impl Into<Vec<Reply>>) -> (Site, MockModel) {
    let model = MockModel::replying(replies);
    site.configure(&format!("{}api_key_env = \"KEY\"", model.config_for(api)));
    (site.with_variable("KEY", "key-12345"), model)
}

fn done(api: Api) -> Reply {
    api.reply(&[Part::Text("完成")], End::Proper)
}

#[test]
fn calls_reasoning_and_usage_go_round() {
    for api in Api::ALL {
        let read = Part::Call("probe_read_text", json!({"path": "/data/空"}));
        let first = api.reply(
            &[Part::Thought("Hm, a file."), Part::Text("Looking."), read, COUNT],
            End::Proper,
        );
        let (site, model) = serve(probe_site(""), api, [first.byte_by_byte(), done(api)]);
        site.write("data/空", "");

        let report = site.host(["run", "--json", "--session", "s", "go"]).exits(0).json();

        assert_eq!(report["answer"], "完成");
        assert_eq!(
            report["usage"],
            json!({"input_tokens": 200, "output_tokens": 20, "cached_tokens": 120})
        );
        assert_eq!(events(&site, "s", "intent")[0]["arguments"], json!({"path": "/data/空"}));
        let (header, sent_back): (_, &[&str]) = match api {
            Api::OpenAi => ("authorization", &[r#""reasoning_content":"Hm, a file.""#]),
            Api::Anthropic => {
                ("x-api-key", &[r#""thinking":"Hm, a file.","signature":"sig-1""#, "cache_control"])
            }
            Api::Bedrock => {
                ("authorization", &[r#"{"text":"Hm, a file.","signature":"sig-1"}"#, "cachePoint"])
            }
        };
        assert!(model.last_header(header).unwrap().ends_with("key-12345"));
        let second = model.requests()[1].to_string();
        sent_back.iter().for_each(|text| assert!(second.contains(text), "{second}"));
    }
}

#[test]
fn a_reply_that_did_not_end_properly_runs_nothing() {
    for api in Api::ALL {
        let [dropped, overloaded, cut] =
            [End::Dropped, End::Overloaded, End::TokenLimit].map(|end| api.reply(&[COUNT], end));
        let (site, model) = serve(
            probe_site(""),
            api,
            [dropped, overloaded, api.error(529, "Overloaded"), cut, done(api)],
        );

        site.host(["run", "--session", "s", "go"]).exits(0);

        let requests = model.requests();
        assert!(requests[1..4].iter().all(|again| *again == requests[0]));
        assert!(requests[4].to_string().contains("cut off by the token limit"));
        assert_eq!(events(&site, "s", "intent").len(), 0);
    }
}

#[test]
fn the_last_turn_offers_no_tools_and_still_has_the_results() {
    for api in Api::ALL {
        let read =
            api.reply(&[Part::Call("probe_read_text", json!({"path": "/data/a"}))], End::Proper);
        let (site, model) = serve(probe_site(""), api, [read, done(api)]);
        site.write("data/a", "the finding");
        site.configure("[agents.default]\nmax_steps = 1");

        assert_eq!(site.host(["run", "go"]).exits(4).stdout, "完成\n");
        let last = model.requests()[1].to_string();
        assert!(last.contains("the finding") && !last.contains("probe_count"), "{last}");
    }
}

#[test]
fn an_overflow_is_shrunk_and_a_refusal_is_final() {
    for (api, words) in Api::ALL.into_iter().zip([
        "maximum context length",
        "prompt is too long",
        "Input is too long for requested model.",
    ]) {
        let (site, model) =
            serve(site(), api, [api.error(400, words), api.error(403, "not key-12345")]);

        let failed = site.host(["run", "--session", "s", &"word ".repeat(4000)]).exits(1);

        failed.says(
            "session s failed: step:1: asking model default: the server answered 403: not [secret]",
        );
        let sizes: Vec<_> =
            model.requests().iter().map(|request| request.to_string().len()).collect();
        assert!(matches!(sizes[..], [(20_000..), (..4000)]), "{sizes:?}");
    }
}

#[test]
fn doctor_tries_each_api() {
    for api in Api::ALL {
        let (site, _model) =
            serve(site(), api, [api.reply(&[Part::Call("ping", json!({}))], End::Proper)]);
        site.host(["doctor"]).exits(0).says("answers, and calls tools");
    }
}

#[test]
fn bedrock_signs_with_the_credential_chain_and_names_a_model_that_the_region_lacks() {
    let model = MockModel::replying([
        done(Api::Bedrock),
        Api::Bedrock.error(400, "The provided model identifier is invalid."),
    ]);
    let site = site().with_variable("AWS_EC2_METADATA_DISABLED", "true");
    site.configure(&model.config_for(Api::Bedrock));
    site.host(["run", "go"]).exits(1).says("there are no AWS credentials");

    site.write("../home/.aws/credentials", "[default]\naws_access_key_id = AKIDTEST\naws_secret_access_key = hidden\naws_session_token = token");
    site.host(["run", "go"]).exits(0);
    let signature = model.last_header("authorization").unwrap();
    assert!(
        signature.starts_with("AWS4-HMAC-SHA256 Credential=AKIDTEST/")
            && signature.contains("/eu-west-1/bedrock/aws4_request")
    );
    assert_eq!(model.last_header("x-amz-security-token").unwrap(), "token");

    site.host(["run", "go"])
        .exits(1)
        .says("region eu-west-1 has no model `anthropic.claude-mock:0`");
}

#[test]
fn a_refusal_that_says_how_the_request_would_pass_is_followed_once() {
    let refusals = [
        (
            Api::OpenAi,
            "Use 'max_completion_tokens' instead.",
            r#""max_tokens":16384"#,
            r#""max_completion_tokens":16384"#,
        ),
        (Api::Anthropic, "The block is bound to a different conversation.", "sig-1", "probe_count"),
        (
            Api::Bedrock,
            "It exceeds the model limit of 10000. Try again.",
            r#""maxTokens":16384"#,
            r#""maxTokens":10000"#,
        ),
    ];
    for (api, words, refused, amended) in refusals {
        let first = api.reply(&[Part::Thought("Hm."), COUNT], End::Proper);
        let (site, model) = serve(probe_site(""), api, [first, api.error(400, words), done(api)]);
        site.configure("[budgets]\ndaily_tokens = 1000000");

        site.host(["run", "go"]).exits(0).says("完成");

        let [before, after] = [1, 2].map(|number| model.requests()[number].to_string());
        assert!(
            before.contains(refused) && !after.contains(refused) && after.contains(amended),
            "{before}\n{after}"
        );
    }
}

#[test]
fn reasoning_goes_back_under_the_key_that_it_came_under() {
    let call =
        json!({"index": 0, "id": "c", "function": {"name": "probe_count", "arguments": "{}"}});
    let first = Reply::stream([json!({"reasoning": "Hm."}), json!({"tool_calls": [call]})]);
    let (site, model) = serve(probe_site(""), Api::OpenAi, [first, done(Api::OpenAi)]);

    site.host(["run", "go"]).exits(0);

    assert_eq!(model.requests()[1]["messages"][2]["reasoning"], "Hm.");
}

#[test]
fn anthropic_takes_sampling_settings_and_its_spending_cap_is_final() {
    let capped = json!({"error": {"type": "rate_limit_error", "message": "Spent.", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let (site, model) =
        serve(site(), Api::Anthropic, [Reply::raw(429, "application/json", capped.to_string())]);
    site.configure("extra_body.temperature = 0");

    site.host(["run", "go"]).exits(1).says("Spent.");

    assert_eq!(
        (model.count(), &*model.last_header("anthropic-version").unwrap()),
        (1, "2023-06-01")
    );
}
