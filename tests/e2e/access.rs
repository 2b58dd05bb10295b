//! Named tokens, their roles, and TLS.

use std::net::TcpStream;
use std::{fs, time::Duration};

use reqwest::Method;

use crate::rig::*;

const ROLES: [&str; 4] = ["view", "operate", "deploy", "admin"];

/// Someone with a token.
pub struct User<'a> {
    host: &'a Host,
    token: String,
}

impl<'a> User<'a> {
    pub fn first(host: &'a Host) -> Self {
        Self { host, token: TOKEN.into() }
    }

    pub fn make(&self, name: &str, roles: Value) -> Self {
        let made = self.post("/v1/tokens", json!({"name": name, "roles": roles})).ok();
        Self { host: self.host, token: text(&made["token"]).into() }
    }

    pub fn at(&self, host: &'a Host) -> Self {
        Self { host, token: self.token.clone() }
    }

    pub fn send(&self, method: Method, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        Reply::to(self.host.request(method, path).bearer_auth(&self.token).body(body.into()))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, "")
    }

    pub fn post(&self, path: &str, body: Value) -> Reply {
        self.send(Method::POST, path, body.to_string())
    }

    pub fn cli(&self, args: &[&str]) -> Ran {
        run(onceward().args(args).env("ONCEWARD_URL", self.host.url()).env("ONCEWARD_TOKEN", &self.token))
    }
}

/// The values of one field in a listing, paged or not.
pub fn listed(reply: Reply, field: &str) -> Vec<Value> {
    let answer = reply.ok();
    column(answer.get("items").unwrap_or(&answer).as_array().unwrap(), field)
}

#[test]
fn each_route_in_the_document_refuses_a_missing_token_and_each_role_that_falls_short() {
    let ours = Pipeline::new(Store::sqlite(), 1);
    let other = ours.sibling(1);
    let host = Host::start(&ours.config(&probe(), r#"lists = ["l"]"#).toml(&other.table(&probe(), "")));
    let first = User::first(&host);
    let on_all = ROLES.map(|role| first.make(&format!("all-{role}"), json!({"*": role})));
    let on_ours = ROLES.map(|role| first.make(&format!("ours-{role}"), json!({&ours.name: role})));
    let on_other = first.make("other-admin", json!({&other.name: "admin"}));

    let document = host.cli(&["openapi"]).json();
    let routes = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().iter().map(move |(method, route)| {
            (Method::from_bytes(method.to_uppercase().as_bytes()).unwrap(), path.as_str(), route)
        })
    });
    let routes = Vec::from_iter(routes);
    assert!(routes.len() >= 38, "{} routes", routes.len());
    let fill = |path: &str, pipeline: &str| {
        let path = path.replace("{name}", pipeline).replace("{list}", "l");
        Vec::from_iter(path.split('/').map(|step| if step.starts_with('{') { "1" } else { step })).join("/")
    };
    let needs = |route: &Value| ROLES.iter().position(|role| route["x-role"] == *role).unwrap();

    let operations = ours.store.count("onceward_operations");
    for (method, path, route) in &routes {
        let (what, needs, path) = (format!("{method} {path}"), needs(route), fill(path, &ours.name));
        assert!(needs > 0 || method == Method::GET, "{what} lets a viewer change something");
        assert_eq!(Reply::to(host.request(method.clone(), &path)).status, 401, "{what}");
        let mut short = Vec::from_iter(on_all[..needs].iter().chain(&on_ours[..needs]));
        match text(&route["x-scope"]) {
            "any" => {}
            "all" => short.extend(on_ours.iter().chain([&on_other])),
            _ => short.push(&on_other),
        }
        for user in short {
            let reply = user.send(method.clone(), &path, r#"{"all":true}"#);
            assert_eq!((reply.status, &reply.json()["code"]), (403, &json!("forbidden")), "{what}");
        }
    }
    assert_eq!(ours.store.count("onceward_operations"), operations);

    for (method, path, route) in &routes {
        let reply = on_all[needs(route)].send(method.clone(), &fill(path, "nobody"), "?");
        assert!(![401, 403, 405, 500].contains(&reply.status), "{method} {path}: {reply:?}");
    }
    let role = |path: &str, method: &str| &document["paths"][path][method]["x-role"];
    assert_eq!([role("/v1/pipelines/{name}/plugin", "put"), role("/v1/tokens", "post")], ["deploy", "admin"]);

    let schemas = &document["components"]["schemas"];
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        assert!(schemas[reference.split('"').next().unwrap()].is_object(), "{reference:.40}");
    }
    let described = schemas["PipelineStatus"]["properties"].as_object().unwrap();
    assert!(host.status(&ours.name).as_object().unwrap().keys().all(|field| described.contains_key(field)));
}

