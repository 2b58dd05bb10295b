//! A plugin stays within its grant, and sees none of the config's secrets.

use std::{env, process::Command};

use onceward_engine::Reply;
use onceward_outside::{CallResult, LookupConfig, Redis, ServiceConfig};
use onceward_tests::free_port;

use crate::http::{Client, Server, ok, post};

#[test]
fn a_path_and_a_query_go_below_the_granted_url() {
    let server = Server::start();
    for (granted, wanted, sent) in [
        ("/api", "users/7", "/api/users/7"),
        ("/api/", "/users/", "/api/users/"),
        ("", "a b/é?q=a b", "/a%20b/%C3%A9?q=a%20b"),
        ("/api", "?next=../x//y", "/api?next=../x//y"),
        ("/api?key=s", "100%25/v1.2/a..b?x=1", "/api/100%25/v1.2/a..b?key=s&x=1"),
        ("/api", "@localhost:1", "/api/@localhost:1"),
    ] {
        assert_eq!(Client::new(&format!("url = 'http://{}{granted}'", server.address)).call(post(wanted, "")), ok());
        assert_eq!(server.seen().pop().unwrap().line, format!("POST {sent}"));
    }
}

#[test]
fn a_plugin_cannot_leave_the_granted_url_or_open_the_breaker_by_trying() {
    let (server, other) = (Server::start(), Server::start());
    let mut client = Client::new(&format!("url = 'http://{}/api?key=s'\nbreaker.window = 5", server.address));
    let elsewhere =
        ["http://", "//", "/\\", "\\\\", "http:\\\\", "@x//"].map(|start| format!("{start}{}/", other.address));
    let paths = [
        "..",
        "../admin",
        "a/../../admin",
        "/./..",
        "%2e%2e/admin",
        ".%2E",
        "%252e%252e",
        "%25252525252e",
        "..%2fadmin",
        "a%2Fb",
        "a%5cb",
        "..\\admin",
        "..;/admin",
        "..%20/admin",
        ".\t./admin",
        "%c0%ae%c0%ae",
        "a%00",
        "a#b",
        "a HTTP/1.1\r\nx: y",
        "?key=mine",
        "?a=1&%6Bey=mine",
        "?a=1;KEY=mine",
    ];
    for path in paths.into_iter().chain(elsewhere.iter().map(String::as_str)) {
        assert!(client.refusal(post(path, "")).contains("was not sent: its "), "{path}");
    }
    assert_eq!((server.seen().len(), other.seen().len(), client.count(CallResult::BadRequest)), (0, 0, 28));

    let redirect = format!("HTTP/1.1 307 X\r\nlocation: http://{}/\r\ncontent-length: 0\r\n\r\n", other.address);
    assert_eq!(client.call(post("", &redirect)), Reply::Response { status: 307, body: Vec::new() });
    assert!(other.seen().is_empty());
}

#[test]
fn a_plugin_cannot_set_the_hosts_headers_or_the_configured_ones() {
    let server = Server::start();
    let mut client = Client::new(&format!("url = 'http://me:pw@{}'\nheaders.X-Api-Key = 'secret'", server.address));
    let with = |name: &str, value: &str| {
        let mut call = post("", "");
        call.request.headers.push((name.into(), value.into()));
        call
    };
    let names = [
        "Host",
        "Idempotency-Key",
        "idempotency_key",
        "Content-Length",
        "Transfer-Encoding",
        "Connection",
        "Upgrade",
        "X-API-KEY",
        "x_api_key",
        "Authorization",
        "X-Original-URL",
        "X-Forwarded-Host",
        "traceparent",
        "a b",
        "",
        "a\r\nb",
    ];
    for call in names.map(|name| with(name, "1")).into_iter().chain([with("x-ok", "1\r\nhost: other")]) {
        assert!(client.refusal(call).contains("was not sent"));
    }
    assert_eq!(client.call(with("X-Tenant", "7")), ok());
    let [seen] = &server.seen()[..] else { panic!("one request is sent") };
    assert_eq!([seen.header("x-tenant"), seen.header("authorization")], ["7", "Basic bWU6cHc="]);
}

#[test]
fn a_proxy_in_the_environment_is_not_used() {
    let proxy = Server::start();
    let mut again = Command::new(env::current_exe().unwrap());
    again.args(["--exact", "grants::a_path_and_a_query_go_below_the_granted_url"]).env_clear();
    let output = again.env("HTTP_PROXY", format!("http://{}", proxy.address)).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed") && proxy.seen().is_empty());
}

#[test]
fn a_bad_service_is_refused_when_it_is_read() {
    for (config, why) in [
        ("url = 'credit.internal/hunter2'", "url is not valid"),
        ("url = 'ftp://me:hunter2@localhost'", "http://"),
        ("url = 'http://me:hunter2@localhost:port'", "port"),
        ("url = 'http://localhost?key=1#hunter2'", "%23"),
        ("headers = { 'Authorization: hunter2' = '' }", "name"),
        ("headers = { Key = \"hunter2\\nx\" }", "line break"),
        ("headers = 'Authorization: hunter2'", "table of strings"),
        ("headers = { Content-Length = '1' }", "set by Onceward"),
        ("pool = 0", "nonzero"),
        ("timeout = '0s'", "at least 1ms"),
        ("breaker.percent = 101", "1 to 100"),
        ("timout = '1s'", "unknown field"),
    ] {
        let error = toml::from_str::<ServiceConfig>(config).unwrap_err();
        assert!(error.message().contains(why) && !error.message().contains("hunter2"), "{}", error.message());
    }
}

#[test]
fn secrets_are_in_no_debug_output_reply_or_error() {
    let address = format!("127.0.0.1:{}", free_port());
    let service = format!("url = 'http://hunter2:hunter2@{address}/hunter2?key=hunter2'\nheaders.Key = 'hunter2'");
    let lookup = format!("query = 'SELECT 1'\nurl = 'postgres://me:hunter2@{address}/db'");
    let shown = [
        format!("{:?}", toml::from_str::<ServiceConfig>(&service).unwrap()),
        format!("{:?}", toml::from_str::<LookupConfig>(&lookup).unwrap()),
        Client::new(&service).refusal(post("", "")),
        Redis::new(&format!("redis://:hunter2@{address}/not-a-number")).err().unwrap(),
    ];
    assert!(shown[2].contains("refused") && !shown.concat().contains("hunter2"), "{shown:?}");
}
