//! Pools, queues, timeouts and breakers.

use std::{
    fs,
    sync::mpsc::RecvTimeoutError,
    time::{Duration, Instant},
};

use onceward_engine::{Call, Reply};
use onceward_outside::CallResult;
use onceward_runtime::Calls;
use onceward_tests::{PATIENCE, Proxy, Workdir, free_port, self_signed, wait_until};
use openssl::{
    pkey::PKey,
    ssl::{SslAcceptor, SslMethod},
    x509::X509,
};

use crate::http::{Client, Server, ok, post, response, try_services};

#[test]
fn a_call_carries_its_key_its_trace_and_the_configured_headers() {
    let server = Server::start();
    let mut client = server.client("headers = { X-Api-Key = \"secret\\n\" }");
    let parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
    let traced = Call { traceparent: Some(parent.into()), ..post("", "{}") };
    let mut typed = Call { traceparent: Some(b"a\r\nx-evil: 1".into()), ..post("", "a,b") };
    typed.request.headers = vec![("Content-Type".into(), "text/csv".into())];
    for call in [traced.clone(), typed, post("", "")] {
        assert_eq!(client.call(call), ok());
    }

    let seen = server.seen();
    let each = |name| seen.iter().map(|request| request.header(name)).collect::<Vec<_>>();
    assert_eq!((&*seen[0].line, &*seen[0].body), ("POST /api", &b"{}"[..]));
    assert_eq!(each("idempotency-key")[0], *traced.idempotency_key);
    assert_eq!(each("traceparent"), [parent, "", ""]);
    assert_eq!(each("x-api-key"), ["secret"; 3]);
    assert_eq!(each("content-type"), ["application/json", "text/csv", ""]);
    assert_eq!(each("content-length"), ["2", "3", "0"]);
    assert!(client.services.latency().is_some() && client.services.latency().is_none());
}

#[test]
fn some_statuses_are_unavailable_and_the_rest_reach_the_handler() {
    let mut client = Server::start().client("");
    for status in [200, 201, 400, 404, 409, 422] {
        assert_eq!(client.call(post("", &response(status, "why"))), Reply::Response { status, body: b"why".into() });
    }
    for status in [401, 403, 408, 429, 500, 503] {
        assert!(client.refusal(post("", &response(status, ""))).contains(&status.to_string()));
    }
    assert_eq!((client.count(CallResult::Answered), client.count(CallResult::Failed)), (6, 6));
}

#[test]
fn a_huge_stalled_or_malformed_reply_affects_its_call_alone() {
    let server = Server::start();
    let mut client = server.client("max_reply = '1KiB'");
    let endless = format!("HTTP/1.1 200 X\r\ntransfer-encoding: chunked\r\n\r\nffffff\r\n{}", "x".repeat(2000));
    assert!(matches!(client.call(post("", &response(200, &"x".repeat(1024)))), Reply::Response { .. }));
    for _ in 0..20 {
        assert!(client.refusal(post("", &response(200, &"x".repeat(1025)))).contains("max_reply"));
    }
    assert!(client.refusal(post("", &endless)).contains("max_reply"));
    assert!(client.refusal(post("", "HTTP/nonsense\r\n\r\n")).contains("failed"));
    assert_eq!(client.call(post("", "")), ok());

    let stalled = "HTTP/1.1 200 X\r\ncontent-length: 9\r\n\r\nhalf";
    assert!(server.client("timeout = '100ms'").refusal(post("", stalled)).contains("timed out after 100ms"));
}

#[test]
fn a_full_queue_is_backpressure_and_never_a_fallback() {
    let server = Server::start();
    let (mut client, held) = (server.client("pool = 4\nqueue = 10\ntimeout = '2m'"), server.hold());
    for sent in 0..50 {
        assert_eq!(client.services.congested().as_deref(), (sent >= 14).then_some("s"));
        client.services.send(post("", ""));
    }
    server.wait_for(4);
    assert_eq!((client.status().in_flight, client.status().queued, server.seen().len()), (4, 46, 4));
    drop(held);
    assert!((0..50).all(|_| client.next() == ok()));
    assert_eq!(client.services.congested(), None);
}

