//! `docs/api.md`, from the OpenAPI document.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{keep, table};
use crate::api::openapi;

const START: &str = "# Admin API

`GET /healthz`, `/readyz` and `/metrics` are open. Everything under `/v1` needs `Authorization: Bearer TOKEN`, with the
[role](access.md#roles) given here. `GET /v1/openapi.json`, or `onceward openapi`, has the shape of each body and answer.

An error is an RFC 9457 problem with a stable `code`. A route with an entry under Approval answers 202, and changes
nothing yet, if the host wants [a second person](access.md#a-second-person) for that kind of change.
";

#[test]
fn the_page_of_routes_is_up_to_date() {
    let (document, mut groups) = (openapi::document(), BTreeMap::<_, Vec<_>>::new());
    for (path, methods) in document["paths"].as_object().unwrap().iter().filter(|(path, _)| !path.ends_with('/')) {
        let group =
            ["/v1/pipelines/{name}/dead-letters", "/v1/pipelines/{name}"].into_iter().find(|it| path.starts_with(it));
        for (method, route) in methods.as_object().unwrap() {
            let rest = path.strip_prefix(group.unwrap_or("/v1")).unwrap();
            let query = route["parameters"].as_array().unwrap().iter().filter(|it| it["in"] == "query");
            groups.entry(group.unwrap_or("/v1")).or_default().push([
                format!("`{}`", format!("{} {rest}", method.to_uppercase()).trim()),
                route["summary"].as_str().unwrap().into(),
                names([&route["x-role"]]),
                names(query.map(|parameter| &parameter["name"])),
                names(route["x-approval"].as_array().unwrap()),
            ]);
        }
    }
    let groups = groups.into_iter().map(|(group, routes)| {
        format!("## Under `{group}`\n\n{}", table(["Route", "Does", "Role", "Query", "Approval"], routes))
    });
    keep("docs/api.md", &format!("{START}\n{}", groups.collect::<String>()));
}

fn names<'a>(names: impl IntoIterator<Item = &'a Value>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{}`", name.as_str().unwrap()))).join(", ")
}