#[test]
fn a_token_sees_and_changes_what_is_its_own_and_under_its_name() {
    let ours = Pipeline::new(Store::sqlite(), 1);
    let other = ours.sibling(1);
    let config = ours.config(&probe(), r#"lists = ["mine", "both"]"#);
    let host = Host::start(&config.toml(&other.table(&probe(), r#"lists = ["both", "theirs"]"#)));
    for list in ["mine", "both", "theirs", "unused"] {
        host.put(&format!("/v1/lists/{list}"), "a").ok();
    }
    let first = User::first(&host);
    let secret = first.cli(&["tokens", "create", "lead", "--role", &format!("{}=admin", ours.name)]).ok();
    let lead = User { host: &host, token: secret.trim().into() };
    first.make("auditor", json!({"*": "view"}));

    assert_eq!(lead.get("/v1/whoami").ok(), json!({"name": "lead", "roles": {&ours.name: "admin"}}));
    assert_eq!(first.cli(&["whoami", "--json"]).json(), json!({"name": "admin", "roles": {"*": "admin"}}));
    assert_eq!(listed(lead.get("/v1/pipelines"), "name"), [&*ours.name]);
    assert_eq!(listed(lead.get("/v1/lists"), "name"), ["both", "mine"]);
    let add = |list| lead.send(Method::PUT, &format!("/v1/lists/{list}/entries/b"), "").status;
    assert_eq!(["mine", "both", "theirs", "unused"].map(add), [200, 403, 403, 403]);

    let ask = |name: &str, roles| lead.post("/v1/tokens", json!({"name": name, "roles": roles}));
    assert_problem(&ask("wide", json!({"*": "view"})), 403, "forbidden");
    assert_problem(&ask("wide", json!({&ours.name: "view", &other.name: "view"})), 403, "forbidden");
    assert_problem(&ask("idle", json!({})), 400, "no-roles");
    assert_problem(&ask("host a", json!({&ours.name: "view"})), 400, "bad-name");
    assert_problem(&ask("admin", json!({&ours.name: "view"})), 409, "name-taken");
    assert_problem(&lead.send(Method::DELETE, "/v1/tokens/auditor", ""), 403, "forbidden");
    assert_says(first.cli(&["tokens", "create", "x", "--role", "nobody=view"]).failed(), &["unknown-pipeline"]);
    let night = lead.make("night", json!({&ours.name: "operate"}));
    assert_eq!(listed(lead.get("/v1/tokens"), "name"), ["lead", "night"]);
    assert_eq!(listed(first.get("/v1/tokens?limit=1&after=auditor"), "name"), ["lead"]);

    night.cli(&["pause", &ours.name, "--reason", "a drill"]).ok();
    assert_says(night.cli(&["pause", &other.name]).failed(), &["error[forbidden]", "operate", "night"]);
    lead.cli(&["tokens", "revoke", "night"]).ok();
    assert_problem(&ask("night", json!({&ours.name: "view"})), 409, "name-taken");
    assert_has(&ours.select("operations", "action = 'pause'")[0], json!({"actor": "night", "reason": "a drill"}));
    assert_eq!(listed(host.get("/v1/operations?limit=4"), "actor"), ["lead", "night", "lead", "lead"]);

    let kept = [ours.store.query("SELECT * FROM onceward_tokens"), ours.store.query("SELECT * FROM onceward_log")];
    for said in [json!(kept).to_string(), host.log(), first.cli(&["tokens"]).ok(), host.get("/v1/tokens").body] {
        assert_hides(said, &lead.token[20..]);
    }
}

#[test]
fn a_revocation_holds_at_once_on_all_hosts_and_the_first_token_needs_no_store() {
    let server = Postgres::start();
    let pipeline = Pipeline::new(Store::on(&server), 2);
    let (one, two) = (pipeline.start(""), pipeline.start(""));
    let [leaver, stayer] = ["leaver", "stayer"].map(|name| User::first(&one).make(name, json!({"*": "view"})));
    leaver.at(&two).get("/v1/pipelines").ok();
    one.delete("/v1/tokens/leaver").ok();
    for host in [&two, &one] {
        assert_says(assert_problem(&leaver.at(host).get("/v1/pipelines"), 401, "unauthorized"), &["revoked"]);
    }

    server.crash();
    assert_problem(&stayer.get("/v1/whoami"), 503, "store-unreachable");
    assert_eq!(one.status(&pipeline.name)["state"], "store-unreachable");
}

#[test]
fn the_admin_port_speaks_tls_and_takes_up_a_renewed_certificate() {
    let (pipeline, folder) = (Pipeline::new(Store::sqlite(), 1), Workdir::new("tls"));
    let file = |name: &str| folder.path().join(name);
    for name in ["old", "new"] {
        let (certificate, key) = self_signed().unwrap();
        fs::write(file(&format!("{name}.crt")), certificate).unwrap();
        fs::write(file(&format!("{name}.key")), key).unwrap();
    }
    let install = |name: &str, kind: &str| fs::copy(file(&format!("{name}.{kind}")), file(kind)).unwrap();
    let tls = format!("[admin.tls]\ncertificate = {}\nkey = {}", json!(file("crt")), json!(file("key")));
    let config = pipeline.config(&probe(), "").toml(&tls);
    _ = (install("old", "crt"), install("new", "key"));
    assert_says(refusal(&config), &["[admin.tls]", "the certificate's key"]);

    install("old", "key");
    let host = Host::spawn(&config);
    let url = host.url().replace("http:", "https:");
    let trusting = |ca: &str| host.cli(&["whoami", "--url", &url, "--ca", file(ca).to_str().unwrap()]);
    host.wait_until("the host to listen", || host.log().contains(&url));
    let _silent = TcpStream::connect_timeout(&url[8..].parse().unwrap(), Duration::from_secs(60)).unwrap();
    assert_says(trusting("old.crt").ok(), &["admin"]);
    assert_says(trusting("new.crt").failed(), &["certificate", "--ca"]);
    assert_says(trusting("new.key").failed(), &["bad-ca"]);
    assert_says(host.cli(&["whoami"]).failed(), &["https://"]);

    install("new", "crt");
    trusting("old.crt").ok();
    install("new", "key");
    trusting("new.crt").ok();
}