#[test]
fn the_timeout_counts_from_sending() {
    let server = Server::start();
    let (mut client, _held) = (server.client("pool = 1\ntimeout = '200ms'"), server.hold());
    let started = Instant::now();
    (0..3).for_each(|_| client.services.send(post("", "")));
    (0..3).for_each(|_| _ = client.next());
    assert!(started.elapsed() >= Duration::from_millis(600));
    assert_eq!(client.count(CallResult::TimedOut), 3);
}

#[test]
fn a_call_queued_beyond_max_wait_is_not_sent() {
    let server = Server::start();
    let (mut client, held) = (server.client("pool = 1\nmax_wait = '50ms'\ntimeout = '2m'"), server.hold());
    client.services.send(post("", ""));
    server.wait_for(1);
    assert!(client.refusal(post("", "")).contains("max_wait"));
    drop(held);
    assert_eq!((client.next(), server.seen().len()), (ok(), 1));
}

#[test]
fn a_call_under_way_is_not_sent_again() {
    let server = Server::start();
    let (mut client, held, call) = (server.client("timeout = '2m'"), server.hold(), post("", ""));
    let (other_request, other_attempt) =
        (Call { digest: 1, ..call.clone() }, Call { item: (call.item.0.clone(), call.item.1, 1), ..call.clone() });
    for call in [&call, &call, &other_request, &other_attempt, &call] {
        client.services.send(call.clone());
    }
    assert_eq!(client.status().in_flight, 3);
    drop(held);
    assert!((0..3).all(|_| client.next() == ok()));
    assert_eq!((client.call(call), server.seen().len()), (ok(), 4));
}

#[test]
fn an_open_breaker_sends_nothing() {
    let server = Server::start();
    let mut client = server.client("breaker = { window = 20, open_for = '1h' }");
    for status in [200, 200, 404, 500, 500, 500] {
        assert!(!client.status().breaker_open);
        client.call(post("", &response(status, "")));
    }
    assert!(client.refusal(post("", "")).contains("breaker is open"));
    assert_eq!((client.status().breaker_open, server.seen().len()), (true, 6));
}

#[test]
fn one_probe_at_a_time_closes_the_breaker() {
    let server = Server::start();
    let mut client = server.client("breaker = { window = 5, open_for = '0s' }\ntimeout = '2m'");
    for _ in 0..2 {
        assert!(client.refusal(post("", &response(503, ""))).contains("503") && client.status().breaker_open);
    }
    let held = server.hold();
    client.services.send(post("", ""));
    server.wait_for(3);
    assert!(client.refusal(post("", "")).contains("breaker is open"));
    drop(held);
    assert_eq!((client.next(), client.status().breaker_open), (ok(), false));
}

#[test]
fn a_service_that_was_cut_off_is_called_again() {
    let proxy = Proxy::to(([127, 0, 0, 1], free_port()).into());
    let mut client = Client::new(&format!("url = 'http://{}'\nbreaker = {{ open_for = '50ms' }}", proxy.address()));
    (0..20).for_each(|_| _ = client.refusal(post("", "")));
    assert!(client.status().breaker_open);
    proxy.retarget(Server::start().address);
    wait_until("the breaker to close", PATIENCE, || client.call(post("", "")) == ok());
}

#[test]
fn dropping_the_services_ends_their_calls() {
    let server = Server::start();
    let (Client { mut services, notes }, _held) = (server.client("pool = 1\ntimeout = '1h'"), server.hold());
    (0..5).for_each(|_| services.send(post("", "")));
    server.wait_for(1);
    drop(services);
    assert!(matches!(notes.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected)));
}

#[test]
fn https_is_verified_against_the_ca_file() {
    let (certificate, key) = self_signed().unwrap();
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    acceptor.set_certificate(&X509::from_pem(&certificate).unwrap()).unwrap();
    acceptor.set_private_key(&PKey::private_key_from_pem(&key).unwrap()).unwrap();
    let url = format!("url = 'https://{}'", Server::with(Some(acceptor.build())).address);
    assert!(Client::new(&url).refusal(post("", "")).contains("certificate"));

    let folder = Workdir::new("ca");
    let file = folder.path().join("ca.pem");
    let config = format!("{url}\nca_file = {file:?}");
    assert!(try_services(&config).is_err_and(|why| why.contains("cannot read its ca_file")));
    fs::write(&file, "nothing").unwrap();
    assert!(try_services(&config).is_err_and(|why| why.contains("no certificate")));
    fs::write(&file, certificate).unwrap();
    assert_eq!(Client::new(&config).call(post("", "")), ok());
}
