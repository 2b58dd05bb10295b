//! `docs/sdk.md`, from the signatures and comments of the Rust SDK.

use super::{keep, read, table};

const START: &str = "# The Rust SDK

`use onceward_sdk::prelude::*` brings in all that most plugins need. [Write a plugin](plugins.md) shows it in use, and
`cargo doc --open --package onceward-sdk` in a project has the fields and variants too.
";

const PARTS: [(&str, &[&str]); 7] = [
    ("Ending an event", &["stop"]),
    ("The context", &["context", "sql"]),
    ("Services", &["service"]),
    ("Raw events", &["event"]),
    ("Starting", &["settings"]),
    ("Time", &["time"]),
    ("Native tests", &["testing/mod"]),
];

#[test]
fn the_page_of_the_sdk_is_up_to_date() {
    let mut page = format!("{START}\n## Attributes\n\n");
    for Item { comment, attribute, signature, .. } in items(&read("sdk/macros/src/lib.rs")) {
        let derived = attribute.strip_prefix("#[proc_macro_derive(").and_then(|rest| rest.split([',', ')']).next());
        let name = derived.map_or(signature.split('(').next().unwrap().into(), |name| format!("derive({name})"));
        page += &format!("### `#[{name}]`\n\n{comment}\n");
    }
    for (title, files) in PARTS {
        let items = files.iter().flat_map(|file| items(&read(format!("sdk/src/{file}.rs"))));
        let rows = items.map(|Item { owner, signature, comment, .. }| {
            let summary = comment.split("\n\n").next().unwrap().trim();
            // Links to other items lead nowhere from here.
            let pieces = summary.split("](").enumerate();
            let pieces = pieces.map(|(index, it)| if index == 0 { it } else { it.split_once(')').unwrap().1 });
            [format!("`{owner}{signature}`"), pieces.collect::<String>().replace("[`", "`").replace("`]", "`")]
        });
        page += &format!("## {title}\n\n{}", table(["Function", "Notes"], rows));
    }
    keep("docs/sdk.md", &page);
}

#[derive(Default)]
struct Item {
    owner: String,
    signature: String,
    comment: String,
    attribute: String,
}

/// The public functions of a file that rustfmt has laid out.
fn items(source: &str) -> Vec<Item> {
    let (mut items, mut item, mut owner, mut lines) = (Vec::new(), Item::default(), String::new(), source.lines());
    while let Some(whole) = lines.next() {
        let line = whole.trim();
        if let Some(comment) = line.strip_prefix("///") {
            item.comment += &format!("{}\n", comment.trim());
            continue;
        } else if line.starts_with("#[") {
            item.attribute = line.into();
            continue;
        } else if whole.starts_with("impl") {
            let name = line.split_once("> ").filter(|_| line.starts_with("impl<")).map_or(&line[5..], |it| it.1);
            owner = format!("{}::", name.split(['<', ' ']).next().unwrap());
        } else if whole == "}" {
            owner.clear();
        } else if let Some(start) = line.strip_prefix("pub fn ").or(line.strip_prefix("pub const fn ")) {
            let mut signature = start.to_owned();
            while !signature.ends_with('{') {
                signature += &format!(" {}", lines.next().unwrap().trim());
            }
            item.signature = signature.trim_end_matches([' ', '{']).replace("( ", "(").replace(", )", ")");
            items.push(Item { owner: owner.clone(), ..item });
        }
        item = Item::default();
    }
    items
}
