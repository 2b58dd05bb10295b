//! The web console, in a real Chromium.

use std::path::Path;

use reqwest::Method;

use crate::rig::*;

const MARKUP: &str = "<img src=//127.0.0.1:1/x onerror=document.title='broken'><b>bold</b>";
/// No JavaScript number has these digits.
const LARGE: i64 = 9_007_199_254_740_993;

fn button(label: &str) -> String {
    format!("//main//button[.='{label}']")
}

/// Waits until the page says this.
#[track_caller]
fn see(browser: &Browser, words: &str) {
    browser.text(&format!("//body[contains(., \"{words}\")]"));
}

#[track_caller]
fn sign_in(browser: &Browser, token: &str) {
    browser.click("//input[@name='token']");
    browser.run("document.activeElement.select()");
    browser.press(&format!("{token}{ENTER}"));
}

/// Answers the open dialog, and waits until it has gone.
#[track_caller]
fn confirm(browser: &Browser, verb: &str, reason: &str) {
    browser.fill("//dialog//input[@name='reason']", reason);
    browser.click(&format!("//dialog//button[.='{verb}']"));
    browser.text("//body[not(dialog)]");
}

#[track_caller]
fn upload(browser: &Browser, mode: &str, file: &Path) {
    browser.click(&format!("//label[b='{mode}']"));
    browser.fill("//input[@type='file']", file.to_str().unwrap());
    browser.click(&button("Review changes"));
}

#[test]
fn an_operator_goes_from_a_dead_letter_to_a_fix_and_back() {
    let (pipeline, mended) = (Pipeline::new(Store::sqlite(), 2), mended_probe());
    let host = pipeline.start("");
    let version = || host.status(&pipeline.name)["plugin"]["version"].take();
    let first = version();
    let reject = |key: &str, code, n: i64| Event::new("Reject", key, json!({"code": code, "reason": MARKUP, "n": n}));
    let marked = reject("<b>a/b?#</b>", "marked", LARGE).id(MARKUP);
    pipeline.feed([&marked, &reject("k-1", "other", 1), &reject("k-2", "other", 2)]);

    let browser = Browser::start();
    let assert_only_text = || {
        assert_eq!(browser.run("return document.querySelectorAll('main img, main td b b, [onerror]').length"), 0);
        assert_says(browser.text("//main"), &[MARKUP]);
    };
    browser.open(&host.url());
    sign_in(&browser, "a-wrong-token");
    assert_says(browser.text("//*[@role='alert']"), &["unauthorized", "Fix:"]);
    sign_in(&browser, TOKEN);
    browser.click(&format!("//main//a[.='{}']", pipeline.name));
    see(&browser, "Throughput");
    assert_eq!(browser.run("return [localStorage.length, document.cookie]"), json!([0, ""]));

    // By keyboard: the third tab, its second group, and then that group's one dead letter.
    browser.press("3");
    browser.text("//main[count(.//tbody/tr) = 5]");
    browser.press(&format!("jj{ENTER}"));
    browser.text("//main[count(.//tbody/tr) = 3]");
    assert_only_text();
    browser.press(&format!("j{ENTER}"));
    assert_says(browser.text("//*[@class='code']"), &[MARKUP, &format!("\"n\": {LARGE}")]);
    assert_only_text();
    let letter = browser.run("return location.href");

    browser.press("4");
    upload(&browser, "Live", &host.folder().join("onceward.toml"));
    browser.text("//form//*[@role='alert']");
    upload(&browser, "Shadow", &mended);
    confirm(&browser, "Start the shadow", "try the fix");
    pipeline.feed([reject("k-3", "other", 3)]);
    assert_says(browser.text("//article"), &["outcome", "k-3", "applied"]);
    assert_eq!(version(), first);
    upload(&browser, "Canary", &mended);
    confirm(&browser, "Start the canary", "a tenth");
    see(&browser, "It handles 10% of the keys");
    browser.click(&button("Promote"));
    confirm(&browser, "Promote", "it is right");
    assert_ne!(version(), first);

    browser.open(text(&letter));
    browser.click(&button("Replay"));
    confirm(&browser, "Replay", MARKUP);
    browser.text("//main//header/*/span[.='resolved']");
    assert_eq!(pipeline.state(&marked.key)["sum"], LARGE);
    browser.press(&format!("/{}{ENTER}", marked.key));
    see(&browser, &format!("Key in {}", pipeline.name));
    assert_says(browser.text("//*[@class='code']"), &[&format!("\"sum\": {LARGE}")]);

    let tab = |slug: &str| browser.open(&format!("{}/#/pipelines/{}/{slug}", host.url(), pipeline.name));
    tab("deployments");
    browser.click(&button("Roll back"));
    confirm(&browser, "Roll back", "a drill");
    assert_eq!(version(), first);

    // What is destructive asks first, and Enter alone declines.
    tab("dead-letters");
    browser.click(&button("Select all 3"));
    browser.click(&button("Discard"));
    assert_eq!(browser.text("//dialog/h2"), "Discard all 3 dead letters?");
    browser.press(ENTER);
    browser.text("//body[not(dialog)]");
    assert!(pipeline.select("operations", "action = 'discard'").is_empty());
    browser.click(&button("Discard"));
    confirm(&browser, "Discard", "not ours");
    see(&browser, "Nothing needs settling");
    assert_eq!(pipeline.select("dead_letters", "status = 'discarded'").len(), 3);

    browser.click(&button("Pause"));
    confirm(&browser, "Pause", "for the night");
    browser.text("//*[contains(@class, 'notice') and contains(., 'for the night')]");
    browser.press("2");
    see(&browser, "2 partitions");
    browser.press("5");
    see(&browser, "a drill");
    assert_only_text();

    let requests = browser.requests();
    assert!(requests.iter().any(|url| url.ends_with("/console/main.js")), "{requests:?}");
    assert!(requests.iter().all(|url| url.starts_with(&format!("{}/", host.url()))), "{requests:?}");
    assert_hides(requests.concat(), TOKEN);
    assert_eq!(browser.complaints(), [] as [Value; 0]);

    // The policy is in force, so even a slip in the console could make no markup.
    assert_eq!(browser.run("try { document.body.innerHTML = '<b>' } catch (error) { return error.name }"), "TypeError");
    let page = host.request(Method::GET, "/").send().unwrap();
    assert_says(page.headers()["content-security-policy"].to_str().unwrap(), &["default-src 'none'"]);
}

