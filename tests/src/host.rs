//! A running `onceward`, and what an operator or a failing machine can do to it.

use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::{fs, thread};

use parking_lot::Mutex;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use rustix::process::Signal;
use serde_json::Value;

use crate::{Config, PATIENCE, Ran, Workdir, free_port, onceward, run, wait_for, wait_until};

/// Every host's admin token.
pub const TOKEN: &str = "the-admin-token-of-the-test-harness";

/// The real binary in a folder of its own. Its log is printed if the test fails.
pub struct Host {
    workdir: Mutex<Workdir>,
    config: Mutex<Config>,
    port: u16,
    client: Client,
}

impl Host {
    /// Starts a host, and waits until it is ready.
    #[track_caller]
    pub fn start(config: &Config) -> Self {
        let host = Self::spawn(config);
        host.wait_ready();
        host
    }

    /// Starts a host that may never become ready.
    pub fn spawn(config: &Config) -> Self {
        let host = Self {
            workdir: Mutex::new(Workdir::new("host")),
            config: Mutex::new(config.clone()),
            port: free_port(),
            client: Client::builder().no_proxy().timeout(PATIENCE).build().expect("make an HTTP client"),
        };
        host.respawn();
        host
    }

    /// Starts the host again in its folder and on its port, after killing it if it runs, and waits until it is ready.
    #[track_caller]
    pub fn restart(&self) {
        self.respawn();
        self.wait_ready();
    }

    #[track_caller]
    pub fn restart_with(&self, config: &Config) {
        *self.config.lock() = config.clone();
        self.restart();
    }

    /// As [`Self::restart`], without the wait.
    pub fn respawn(&self) {
        let (mut workdir, config) = (self.workdir.lock(), self.config.lock());
        workdir.stop();
        let file = workdir.path().join("onceward.toml");
        fs::write(&file, config.render(self.port)).expect("write the config");
        workdir.spawn(onceward().args(["run", "--config"]).arg(file).env("ONCEWARD_TOKEN", TOKEN).envs(&config.env));
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        self.wait_until("the host to be ready", || {
            self.request(Method::GET, "/readyz").send().is_ok_and(|reply| reply.status().is_success())
        });
    }

    /// Waits for `condition`, and fails at once if the host ends meanwhile.
    #[track_caller]
    pub fn wait_until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        wait_until(what, PATIENCE, || {
            self.assert_running();
            condition()
        });
    }

    #[track_caller]
    pub fn wait_exit(&self) -> ExitStatus {
        wait_for("the host to exit", PATIENCE, || self.workdir.lock().exit_status())
    }

    #[track_caller]
    pub fn assert_running(&self) {
        self.workdir.lock().assert_running();
    }

    /// `kill -9`. The host must not have ended by itself.
    #[track_caller]
    pub fn kill(&self) {
        self.assert_running();
        self.workdir.lock().stop();
    }

    /// Sends SIGTERM, and waits for the end.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.workdir.lock().signal(Signal::TERM);
        self.wait_exit()
    }

    /// Replaces the running host's config file, and tells it nothing.
    pub fn rewrite(&self, config: &Config) {
        *self.config.lock() = config.clone();
        fs::write(self.folder().join("onceward.toml"), config.render(self.port)).expect("write the config");
    }

    /// Sends SIGHUP.
    pub fn hang_up(&self) {
        self.workdir.lock().signal(Signal::HUP);
    }

    /// Stops the host where it stands, with its connections open, until [`Self::thaw`].
    pub fn freeze(&self) {
        self.workdir.lock().signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.workdir.lock().signal(Signal::CONT);
    }

    /// The admin API's base URL.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// A request with no token, to be finished by the caller and sent with [`Reply::to`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, self.url() + path)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path).bearer_auth(TOKEN))
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).bearer_auth(TOKEN).json(&body))
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        Reply::to(self.request(Method::PUT, path).bearer_auth(TOKEN).body(body.into()))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path).bearer_auth(TOKEN))
    }

    #[track_caller]
    pub fn status(&self, pipeline: &str) -> Value {
        self.get(&format!("/v1/pipelines/{pipeline}")).ok()
    }

    /// The value of a sample on `/metrics`, such as `onceward_rebalances_total{pipeline="p"}`.
    #[track_caller]
    pub fn metric(&self, sample: &str) -> f64 {
        let page = Reply::to(self.request(Method::GET, "/metrics")).body;
        let value = page.lines().find_map(|line| line.strip_prefix(sample)?.trim().parse().ok());
        value.unwrap_or_else(|| panic!("there is no {sample} in:\n{page}"))
    }

    /// How many messages its archive has written or holds.
    pub fn archive_intake(&self) -> usize {
        let page = Reply::to(self.request(Method::GET, "/metrics")).body;
        let names = ["onceward_archive_messages_total", "onceward_archive_buffered"];
        let samples = page.lines().filter(|line| names.iter().any(|name| line.starts_with(name)));
        samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>() as usize
    }

    /// Uploads a component as the pipeline's plugin.
    #[track_caller]
    pub fn deploy(&self, pipeline: &str, component: &Path) -> Reply {
        self.put(&format!("/v1/pipelines/{pipeline}/plugin"), fs::read(component).expect("read the component"))
    }

    /// Runs `onceward ARGS` against this host, in its folder.
    pub fn cli(&self, args: &[&str]) -> Ran {
        run(onceward()
            .args(args)
            .current_dir(self.folder())
            .env("ONCEWARD_URL", self.url())
            .env("ONCEWARD_TOKEN", TOKEN))
    }

    /// The folder that holds its `onceward.toml`.
    pub fn folder(&self) -> PathBuf {
        self.workdir.lock().path().into()
    }

    /// All that it has logged, across restarts.
    pub fn log(&self) -> String {
        self.workdir.lock().log()
    }

    pub fn pid(&self) -> u32 {
        self.workdir.lock().pid()
    }

    /// Its resident memory, in bytes.
    pub fn rss(&self) -> u64 {
        self.workdir.lock().rss()
    }

    /// The most resident memory that it has had since its last start, in bytes.
    pub fn peak_rss(&self) -> u64 {
        self.workdir.lock().peak_rss()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("---- the log of the host at {} ----\n{}", self.url(), self.log());
        }
    }
}

/// An answer of the admin API.
#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn to(request: RequestBuilder) -> Self {
        let response = request.send().expect("reach the admin API");
        Self { status: response.status().as_u16(), body: response.text().expect("read the reply") }
    }

    /// The body, whatever the status. An empty one is null.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.body) {
            Ok(value) => value,
            Err(_) if self.body.is_empty() => Value::Null,
            Err(error) => panic!("{self:?} is not JSON: {error}"),
        }
    }

    /// The body of a reply that must be a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        self.json()
    }
}
