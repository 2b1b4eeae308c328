//! Searching a folder of documents.

use axum::{Json, Router};
use host_testkit::{Reply, Server, Site};
use serde_json::{Value, json};

use crate::{site, with_model};

fn indexed_site() -> Site {
    let site = site();
    site.write("data/手册.md", "\u{feff}# 售后\r\n\r\n申请退款需要三天。\r\n");
    site.write("data/a/vpn.txt", "Connecting\n\nThe VPN needs a hardware token.\n");
    site.configure("[indexes.docs]\npath = \"data\"");
    site
}

fn sources(site: &Site, query: &str) -> Vec<String> {
    let found = site.host(["index", "--json", "--search", query]).exits(0).json();
    found["docs"]["passages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|passage| passage["source"].as_str().unwrap().to_owned())
        .collect()
}

/// Two pages with a line of text each.
fn pdf(pages: [&str; 2]) -> String {
    let page = |content| {
        format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {content} 0 R/Resources<</Font<</F 5 0 R>>>>>>"
        )
    };
    let stream = |text| format!("BT /F 12 Tf 72 700 Td ({text}) Tj ET");
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".into(),
        "<</Type/Pages/Kids[3 0 R 4 0 R]/Count 2>>".into(),
        page(6),
        page(7),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>".into(),
    ];
    let streams = pages
        .map(stream)
        .map(|stream| format!("<</Length {}>>\nstream\n{stream}\nendstream", stream.len()));
    let (mut file, mut table) =
        ("%PDF-1.4\n".to_owned(), "xref\n0 8\n0000000000 65535 f \n".to_owned());
    for (number, object) in (1..).zip(objects.into_iter().chain(streams)) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<</Size 8/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n", file.len())
}

#[test]
fn each_kind_of_document_is_cited_by_its_place_and_the_rest_are_listed() {
    let site = indexed_site();
    site.write("data/page.HTML", "<html>\n<script>let hidden = '<p>';</script>\n<p>Par<b>king</b> &amp; bikes</p><p>here</p>");
    site.write("data/report.pdf", pdf(["An opening page", "Quarterly revenue rose"]));
    site.write("word/document.xml", "<w:document xmlns:w='w'><w:p/><w:p><w:r><w:t>Holi</w:t></w:r><w:r><w:t>days &amp; leave</w:t></w:r></w:p></w:document>");
    site.shell("python3 -m zipfile -c data/policy.docx word && ln -s ../host.toml data/link.txt")
        .exits(0);
    for (name, content) in [
        ("photo.png", &b"x"[..]),
        ("gbk.txt", b"\xc8\xd5"),
        ("broken.pdf", b"%PDF"),
        (".env", b"hidden"),
    ] {
        site.write(&format!("data/{name}"), content);
    }

    crate::assert_shows("index", &site, &site.host(["index"]).exits(0).stdout);

    let cases = [
        ("退款", "手册.md:1-3"),
        ("退", "手册.md:1-3"),
        ("tokens\" OR (", "a/vpn.txt:1-3"),
        ("parking", "page.HTML:3"),
        ("revenue", "report.pdf:page 2, lines 1"),
        ("holidays", "policy.docx:paragraphs 2"),
    ];
    cases
        .into_iter()
        .for_each(|(query, source)| assert_eq!(sources(&site, query), [source], "{query}"));
    assert_eq!(sources(&site, "hidden indexes").len(), 0);
}

#[test]
fn a_changed_or_deleted_file_is_never_served_and_a_copy_only_once() {
    let site = indexed_site();
    site.write("data/copy.txt", site.read("data/a/vpn.txt"));
    assert_eq!(sources(&site, "hardware").len(), 1);

    site.shell("rm data/copy.txt; cp -p data/a/vpn.txt was; sed s/hardware/software/ was >data/a/vpn.txt; touch -r was data/a/vpn.txt").exits(0);

    site.host(["doctor"]).exits(0).says("index `docs` is 2 files behind");
    assert_eq!([sources(&site, "hardware").len(), sources(&site, "software").len()], [0, 1]);
}

#[test]
fn an_agent_finds_by_meaning_where_there_are_vectors_and_by_words_when_they_fail() {
    let embed = async |Json(request): Json<Value>| {
        let vector = |text: &Value| {
            if ["VPN", "remote"].iter().any(|word| text.as_str().unwrap().contains(word)) {
                [1.0, 0.1]
            } else {
                [0.1, 1.0]
            }
        };
        let data = request["input"]
            .as_array()
            .unwrap()
            .iter()
            .enumerate()
            .map(|(index, text)| json!({"index": index, "embedding": vector(text)}));
        Json(json!({"data": data.rev().collect::<Vec<_>>()}))
    };
    let (site, server) = (
        indexed_site(),
        Server::start(Router::new().route("/v1/embeddings", axum::routing::post(embed))),
    );
    site.configure(&format!(
        "embeddings = {{ base_url = \"http://{}/v1\", model = \"mini\" }}",
        server.address
    ));
    let (site, model) = with_model(
        site,
        [Reply::call("search-docs", json!({"query": "remote work"})), Reply::text("done")],
    );

    site.host(["run", "go"]).exits(0);
    assert!(
        model
            .last_told()
            .starts_with(r#"{"passages":[{"source":"a/vpn.txt:1-3","text":"Connecting"#)
    );
    site.host(["doctor"]).exits(0).says("index docs: 2 files, mini gives 2 dimensions");

    site.edit("host.toml", "/v1\", model = \"mini", "/v2\", model = \"other");
    site.host(["index", "--search", "token"])
        .exits(0)
        .says("a/vpn.txt")
        .says("Only the words were searched for");
    site.host(["index"]).exits(1).says("no vectors yet");
    site.host(["doctor"]).exits(1).says("the embedding model of index `docs`");
}
