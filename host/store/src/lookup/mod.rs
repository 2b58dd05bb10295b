//! Runs an operator's query for many lists of arguments. It can write nothing, and its arguments are always bound.

mod template;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use onceward_engine::Value;
use parking_lot::Mutex;

use self::template::Template;
use crate::{
    Error, Result, Store,
    db::{Cell, Database, Db, Pool, Use},
    tables::cell,
};

const DEADLINE: Duration = Duration::from_secs(5);
/// The limits of one answer.
const MOST_ROWS: usize = 1000;
const MOST_BYTES: usize = 64 << 10;
/// The most lists of arguments in one statement.
const WIDEST: usize = 1024;

/// A JSON array of objects, or why these arguments have no answer.
type Rows = std::result::Result<String, String>;

pub struct Query {
    template: Template,
    database: Arc<Database>,
    pool: Pool,
    learnt: Mutex<Learnt>,
}

struct Learnt {
    /// PostgreSQL's statement for many lists of arguments, until something fails.
    statement: Option<String>,
    /// How many lists one statement takes. It follows the query's pace, so that a slow one still meets the deadline.
    width: usize,
}

impl Query {
    /// On the store's own database, unless there is a `url`. It connects when it is first run.
    pub fn new(store: &Store, url: Option<&str>, text: &str) -> Result<Self> {
        let database = url.map_or(Ok(store.database.clone()), |url| Database::foreign(url).map(Arc::new))?;
        let pool = Pool::new(database.clone(), Use::Lookups, DEADLINE);
        let learnt = Mutex::new(Learnt { statement: None, width: WIDEST });
        Ok(Self { template: Template::parse(text)?, database, pool, learnt })
    }

    /// Where its database is, without the password.
    pub fn location(&self) -> &str {
        self.database.location()
    }

    /// An answer for each list, in order. An `Err` is the fault of the query or the database, and of no argument.
    pub fn run(&self, lists: &[Vec<Value>]) -> Result<Vec<Rows>> {
        let fit: Vec<_> = lists.iter().map(|list| &list[..]).filter(|list| self.flaw(list).is_none()).collect();
        let (mut rest, mut found, mut learnt) = (&fit[..], Vec::new(), self.learnt.lock());
        while let Some(part) = rest.split_off(..rest.len().min(learnt.width)).filter(|part| !part.is_empty()) {
            let started = Instant::now();
            let answers = self.pool.read(|db| match db.is_postgres() {
                true => self.on_postgres(db, part, &mut learnt.statement),
                false => self.on_sqlite(db, part),
            });
            learnt.width = match started.elapsed() {
                took if took < DEADLINE / 10 => (learnt.width * 2).min(WIDEST),
                took if took < DEADLINE / 2 => learnt.width,
                _ => part.len().div_ceil(8),
            };
            found.extend(answers?);
        }
        let mut found = found.into_iter();
        Ok(lists.iter().filter_map(|list| self.flaw(list).map(Err).or_else(|| found.next())).collect())
    }

    fn flaw(&self, list: &[Value]) -> Option<String> {
        if list.len() != self.template.arity() {
            return Some(format!("its query takes {} arguments, and was given {}", self.template.arity(), list.len()));
        }
        let has_nul = |value: &Value| matches!(value, Value::Text(text) if text.contains('\0'));
        list.iter().any(has_nul).then(|| "an argument holds a NUL".into())
    }

    fn on_sqlite(&self, db: &mut Db, lists: &[&[Value]]) -> Result<Vec<Rows>> {
        let query = format!("SELECT * FROM {} LIMIT {MOST_ROWS} + 1", self.template.subquery(|n| format!("${n}")));
        // This brings the schema up to date and holds it. sqlx takes a statement's columns before SQLite would notice
        // a change, and then gives no rows and no error.
        db.script("BEGIN; SELECT 1 FROM sqlite_schema LIMIT 1")?;
        let answers = lists.iter().map(|list| {
            match db.objects(&query, &list.iter().map(|value| cell(value, false)).collect::<Vec<_>>()) {
                Ok(objects) => Ok(bounded((objects.len() <= MOST_ROWS).then(|| objects.join(",")))),
                Err(Error::Data(reason)) => Ok(Err(reason)),
                Err(error) => Err(error),
            }
        });
        let answers = answers.collect::<Result<_>>()?;
        db.script("COMMIT").map(|()| answers)
    }

