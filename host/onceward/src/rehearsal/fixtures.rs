//! Stands in for services, lists and lookups. Of the fixtures that fit a request, the latest answers.

use std::collections::{BTreeMap, BTreeSet};

use onceward_engine::{Answer, Failure, Question, Reply, Request, Shelf};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{expect::fits, report::Called, script::bad};
use crate::problem::Result;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServiceReply {
    name: String,
    /// A pattern for the call, as the report shows it.
    when: Option<Box<RawValue>>,
    status: Option<u16>,
    body: Option<Box<RawValue>>,
    text: Option<String>,
    unavailable: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct List {
    name: String,
    values: BTreeSet<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rows {
    name: String,
    arguments: Option<Vec<Box<RawValue>>>,
    rows: Vec<BTreeMap<String, Box<RawValue>>>,
}

#[derive(Default)]
pub struct Fixtures {
    replies: Mutex<Vec<ServiceReply>>,
    lists: Mutex<BTreeMap<String, BTreeSet<String>>>,
    lookups: Mutex<Vec<Rows>>,
}

impl Fixtures {
    pub fn add_reply(&self, reply: ServiceReply) -> Result<()> {
        if [reply.body.is_some(), reply.text.is_some(), reply.unavailable.is_some()].iter().filter(|it| **it).count()
            > 1
        {
            return Err(bad("a service's reply has one of body, text and unavailable"));
        }
        self.replies.lock().push(reply);
        Ok(())
    }

    pub fn set_list(&self, list: List) {
        self.lists.lock().insert(list.name, list.values);
    }

    pub fn add_rows(&self, rows: Rows) {
        self.lookups.lock().push(rows);
    }

    pub fn reply(&self, request: &Request) -> Reply {
        let (replies, call) = (self.replies.lock(), json(&Called::of(request)));
        let mut replies = replies.iter().filter(|reply| reply.name == request.service);
        match replies.rfind(|reply| reply.when.as_ref().is_none_or(|when| fits(when.get(), &call))) {
            None => Reply::Unavailable(format!("no $service step answers this call to {}", request.service)),
            Some(ServiceReply { unavailable: Some(reason), .. }) => Reply::Unavailable(reason.clone()),
            Some(ServiceReply { status: Some(status), .. }) if onceward_outside::is_unavailable(*status) => {
                Reply::Unavailable(format!("{} answered {status}", request.service))
            }
            Some(ServiceReply { status, body, text, .. }) => {
                let body = body.as_deref().map(RawValue::get).or(text.as_deref()).unwrap_or_default();
                Reply::Response { status: status.unwrap_or(200), body: body.into() }
            }
        }
    }
}

impl Shelf for Fixtures {
    fn peek(&self, question: &Question) -> Option<Answer> {
        Some(match question {
            Question::Listed { list, value } => {
                Answer::Listed(self.lists.lock().get(list).is_some_and(|values| values.contains(value)))
            }
            Question::Lookup { name, arguments, .. } => {
                let lookups = self.lookups.lock();
                let mut lookups = lookups.iter().filter(|lookup| lookup.name == *name);
                let found = lookups.rfind(|it| it.arguments.as_ref().is_none_or(|it| fits(&json(it), arguments)));
                Answer::Rows(found.map_or("[]".into(), |lookup| json(&lookup.rows).into()))
            }
        })
    }

    fn fetch(&self, questions: &[Question]) -> Result<Vec<Answer>, Failure> {
        Ok(questions.iter().filter_map(|question| self.peek(question)).collect())
    }
}

pub(super) fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("its keys are strings")
}
