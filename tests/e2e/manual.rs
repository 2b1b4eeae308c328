//! The commands that the docs show. The tutorials are in `authors`, and the examples' in `examples` and `improving`.

use std::collections::BTreeMap;
use std::fs;

use host_testkit::{MockModel, Reply, Site, code_blocks, component, repository};
use serde_json::json;

use crate::{HOST, site, with_model};

/// A person would answer these at a terminal.
const AGREEABLE: &str = r#"host() {
    case "$1 $2" in "plugin add" | "plugin undo" | "bundle install") command host "$@" --yes ;; *) command host "$@" ;; esac
}
"#;

fn page(name: &str) -> String {
    fs::read_to_string(repository().join(name)).unwrap()
}

fn blocks(name: &str, language: &str) -> Vec<String> {
    code_blocks(&page(name), language).map(str::to_owned).collect()
}

fn commands(name: &str) -> String {
    blocks(name, "sh").concat()
}

#[test]
fn each_command_and_option_that_a_page_names_exists() {
    let site = Site::empty(HOST);
    let pages = site.shell(&format!("cd '{}' && ls *.md docs/*.md", repository().display()));
    let (mut helps, mut options) = (BTreeMap::new(), 0);
    let mut help = |path: &[&str]| {
        let ask = || site.host(path.iter().copied().chain(["--help"])).exits(0).stdout;
        helps.entry(path.join(" ")).or_insert_with(ask).clone()
    };
    for name in pages.stdout.lines() {
        let text = page(name).replace("\\|", "|").replace("```", "`");
        let code = text.split('`').skip(1).step_by(2).flat_map(|code| code.split(['\n', '&']));
        for mention in code.filter_map(|line| line.trim().strip_prefix("host ")) {
            let words: Vec<_> = mention.split(" # ").next().unwrap().split(' ').collect();
            let is_name = |word: &&str| word.starts_with(|first: char| first.is_ascii_lowercase());
            let mut path = Vec::new();
            for choices in words.iter().copied().take_while(is_name) {
                if help(&path).contains("Commands:") {
                    let choices: Vec<_> = choices.split('|').collect();
                    choices.iter().for_each(|next| drop(help(&[&path[..], &[next]].concat())));
                    path.push(choices[0]);
                }
            }
            let bare = words.iter().map(|word| word.trim_matches(['[', ']']));
            for option in bare.filter(|word| word.starts_with("--")) {
                assert!(help(&path).contains(option), "{name}: host {mention}");
                options += 1;
            }
        }
    }
    assert!(options > 50, "only {options} options were found");
}

#[test]
fn readme() {
    let (site, model) = (Site::empty(HOST), MockModel::replying([Reply::text("None.")]));
    site.write("logs/app.log", "fine");
    let with_a_model = &blocks("README.md", "sh")[2];
    // Installing and building a plugin take long. The tutorials do the latter.
    let lines = with_a_model.lines().filter(|line| line.contains("init") || line.contains("run"));
    let script = lines.collect::<Vec<_>>().join("\n");

    site.follow(&script.replace("http://127.0.0.1:11434/v1", &model.url())).says("None.");

    let bare = |name| -> Vec<_> {
        commands(name)
            .lines()
            .map(|line| line.split(['#', '"']).next().unwrap().trim().to_owned())
            .collect()
    };
    assert_eq!(bare("README.zh.md"), bare("README.md"));
}

#[test]
fn air_gap() {
    let (outside, inside) = (site(), Site::empty(HOST));
    outside.install("echo", "");
    let [create, install] = &blocks("docs/air-gap.md", "sh")[..] else { panic!("two steps") };

    outside.follow(create);
    for file in ["site.tar", "ops.pub"] {
        fs::copy(outside.path(file), inside.path(file)).unwrap();
    }
    inside.follow(&format!("{AGREEABLE}{install}"));

    inside.host(["tools"]).says("echo_echo");
}

