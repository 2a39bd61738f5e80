use std::path::Path;

use serde_json::{Value, json};
use tidings_core::message::Message;
use tidings_engine::templates::Templates;

use crate::fixture::{Fixture, message};

fn write(folder: &Path, files: &[(&str, &str)]) {
    for (name, text) in files {
        let file = folder.join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }
}

pub fn load(files: &[(&str, &str)]) -> Result<Templates, String> {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), files);
    Templates::load(folder.path()).map_err(|error| error.to_string())
}

fn start() -> Fixture {
    let templates = load(&[
        ("layout.html", "<main>{% block body %}{% endblock %}</main>"),
        ("hi/title.txt", "\u{feff}Hi {{ name }}\r\n"),
        ("hi/text.txt", "{{ name }}\r\n{% if note %}{{ note }}{% endif %}{{ data.team }}"),
        ("hi/body.html", "{% extends 'layout.html' %}{% block body %}{{ name }}{% endblock %}"),
        ("hi/.DS_Store", ""),
        (
            "endless/text.txt",
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        ),
    ]);
    Fixture::with_options(|options| options.templates = templates.unwrap())
}

fn hi(vars: Value) -> Message {
    message("a", json!({"template": "hi", "text": "", "vars": vars, "data": {"team": "R&D"}}))
}

#[tokio::test]
async fn only_the_html_part_is_escaped_and_vars_are_not_kept() {
    let tidings = start();
    tidings.send_all([hi(json!({"name": "<b>{{ 1 + 1 }}"}))]).await;
    let content = tidings.pull().await[0].message.content().unwrap();
    assert_eq!(content.title.as_deref(), Some("Hi <b>{{ 1 + 1 }}"));
    assert_eq!(content.text.as_deref(), Some("<b>{{ 1 + 1 }}\nR&D"));
    assert_eq!(content.html.as_deref(), Some("<main>&lt;b&gt;{{ 1 + 1 }}</main>"));
    assert!(content.vars.is_none());
}

#[tokio::test]
async fn what_cannot_be_rendered_is_refused_with_its_cause() {
    let tidings = start();
    for (message, word) in [
        (hi(json!({})), "name"),
        (hi(json!({"name": null})), "name"),
        (hi(json!([1])), "object"),
        (hi(json!({"name": "x".repeat(600_000)})), "too large"),
        (message("a", json!({"template": "hello"})), "endless, hi"),
        (message("a", json!({"template": "endless"})), "fuel"),
        (message("a", json!({"vars": {}})), "template"),
    ] {
        let error = tidings.engine.send(message).await.unwrap_err().to_string();
        assert!(error.contains(word), "{word:?} is not in {error:?}");
    }
    assert!(tidings.log(json!({})).await.is_empty());
}

#[tokio::test]
async fn a_retry_is_a_duplicate_though_its_template_is_gone_and_other_vars_conflict() {
    let mut tidings = start();
    tidings.send_all([hi(json!({"name": "Ana"}))]).await;
    tidings.options.templates = Templates::default();
    let tidings = tidings.restart().await;
    assert!(tidings.engine.send(hi(json!({"name": "Ana"}))).await.unwrap().duplicate);
    let error = tidings.engine.send(hi(json!({"name": "Bo"}))).await.unwrap_err();
    assert!(matches!(error, tidings_engine::Error::Conflict { .. }));
}

#[test]
fn mistakes_in_the_folder_are_found_when_it_is_loaded() {
    let error = |file, text| load(&[(file, text)]).err().unwrap();
    assert!(error("hi/text.txt", "ok\n{% if %}").contains("hi/text.txt:2"));
    assert!(error("hi/subject.txt", "").contains("title.txt"));
}
