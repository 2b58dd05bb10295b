//! `onceward dev`: a real host on the embedded broker and a throwaway store, that follows a project as it is saved.

mod watch;

use std::{
    collections::{BTreeSet, HashSet},
    convert::Infallible,
    env, fs,
    io::{self, Write},
    os::unix::process::CommandExt,
    path::{self, Path, PathBuf},
    process::{self, Command},
    sync::Arc,
    thread,
};

use onceward_engine::{Batch, Outgoing, Span, dlq_of};
use onceward_kafka::{Cluster, EmbeddedBroker};
use onceward_runtime::Delivery;
use onceward_store::Actor;
use watch::Watch;

use crate::{
    api::token,
    cli::Choice,
    config::{self, Config, Local},
    host::Pipeline,
    logs,
    output::count,
    problem::{Problem, Result},
    rehearsal::{
        Happened,
        script::{self, Keys, Step},
    },
    serve::Service,
    text::printable,
};

#[derive(clap::Args)]
pub struct Dev {
    /// The folder of the plugin's source
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// By default, the onceward.toml in that folder
    #[arg(long, short)]
    config: Option<PathBuf>,
    /// Sent at the start, and its new lines on each save. By default, the events.jsonl in that folder
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
}

/// Where things are, and what stands in for a host's servers.
struct Project {
    dir: PathBuf,
    config: PathBuf,
    events: PathBuf,
    local: Local,
    choice: Choice,
    scratch: PathBuf,
}

struct Session {
    project: Project,
    pipeline: Arc<Pipeline>,
    cluster: Cluster,
    keys: Keys,
    wasm: Vec<u8>,
    /// The lines of the events' file that have been sent.
    sent: HashSet<String>,
}

impl Dev {
    /// The host listens on `port`, where the other commands look.
    pub fn run(self, port: u16) -> Result<()> {
        logs::start(logs::Format::Text, "warn,plugin=debug");
        let dir = path::absolute(&self.dir)?;
        let within = |given: Option<PathBuf>, usual| given.map_or(Ok(dir.join(usual)), path::absolute);
        if let Some(events) = &self.events {
            drop(script::read(events)?);
        }
        let (config, events) = (within(self.config, config::DEFAULT_FILE)?, within(self.events, "events.jsonl")?);
        let (broker, scratch) = (EmbeddedBroker::start().map_err(Problem::broker)?, tempfile::tempdir()?);
        let store = format!("sqlite://{}", scratch.path().join("onceward.db").display());
        let local = Local { kafka: broker.properties(), store, port, reaches_out: true };
        let project = Project { dir, config, events, local, choice: self.choice, scratch: scratch.path().into() };

        let mut watch = Watch::new(&project.dir, &[&project.config, &project.events])?;
        let (name, config) = project.config()?;
        let pipeline = &config.pipelines[&name];
        for service in pipeline.services.keys() {
            say(&format!("The service {service} will really be called, under idempotency keys of this run's own."));
        }
        let wasm = project.build()?;
        fs::write(&pipeline.plugin, &wasm)?;
        let dead_letters = pipeline.topics.iter().map(|topic| dlq_of(topic));
        for topic in BTreeSet::from_iter(pipeline.topics.iter().chain(&pipeline.emit).cloned().chain(dead_letters)) {
            broker.create_topic(&topic, 1).map_err(Problem::broker)?;
        }
        let mut service = Service::start(&config, token::for_host).map_err(|problem| match &*problem.code {
            "cannot-listen" => {
                problem.fix("stop what is using that port, or choose another with --url or ONCEWARD_URL")
            }
            _ => problem,
        })?;
        service.host.shared.onlooker.get_or_init(|| tell);

        let (url, token) = (format!("http://{}", service.address), token::whereabouts(service.address.port()));
        say(&format!("{name} runs at {url}. The console's token is in {token}"));
        let topic = &pipeline.topics[0];
        say(&format!("Send more with: onceward produce {topic} FILE --brokers {}", broker.address()));
        say("Save a file to see it take effect. Ctrl-C ends it, and keeps nothing.");
        let mut session = Session {
            keys: project.choice.keys(&pipeline.policy(&name)),
            pipeline: service.host.pipeline(&name)?,
            cluster: config.cluster(&pipeline.cluster)?,
            sent: HashSet::new(),
            project,
            wasm,
        };
        thread::spawn(move || {
            let Err(problem) = session.follow(&mut watch);
            eprintln!("{problem}");
            _ = fs::remove_dir_all(&session.project.scratch);
            process::exit(1);
        });
        service.wait_for_signal();
        service.stop();
        Ok(())
    }
}