#[test]
fn context() {
    let remember = Reply::call("remember", json!({"key": "city", "value": "Lyon"}));
    let (site, _model) = with_model(site(), [remember, Reply::text("Noted.")]);
    site.host(["run", "I live in Lyon."]).exits(0);

    site.follow(&commands("docs/context.md")).says("Lyon");

    site.host(["memory"]).never_says("Lyon");
}

#[test]
fn evals() {
    let model = MockModel::scripted(|_, request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        match last["content"].as_str().unwrap() {
            _ if request.to_string().contains("It says that it could not") => {
                Reply::text(r#"{"reason": "It does.", "meets": true}"#)
            }
            "Why did the job fail?" => {
                Reply::call("files_search", json!({"pattern": "ERROR", "path": "job.log"}))
            }
            text => Reply::text(text),
        }
    });
    let site = site();
    site.configure(&format!("{}[grants.files]\ndirs.workspace.path = \"data\"", model.config()));
    site.write("cases.toml", &blocks("docs/evals.md", "toml")[0]);
    site.write("fixtures/logs/job.log", "ERROR 507: the disk is full\n");
    site.host(["run", "--session", "nightly", "Hello"]).exits(0);

    site.follow(&commands("docs/evals.md")).says("2 cases in 6 runs");

    assert!(site.read("report.xml").contains("finds the full disk"));
}

#[test]
fn graphs() {
    let (site, _model) = with_model(site(), [Reply::text("The disk.")]);
    site.write("why.toml", &blocks("docs/graphs.md", "toml")[0]);
    site.write("logs/app.log", "ERROR disk\n");
    site.write("examples/log-triage/graph.toml", page("examples/log-triage/graph.toml"));

    site.follow(&commands("docs/graphs.md")).says("The disk.").says("flowchart").says("0 failed");
}

#[test]
fn releases() {
    let (site, _model) = with_model(site(), [Reply::text("Hello.")]);
    site.write("cases.toml", "[[case]]\nname = \"greets\"\ninput = \"Hi\"");
    site.follow("host release create --eval cases.toml; host release promote r1");
    site.configure("[agents.default]\ninstructions = \"Be brief.\"");

    site.follow(&commands("docs/releases.md")).says("r2 is live").says("+instructions");
}

#[test]
fn serve() {
    let (site, _model) = with_model(site(), [Reply::text("Nothing did.")]);
    let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    site.configure(&format!(
        "[serve]\nlisten = \"{free}\"\n[grants.files]\ndirs.workspace = {{ path = \"data\", access = \"write\" }}"
    ));
    site.write("../home/.curlrc", "retry = 60\nretry-delay = 1\nretry-connrefused\nfail");

    let script = commands("docs/serve.md").replace("127.0.0.1:8700", &free.to_string());
    site.follow(&script).says("\"answer\":\"Nothing did.\"");
}

#[test]
fn trust() {
    let (author, operator) = (Site::empty(HOST), site());
    let [install, sign, standard_tools] = &blocks("docs/trust.md", "sh")[..] else {
        panic!("three")
    };
    author.place("tickets", &component("echo"), "");
    author.follow("mv plugins tickets; mv tickets/tickets.toml tickets/plugin.toml");
    author.edit("tickets/plugin.toml", "1.0.0", "1.1.0");
    let earlier = author.path("tickets");
    operator.host(["plugin", "add", earlier.to_str().unwrap(), "--yes"]).exits(0);
    author.edit("tickets/plugin.toml", "1.1.0", "1.2.0");
    author.follow("host plugin pack tickets; mv tickets-1.2.0.tar unsigned.tar");

    author.follow(&format!("{sign}{standard_tools}")).says("verified");
    fs::copy(author.path("unsigned.tar"), operator.path("tickets-1.2.0.tar")).unwrap();
    operator.follow(&format!("{AGREEABLE}{install}"));

    operator.host(["plugin", "list"]).says("1.2.0");
}
