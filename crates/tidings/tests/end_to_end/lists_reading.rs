//! How `send --csv` reads a list. These are dry runs, with no server and no key.

use std::process::Output;

use serde_json::{Value, json};

use crate::cli::{failed, offline, succeeded, write_template};

const CLEAN: &str =
    "First Name,Email,Team\nZoë,zoe@example.com,\"R&D, \"\"Lab\"\"\nEast\"\nBo,bo@example.com,\n";
const WELCOME: &str = "--to 'mail:{{ email }}' --template welcome";

fn dry_run_with(config: &str, list: impl AsRef<[u8]>, flags: &str) -> Output {
    let folder = tempfile::tempdir().unwrap();
    write_template(folder.path(), &[("text.txt", "Hi {{ first_name }}")]);
    std::fs::write(folder.path().join("tidings.toml"), config).unwrap();
    std::fs::write(folder.path().join("list.csv"), list).unwrap();
    offline(folder.path(), &format!("send --csv list.csv --dry-run {flags}"))
}

fn dry_run(list: impl AsRef<[u8]>, flags: &str) -> Output {
    dry_run_with("", list, flags)
}

fn messages(list: impl AsRef<[u8]>, flags: &str) -> Vec<Value> {
    let lines = succeeded(dry_run(list, flags));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn refusal(list: impl AsRef<[u8]>, flags: &str) -> String {
    let output = dry_run(list, flags);
    assert!(output.stdout.is_empty());
    failed(output)
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn each_row_is_a_message_whose_id_no_upgrade_may_change() {
    let messages = messages(CLEAN, WELCOME);
    let vars =
        json!({"first_name": "Zoë", "email": "zoe@example.com", "team": "R&D, \"Lab\"\nEast"});
    let id = "list-68df4c4ca6cb65a9818b683fb4a61ee8";
    assert_eq!(
        messages[0],
        json!({"id": id, "to": ["mail:zoe@example.com"], "template": "welcome", "vars": vars})
    );
    assert_eq!((messages.len(), &messages[1]["vars"]["team"]), (2, &json!("")));
}

#[test]
fn however_a_list_is_saved_it_gives_the_same_messages() {
    let split_by =
        |delimiter| CLEAN.replace(',', delimiter).replace(&format!("D{delimiter}"), "D,");
    let texts = [
        format!("\u{feff}{CLEAN}"),
        split_by(";"),
        split_by("\t"),
        split_by(" | "),
        split_by(" , "),
        split_by(",\u{a0}"),
        format!("sep=;\r\n{}", split_by(";")),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().to_owned(),
        format!("\n,,\n{} \n,,\n", CLEAN.replace("\nBo", "\n\n,,\nBo")),
        format!("New staff, March\n\n{CLEAN}"),
        format!("Email;;\n{}", split_by(";")),
        CLEAN.replace("First Name,Email", "\"FIRST_NAME\", email "),
        CLEAN.replace("\nBo", "\nFirst Name,Email,Team\nBo"),
        CLEAN.replace("East\"", "East\",").replace(",\n", ",,\n").replace("\",,", "\","),
        "Team,Email,First Name,,\n\"R&D, \"\"Lab\"\"\nEast\",zoe@example.com,Zoë,,\n,bo@example.com,Bo\n".into(),
    ];
    let wide = [u16::to_le_bytes, u16::to_be_bytes].map(|bytes| utf16(&texts[0], bytes));
    let expected = messages(CLEAN, WELCOME);
    for list in texts.map(String::into_bytes).into_iter().chain(wide) {
        assert_eq!(messages(&list, WELCOME), expected, "{:?}", String::from_utf8_lossy(&list));
    }
}

#[test]
fn another_encoding_is_read_only_when_it_is_named() {
    let flags = "--to 'inbox:{{ id }}' --text '{{ name }}'";
    for (list, encoding, name) in [
        (b"id,name\n1,Zo\xeb\n".to_vec(), "windows-1252", "Zoë"),
        (b"id,name\n1,\xd5\xc5\xce\xb0\n".to_vec(), "gbk", "张伟"),
        (utf16("id,name\n1,Bo\n", u16::to_le_bytes), "utf-16le", "Bo"),
    ] {
        assert!(refusal(&list, &format!("{flags} --skip-bad-rows")).contains("--encoding"));
        assert_eq!(messages(&list, &format!("{flags} --encoding {encoding}"))[0]["text"], name);
    }
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line_and_cause() {
    let under_header =
        |rows: &str| format!("first_name,email,team\r\n\r\nAl,al@example.com,x\r\n{rows}");
    for (list, cause) in [
        (under_header("Bo,bo@example.com\n"), "line 4: cells for only 2"),
        (under_header("Bo,bo@example.com,x,y\n"), "line 4: 4 cells"),
        (under_header("Doe, Bo,bo@example.com,\n"), "line 4: 4 cells"),
        (under_header("Bo,bo@example.com,\"x\nCy,cy@example.com,x\n"), "line 4: a quote"),
        (under_header("Bo,bo@example.com,\"x\nCy,cy@example.com,\"x\"\n"), "line 4: a quote"),
        (under_header(&format!("\"{}", "Bo,bo@example.com,x\n".repeat(60_000))), "line 4: the row"),
        ("email,First Name,first_name\n".into(), "line 1: \"First Name\" and \"first_name\""),
        (
            "Name,E-mail\nAl,al@example.com\n".into(),
            "`email`; line 1 would give these names: name, e_mail",
        ),
        ("name,email\nAl,al@example.com\n".into(), "first_name"),
        ("PK\u{3}\u{4}".into(), ".xlsx"),
        ("first_name,email\n".into(), "no rows"),
        (String::new(), "empty"),
    ] {
        let refusal = refusal(&list, WELCOME);
        assert!(refusal.contains(cause), "{cause:?} is not in {refusal:?}");
    }
}

#[test]
fn a_formula_error_spoils_a_row_only_if_the_message_shows_it() {
    let list = "first_name,email,team\n#N/A,al@example.com,x\nBo,bo@example.com,#REF!\n";
    let refusal = refusal(list, WELCOME);
    assert!(refusal.contains("line 2") && refusal.contains("1 of 2"), "{refusal}");
}

#[test]
fn a_mailbox_is_checked_with_or_without_the_configuration() {
    let list = "who\nal@example.com\nbo at example.com\n\"a@example.com, b@example.com\"\n";
    let config = r#"destinations.out = { kind = "smtp", url = "smtp://127.0.0.1", from = "hr@example.com" }"#;
    for (config, destination) in [("", "mail"), (config, "out")] {
        let flags = format!("--to '{destination}:{{{{ who }}}}' --text hi");
        let refusal = failed(dry_run_with(config, list, &flags));
        let lines = ["line 2", "line 3", "line 4"].map(|line| refusal.contains(line));
        assert_eq!(lines, [false, true, true], "{refusal}");
    }
}

#[test]
fn flags_name_columns_and_a_cell_stays_text() {
    let flags = r#"--to 'inbox:{{ id }}' --id 'w-{{ id }}' --title '{{ 姓名 }} {{ year }}' --vars '{"year": 2027}'
        --html '<b>{{ 姓名 }}</b>' --order-key '{{ id }}' --cc '{{ boss }}'"#;
    assert_eq!(
        messages("ID,姓名,Boss\n007,<{{ id }}>,\n", flags),
        [json!({
            "id": "w-007", "to": ["inbox:007"], "title": "<{{ id }}> 2027",
            "html": "<b>&lt;{{ id }}&gt;</b>", "order_key": "007",
        })]
    );
    let shared_id = refusal("id\n1\n2\n", "--to 'inbox:{{ id }}' --id one");
    assert!(shared_id.contains("line 3: id: line 2"), "{shared_id}");
    assert!(refusal("id\n1\n", "--to 'inbox:{{ ID }}'").contains("as `id`"));
    assert!(refusal("id\n1\n", "--to inbox:id").contains("no flag names a column"));
}