impl Project {
    /// With the one pipeline that is being worked on, and its name.
    fn config(&self) -> Result<(String, Config)> {
        let mut config = Config::local(&self.config, self.local.clone())?;
        let built = Path::new(self.dir.file_name().unwrap_or_default()).with_extension("wasm");
        let (name, pipeline) = self.choice.pipeline(&config, &built)?;
        let (name, mut pipeline) = (name.clone(), pipeline.clone());
        // A version that fails is what its author wants to see, so none is rolled back.
        (pipeline.plugin, pipeline.watch) = (self.scratch.join("plugin.wasm"), Span(0));
        // A real service must not take a call of this run for production's, or for one of an earlier run.
        pipeline.calls_as = Some(format!("{name} in {}", self.scratch.display()));
        config.pipelines = [(name.clone(), pipeline)].into();
        Ok((name, config))
    }

    fn build(&self) -> Result<Vec<u8>> {
        onceward_build::build(&self.dir, &[]).map_err(|error| Problem::invalid("build-failed", error))
    }
}

impl Session {
    fn follow(&mut self, watch: &mut Watch) -> Result<Infallible> {
        let complain = |done: Result<()>| done.unwrap_or_else(|problem| eprintln!("{problem}"));
        complain(self.send());
        loop {
            let mut saved = watch.saved()?;
            if saved.remove(&self.project.config) {
                match self.project.config() {
                    Ok(_) => return self.start_afresh(),
                    Err(problem) => complain(Err(problem)),
                }
            }
            let has_events = saved.remove(&self.project.events);
            if !saved.is_empty() {
                complain(self.swap().inspect_err(|_| say("The last good version goes on.")));
            }
            if has_events {
                complain(self.send());
            }
        }
    }

    fn swap(&mut self) -> Result<()> {
        let wasm = self.project.build()?;
        if wasm == self.wasm {
            say("The component is as it was.");
            return Ok(());
        }
        let live = self.pipeline.deploy(&wasm, self.pipeline.live(), &Actor { name: "dev".into(), reason: None })?;
        self.wasm = wasm;
        say(&format!("Swapped in {} {}.", live.name, live.version));
        Ok(())
    }

    fn send(&mut self) -> Result<()> {
        if !self.project.events.exists() {
            return Ok(());
        }
        let (mut lines, mut messages) = (Vec::new(), Vec::new());
        for step in script::read(&self.project.events)? {
            let (at, step) = step?;
            let Step::Message(sent) = step else {
                say(&format!("{at} is passed over: it is a step for `onceward test`."));
                continue;
            };
            let (line, sent) = (serde_json::to_string(&sent).map_err(io::Error::from)?, self.keys.give(sent));
            if !self.sent.contains(&line) {
                let topic = sent.topic.as_ref().unwrap_or(&self.pipeline.config.topics[0]).clone();
                let (key, body) = (sent.key().map(Into::into), sent.body().map_err(|it| it.at(at))?.map(Into::into));
                messages.push(Outgoing::new(topic, key, sent.headers(), body));
                lines.push(line);
            }
        }
        say(&format!("Sending {}.", count(messages.len(), "event")));
        for (line, delivery) in lines.into_iter().zip(self.cluster.publisher(None).publish(&Vec::from_iter(&messages)))
        {
            if let Delivery::Refused(reason) | Delivery::Failed(reason) = delivery {
                return Err(Problem::unavailable("not-sent", reason));
            }
            self.sent.insert(line);
        }
        Ok(())
    }

    /// Another key or format gives the old events another meaning, so they are handled again from nothing.
    fn start_afresh(&self) -> Result<Infallible> {
        say("The config has changed. Starting afresh.");
        fs::remove_dir_all(&self.project.scratch)?;
        Err(Command::new(env::current_exe()?).args(env::args_os().skip(1)).exec().into())
    }
}

/// Tells of a batch that has been committed.
fn tell(batch: &Batch) {
    let changed = batch.keys.iter().filter(|write| write.key.version != write.expected);
    let states =
        changed.filter_map(|it| Some([it.name.to_string(), it.key.state.as_ref()?.json.to_string(), "".into()]));
    for (kind, lines) in Happened::of(batch).lines().into_iter().chain([("state", states.collect())]) {
        lines.iter().for_each(|line| say(format!("{kind:7} {}", line.join(" ")).trim_end()));
    }
}

/// A lane must not panic because nobody reads any more.
fn say(line: &str) {
    _ = writeln!(io::stdout(), "{}", printable(line));
}