#[test]
fn a_token_is_offered_what_its_role_allows() {
    let pipeline = Pipeline::new(Store::sqlite(), 1);
    let host = Host::start(&pipeline.config(&probe(), "").toml("[admin.approval]\nchanges = [\"discard\"]"));
    pipeline.feed([Event::new("Reject", "k", json!({"code": "illegal"}))]);
    let token = |role: &str| host.post("/v1/tokens", json!({"name": role, "roles": {&pipeline.name: role}})).ok();
    let browser = Browser::start();
    let enabled =
        || browser.run("return [...document.querySelectorAll('main button:enabled')].map((it) => it.textContent)");

    browser.open(&format!("{}/#/pipelines/{}/dead-letters/{}", host.url(), pipeline.name, pipeline.letters()[0]["id"]));
    sign_in(&browser, text(&token("view")["token"]));
    browser.text(&button("Replay"));
    assert_eq!(enabled(), json!([]));

    browser.click("//button[.='Sign out']");
    sign_in(&browser, text(&token("operate")["token"]));
    browser.click(&button("Discard"));
    confirm(&browser, "Discard", "not ours");
    see(&browser, "a second person must approve");
    assert_eq!(enabled(), json!(["Pause", "Replay", "Resolve", "Discard"]));
    assert_eq!(pipeline.letters()[0]["status"], "open");
    browser.press("4");
    see(&browser, "This needs the deploy role");

    host.kill();
    see(&browser, "Not live");
    host.restart();
    host.delete("/v1/tokens/operate").ok();
    browser.text("//input[@name='token']");
}
