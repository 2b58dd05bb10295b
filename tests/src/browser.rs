//! A real Chromium, driven through chromedriver's WebDriver protocol.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::{PATIENCE, Workdir, free_port, wait_for, wait_until};

/// WebDriver's code for the Enter key.
pub const ENTER: &str = "\u{e007}";
/// The name under which WebDriver gives an element's id.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";

/// Elements are named by XPath, and each action waits until there is one that takes it.
pub struct Browser {
    session: String,
    client: Client,
    driver: Workdir,
}

impl Browser {
    pub fn start() -> Self {
        let (mut driver, port) = (Workdir::new("browser"), free_port());
        let folder = driver.path().to_owned();
        let chromedriver = program("ONCEWARD_TEST_CHROMEDRIVER", &["chromedriver"]);
        driver.spawn(Command::new(chromedriver).arg(format!("--port={port}")));
        let client = Client::builder().no_proxy().timeout(PATIENCE).build().expect("make an HTTP client");
        let mut browser = Self { session: format!("http://127.0.0.1:{port}"), client, driver };
        wait_until("chromedriver", PATIENCE, || {
            browser.driver.assert_running();
            browser.command(Method::GET, "status", None).is_ok()
        });

        let profile = format!("--user-data-dir={}", folder.join("profile").display());
        let mut flags = vec![
            "--headless",
            "--window-size=1400,1000",
            "--disable-gpu",
            "--disable-quic",
            "--disable-component-update",
            "--disable-background-networking",
            // Chromium's own errands reach nothing outside either.
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            // With a pipe for its commands, it ends when the driver does.
            "--remote-debugging-pipe",
            &profile,
        ];
        // Chromium refuses to start as root with its sandbox.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let binary = program("ONCEWARD_TEST_CHROMIUM", &["chromium", "chromium-browser"]);
        let wanted = json!({
            "goog:chromeOptions": {"binary": binary, "args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
        });
        let made = browser.post("session", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/session/{}", made["sessionId"].as_str().expect("a session's id"));
        // Leave the start page, and forget what it loaded.
        browser.open("about:blank");
        _ = (browser.requests(), browser.complaints());
        browser
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({"url": url}));
    }

    /// Runs a function's body in the page, and gives what it returns.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("execute/sync", json!({"script": script, "args": []}))
    }

    #[track_caller]
    pub fn click(&self, xpath: &str) {
        self.act(&format!("({xpath})[not(@disabled)]"), Method::POST, "click", Some(json!({})));
    }

    /// Types into a field, or gives a file input its path.
    #[track_caller]
    pub fn fill(&self, xpath: &str, text: &str) {
        self.act(xpath, Method::POST, "value", Some(json!({"text": text})));
    }

    /// Presses keys, wherever the focus is.
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.post("actions", json!({"actions": [keyboard]}));
    }

    /// An element's text as it is shown, once the element is there.
    #[track_caller]
    pub fn text(&self, xpath: &str) -> String {
        self.act(xpath, Method::GET, "text", None).as_str().unwrap_or_default().into()
    }

    /// The URLs that pages have asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        let url = |entry: &Value| {
            let event: Value = serde_json::from_str(entry["message"].as_str()?).ok()?;
            let is_request = event["message"]["method"] == "Network.requestWillBeSent";
            event["message"]["params"]["request"]["url"].as_str().filter(|_| is_request).map(String::from)
        };
        self.log("performance").iter().filter_map(url).collect()
    }

    /// Script errors and breaches of the page's policy since the last call. Replies of 4xx are left out.
    pub fn complaints(&self) -> Vec<Value> {
        let is_refusal = |entry: &Value| entry["message"].as_str().is_some_and(|text| text.contains("a status of 4"));
        self.log("browser").into_iter().filter(|entry| entry["level"] == "SEVERE" && !is_refusal(entry)).collect()
    }

    fn log(&self, kind: &str) -> Vec<Value> {
        serde_json::from_value(self.post("se/log", json!({"type": kind}))).expect("a log is a list")
    }

    /// A live page may replace an element between finding it and using it, so both are tried again.
    #[track_caller]
    fn act(&self, xpath: &str, method: Method, action: &str, body: Option<Value>) -> Value {
        wait_for(&format!("{xpath}, for its {action}"), PATIENCE, || {
            let found = self.command(Method::POST, "element", Some(&json!({"using": "xpath", "value": xpath}))).ok()?;
            self.command(method.clone(), &format!("element/{}/{action}", found[ELEMENT].as_str()?), body.as_ref()).ok()
        })
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        match self.command(Method::POST, path, Some(&body)) {
            Ok(value) => value,
            Err(error) => panic!("chromedriver refused {path}: {error}\n{}", self.driver.log()),
        }
    }

    fn command(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, String> {
        let request = self.client.request(method, format!("{}/{path}", self.session));
        let reply = body.iter().fold(request, |request, body| request.json(body)).send();
        let reply = reply.map_err(|error| error.to_string())?;
        let is_ok = reply.status().is_success();
        let value = reply.json::<Value>().map_err(|error| error.to_string())?["value"].take();
        if is_ok { Ok(value) } else { Err(value["message"].to_string()) }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if thread::panicking() {
            let script = json!({"script": "return `${location}\\n${document.body.innerText}`", "args": []});
            let page = self.command(Method::POST, "execute/sync", Some(&script)).unwrap_or_default();
            let log = self.command(Method::POST, "se/log", Some(&json!({"type": "browser"}))).unwrap_or_default();
            eprintln!("---- the browser's page ----\n{}\n---- its log ----\n{log:#}", page.as_str().unwrap_or(""));
        }
        _ = self.client.delete(&self.session).send();
    }
}

/// The program that the variable names, or else the first of these on `PATH`.
fn program(variable: &str, names: &[&str]) -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let within = |folder: &Path| names.iter().map(|name| folder.join(name)).find(|file| file.is_file());
    let found = env::var_os(variable).map(PathBuf::from).or_else(|| env::split_paths(&path).find_map(|at| within(&at)));
    found.unwrap_or_else(|| {
        panic!("{} is missing. Install it (apt install chromium chromium-driver), or set {variable}.", names[0])
    })
}