    fn on_postgres(&self, db: &mut Db, lists: &[&[Value]], kept: &mut Option<String>) -> Result<Vec<Rows>> {
        if let Some(statement) = kept.take() {
            match ask(db, &statement, lists) {
                // The types may have changed, so it is described afresh before any argument is blamed.
                Err(Error::Data(_)) => {}
                answers => return answers.inspect(|_| *kept = Some(statement)),
            }
        }
        let statement = self.describe(db).map_err(|error| Error::Unfit(error.to_string()))?;
        isolate(db, kept.insert(statement), lists)
    }

    /// Makes the statement that runs the query once for each row of `input`, and sees that it can be planned.
    fn describe(&self, db: &mut Db) -> Result<String> {
        let query = self.template.subquery(|n| format!("${n}"));
        db.script(&format!("PREPARE onceward_lookup AS SELECT * FROM {query} q"))?;
        let types: Vec<(String,)> = db.all(
            "SELECT format_type(type, -1)
             FROM pg_prepared_statements, unnest(parameter_types) WITH ORDINALITY t (type, n)
             WHERE name = 'onceward_lookup' ORDER BY n",
            &[],
        )?;
        db.script("DEALLOCATE onceward_lookup")?;

        let numbered = || types.iter().zip(1..);
        let casts: String =
            numbered().map(|((kind,), n)| format!(", CAST(onceward_{n} AS {kind}) AS onceward_{n}")).collect();
        let query = self.template.subquery(|n| format!("(onceward_arguments.onceward_{n})"));
        // The casts come first and apart, so that an argument is refused whether or not a row is compared with it.
        let statement = format!(
            "SELECT (SELECT CASE WHEN count(*) <= {MOST_ROWS} AND COALESCE(sum(octet_length(object)), 0) <= {MOST_BYTES}
                                 THEN COALESCE(string_agg(object, ','), '') END
                     FROM (SELECT row_to_json(q.*)::text AS object FROM {query} q LIMIT {MOST_ROWS} + 1) objects)
             FROM (WITH typed AS MATERIALIZED (SELECT onceward_0{casts} FROM input)
                   SELECT * FROM typed) onceward_arguments
             ORDER BY onceward_0"
        );
        let nulls: String = numbered().map(|_| ", NULL").collect();
        db.script(&format!("EXPLAIN WITH input ({}) AS (SELECT 0{nulls}) {statement}", columns(types.len())))?;
        Ok(statement)
    }
}

/// The columns of `input`: a list's place, then its arguments. The query can see them, so they have our prefix.
fn columns(arity: usize) -> String {
    (0..=arity).map(|n| format!("onceward_{n}")).collect::<Vec<_>>().join(", ")
}

fn ask(db: &mut Db, statement: &str, lists: &[&[Value]]) -> Result<Vec<Rows>> {
    let rows = lists.iter().zip(0_i64..).map(|(list, place)| {
        std::iter::once(Cell::from(place)).chain(list.iter().map(|value| cell(value, true))).collect::<Vec<_>>()
    });
    let answers: Vec<(Option<String>,)> = db.all_over(&columns(lists[0].len()), rows, statement)?;
    Ok(answers.into_iter().map(|(objects,)| bounded(objects)).collect())
}

/// One argument that does not fit fails its whole statement, so the lists are halved until it stands alone.
fn isolate(db: &mut Db, statement: &str, lists: &[&[Value]]) -> Result<Vec<Rows>> {
    match ask(db, statement, lists) {
        Err(Error::Data(reason)) if lists.len() == 1 => Ok(vec![Err(reason)]),
        Err(Error::Data(_)) => {
            let (first, second) = lists.split_at(lists.len() / 2);
            Ok([isolate(db, statement, first)?, isolate(db, statement, second)?].concat())
        }
        answers => answers,
    }
}

/// Takes the objects with commas between, or none if they are already known to be too many.
fn bounded(objects: Option<String>) -> Rows {
    objects.filter(|objects| objects.len() <= MOST_BYTES).map(|objects| format!("[{objects}]")).ok_or_else(|| {
        format!("the answer has more than {MOST_ROWS} rows or {} KiB; narrow the query", MOST_BYTES >> 10)
    })
}
