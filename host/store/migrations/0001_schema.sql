-- Written once for both stores. The words in braces are filled in by the dialect (see migrate.rs).
-- Times are milliseconds since the epoch, and `processed_at` microseconds.

CREATE TABLE onceward_pipelines (
    id             {id},
    name           {name} NOT NULL UNIQUE,
    consumer_group TEXT   NOT NULL,
    -- As the host that last started it has them, in JSON.
    topics         TEXT   NOT NULL DEFAULT '[]',
    created_at     BIGINT NOT NULL,
    -- Settled when it first runs. A dry run `shares_keys` once its plugin has written to a key other than the event's.
    dry_run        BIGINT,
    shares_keys    BIGINT NOT NULL DEFAULT 0,
    -- The sum of the digests of all keys that imports have written, so the same for the same lines in any order.
    imported_keys  BIGINT NOT NULL DEFAULT 0,
    -- What the hashes of its erased keys are keyed with.
    salt           BIGINT NOT NULL DEFAULT 0,
    deployment     BIGINT,
    trial          TEXT,
    paused         TEXT,
    shed           TEXT   NOT NULL DEFAULT '[]',
    -- Records of events that occurred before this may have been pruned. It never moves back.
    horizon        BIGINT NOT NULL DEFAULT 0,
    erased_at      BIGINT NOT NULL DEFAULT 0,
    seeks          BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE onceward_plugins (
    digest {name} PRIMARY KEY,
    wasm   {bytes} NOT NULL
);

CREATE TABLE onceward_deployments (
    id            {id},
    pipeline      BIGINT NOT NULL,
    digest        {name} NOT NULL,
    name          TEXT   NOT NULL,
    version       TEXT   NOT NULL,
    state_version BIGINT NOT NULL,
    deployed_at   BIGINT NOT NULL,
    actor         TEXT   NOT NULL,
    status        TEXT   NOT NULL,
    live_at       BIGINT,
    previous      BIGINT,
    report        TEXT
);

-- A partition as a pipeline reads it. Every commit replaces `token`, and needs its predecessor's.
CREATE TABLE onceward_sources (
    id              {id},
    pipeline        BIGINT NOT NULL,
    topic           {name} NOT NULL,
    kafka_partition BIGINT NOT NULL,
    token           BIGINT NOT NULL,
    next_offset     BIGINT,
    origin          TEXT,
    stopped         TEXT,
    owner           TEXT,
    UNIQUE (pipeline, topic, kafka_partition)
) {updated};

-- How far each partition is archived. While a batch's files are being written, `planned_offset` is its end.
CREATE TABLE onceward_archive (
    topic           {name} NOT NULL,
    kafka_partition BIGINT NOT NULL,
    generation      BIGINT NOT NULL,
    next_offset     BIGINT NOT NULL,
    planned_offset  BIGINT,
    origin          TEXT   NOT NULL,
    stopped         TEXT,
    token           BIGINT NOT NULL,
    PRIMARY KEY (topic, kafka_partition)
) {updated};

-- The idempotency table. Its primary key decides what is a duplicate, and it has no other index.
CREATE TABLE onceward_events (
    pipeline     BIGINT NOT NULL,
    source       BIGINT NOT NULL,
    kafka_offset BIGINT NOT NULL,
    deployment   BIGINT NOT NULL,
    processed_at BIGINT NOT NULL,
    digest       BIGINT NOT NULL,
    occurred_at  BIGINT NOT NULL,
    -- Of its one attempt. Null if its attempts are in onceward_attempts.
    duration_us  BIGINT,
    event_id     {name} NOT NULL,
    key          {name} NOT NULL,
    status       TEXT   NOT NULL,
    PRIMARY KEY (pipeline, event_id)
) {clustered};

CREATE TABLE onceward_business_keys (
    pipeline     BIGINT NOT NULL,
    digest       BIGINT NOT NULL,
    business_key {name} NOT NULL,
    PRIMARY KEY (pipeline, business_key)
) {clustered};

-- Every delivery and attempt but the clean first try, for which the event's own row stands.
CREATE TABLE onceward_attempts (
    pipeline     BIGINT NOT NULL,
    source       BIGINT NOT NULL,
    kafka_offset BIGINT NOT NULL,
    deployment   BIGINT NOT NULL,
    attempt      BIGINT NOT NULL,
    processed_at BIGINT NOT NULL,
    duration_us  BIGINT NOT NULL,
    event_id     {name} NOT NULL,
    key          {name} NOT NULL,
    status       TEXT   NOT NULL,
    code         TEXT,
    reason       TEXT
);
CREATE INDEX onceward_attempts_by_event ON onceward_attempts (pipeline, event_id);

CREATE TABLE onceward_keys (
    pipeline       BIGINT NOT NULL,
    version        BIGINT NOT NULL,
    changes        BIGINT NOT NULL,
    inbox_start    BIGINT NOT NULL,
    inbox_end      BIGINT NOT NULL,
    state_version  BIGINT,
    wake_wall      BIGINT,
    wake_caught_up BIGINT,
    key            {name} NOT NULL,
    state          TEXT,
    timers         TEXT,
    PRIMARY KEY (pipeline, key)
) {updated} {clustered};

-- Since when a key has had this version, as far as the sweeps for `state_lifetime` have seen. No commit writes here.
CREATE TABLE onceward_quiet_keys (
    pipeline BIGINT NOT NULL,
    version  BIGINT NOT NULL,
    since    BIGINT NOT NULL,
    key      {name} NOT NULL,
    PRIMARY KEY (pipeline, key)
) {clustered};

-- Unfinished events, and those that are or once were dead letters. `life` is the whole story, as JSON; the columns
-- from `live` to `failed_at` repeat the parts of it that queries need.
CREATE TABLE onceward_items (
    id           {id},
    pipeline     BIGINT NOT NULL,
    key          {name} NOT NULL,
    seq          BIGINT NOT NULL,
    event_id     {name} NOT NULL,
    life         TEXT   NOT NULL,
    live         BIGINT NOT NULL,
    waits_for    TEXT,
    received_at  BIGINT NOT NULL,
    attempts     BIGINT NOT NULL,
    standing     TEXT,
    code         TEXT,
    reason       TEXT,
    failed_at    BIGINT,
    source       BIGINT NOT NULL,
    kafka_offset BIGINT NOT NULL,
    kafka_time   BIGINT NOT NULL,
    kafka_key    {bytes},
    headers      {bytes},
    body         {bytes},
    UNIQUE (pipeline, key, seq)
);
CREATE INDEX onceward_items_waiting ON onceward_items (pipeline, waits_for, received_at) WHERE waits_for IS NOT NULL;
CREATE INDEX onceward_items_dead ON onceward_items (pipeline, standing, id) WHERE standing IS NOT NULL;
-- Counts dead letters by code, and finds those of a rare one, without reading their rows.
CREATE INDEX onceward_items_by_code ON onceward_items (pipeline, standing, code, id, failed_at)
    WHERE standing IS NOT NULL;

CREATE TABLE onceward_hints (
    id     {id},
    source BIGINT NOT NULL,
    clock  BIGINT NOT NULL,
    due    BIGINT NOT NULL,
    keys   TEXT   NOT NULL
);
CREATE INDEX onceward_hints_due ON onceward_hints (source, clock, due);

-- A command is for an `item` or for a `key`. It waits until it is `due`, which is how a job keeps to its rate. A repair
-- has the version that the key is `expected` to have, and what to set.
CREATE TABLE onceward_commands (
    id            {id},
    source        BIGINT NOT NULL,
    action        TEXT   NOT NULL,
    job           TEXT   NOT NULL,
    due           BIGINT NOT NULL,
    item          BIGINT UNIQUE,
    correction    TEXT,
    key           {name},
    expected      BIGINT,
    state_version BIGINT,
    state         TEXT,
    timers        TEXT
);
CREATE INDEX onceward_commands_by_source ON onceward_commands (source, due);

-- `key` is kept only until it has been blanked everywhere else, and its `hash` for good. `found` counts what there was
-- of it, in JSON.
CREATE TABLE onceward_erasures (
    pipeline    BIGINT NOT NULL,
    erased_at   BIGINT NOT NULL,
    finished_at BIGINT,
    id          {name} NOT NULL,
    key         {name},
    hash        {name} NOT NULL,
    found       TEXT   NOT NULL,
    PRIMARY KEY (pipeline, id)
);
CREATE INDEX onceward_erasures_by_hash ON onceward_erasures (pipeline, hash);
CREATE INDEX onceward_erasures_unfinished ON onceward_erasures (pipeline, key) WHERE key IS NOT NULL;

-- A row is a parcel of `count` messages (see parcel.rs), which have these `slots`. Those in `sending` were last tried
-- in the transactional `send`. `owners` are the keys whose events gave rise to them. A message that Kafka has `refused`
-- gets a parcel of its own, which `is_retried` once an operator has given it back.
CREATE TABLE onceward_outbox (
    id         {id},
    pipeline   BIGINT  NOT NULL,
    created_at BIGINT  NOT NULL,
    count      BIGINT  NOT NULL,
    slots      BIGINT  NOT NULL,
    sending    BIGINT,
    send       BIGINT,
    is_retried BIGINT,
    stream     TEXT    NOT NULL,
    topic      TEXT    NOT NULL,
    refused    TEXT,
    owners     {bytes} NOT NULL,
    messages   {bytes} NOT NULL
) {roomy};
CREATE INDEX onceward_outbox_unsent ON onceward_outbox (pipeline, stream, id, count) WHERE refused IS NULL;
CREATE INDEX onceward_outbox_refused ON onceward_outbox (pipeline, id) WHERE refused IS NOT NULL;

-- `seen_at` is when a host last saw the condition. `announced` is 1 once the webhook knows that it fired, and no host
-- sends the row's next news before `send_at`.
CREATE TABLE onceward_alerts (
    id          {id},
    pipeline    BIGINT NOT NULL,
    name        TEXT   NOT NULL,
    subject     TEXT   NOT NULL,
    summary     TEXT   NOT NULL,
    fired_at    BIGINT NOT NULL,
    seen_at     BIGINT NOT NULL,
    resolved_at BIGINT,
    announced   BIGINT NOT NULL DEFAULT 0,
    failures    BIGINT NOT NULL DEFAULT 0,
    send_at     BIGINT NOT NULL DEFAULT 0
) {updated};
CREATE UNIQUE INDEX onceward_alerts_firing ON onceward_alerts (pipeline, name, subject) WHERE resolved_at IS NULL;

CREATE TABLE onceward_leases (
    pipeline   BIGINT NOT NULL,
    stream     TEXT   NOT NULL,
    holder     BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (pipeline, stream)
);

-- What each host last said of each of its pipelines, as JSON.
CREATE TABLE onceward_heartbeats (
    pipeline BIGINT NOT NULL,
    beat_at  BIGINT NOT NULL,
    host     {name} NOT NULL,
    report   TEXT   NOT NULL,
    PRIMARY KEY (pipeline, host)
) {updated};

CREATE TABLE onceward_log (
    id        {id},
    logged_at BIGINT NOT NULL,
    actor     TEXT   NOT NULL,
    pipeline  TEXT,
    action    TEXT   NOT NULL,
    reason    TEXT,
    detail    TEXT
);
CREATE INDEX onceward_log_by_pipeline ON onceward_log (pipeline, id);

CREATE TABLE onceward_tokens (
    name       {name} PRIMARY KEY,
    digest     {name} NOT NULL UNIQUE,
    roles      TEXT   NOT NULL,
    made_by    TEXT   NOT NULL,
    holder     TEXT   NOT NULL,
    created_at BIGINT NOT NULL,
    revoked_at BIGINT
);

-- `body` is kept only while the request is pending.
CREATE TABLE onceward_approvals (
    id         {id},
    status     TEXT   NOT NULL,
    pipeline   TEXT   NOT NULL,
    proposal   TEXT   NOT NULL,
    asked_at   BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    decided_by TEXT,
    decided_at BIGINT,
    answer     TEXT,
    body       {bytes}
);

-- Each change to a list raises its `version` and draws a new `stamp`. A restored backup uses a version again, but
-- never a stamp.
CREATE TABLE onceward_lists (
    id      {id},
    name    {name} NOT NULL UNIQUE,
    version BIGINT NOT NULL,
    stamp   BIGINT NOT NULL,
    entries BIGINT NOT NULL
);

CREATE TABLE onceward_list_entries (
    list  BIGINT NOT NULL,
    value {name} NOT NULL,
    PRIMARY KEY (list, value)
) {clustered};

-- A list's latest changes since it was replaced, so that hosts need not load it again for each.
CREATE TABLE onceward_list_changes (
    list    BIGINT NOT NULL,
    version BIGINT NOT NULL,
    stamp   BIGINT NOT NULL,
    added   TEXT,
    PRIMARY KEY (list, version)
) {clustered};

-- The users' views. A key that starts with `\-` stands for "no key" or an erased one, and an event id that starts with `\+` is the
-- host's own record of an event whose id was taken (see Name in the engine).

CREATE VIEW onceward_records AS
SELECT p.name AS pipeline, e.event_id, CASE WHEN substr(e.key, 1, 2) <> '\-' THEN e.key END AS key,
       s.topic, s.kafka_partition, e.kafka_offset, e.status, d.version AS plugin_version,
       {time e.processed_at} AS processed_at, {time e.occurred_at * 1000} AS occurred_at
FROM onceward_events e
JOIN onceward_pipelines p ON p.id = e.pipeline
LEFT JOIN onceward_sources s ON s.id = e.source
LEFT JOIN onceward_deployments d ON d.id = e.deployment
WHERE substr(e.event_id, 1, 2) <> '\+';

CREATE VIEW onceward_audit AS
SELECT p.name AS pipeline, a.event_id, CASE WHEN substr(a.key, 1, 2) <> '\-' THEN a.key END AS key,
       s.topic, s.kafka_partition, a.kafka_offset, a.status, d.version AS plugin_version,
       {time a.processed_at} AS processed_at, p.consumer_group, a.attempt, a.duration_us, a.code, a.reason
FROM (
    SELECT pipeline, source, kafka_offset, deployment, CAST(1 AS BIGINT) AS attempt, processed_at, duration_us,
           event_id, key, status, CAST(NULL AS TEXT) AS code, CAST(NULL AS TEXT) AS reason
    FROM onceward_events WHERE duration_us IS NOT NULL
    UNION ALL
    SELECT * FROM onceward_attempts
) a
JOIN onceward_pipelines p ON p.id = a.pipeline
LEFT JOIN onceward_sources s ON s.id = a.source
LEFT JOIN onceward_deployments d ON d.id = a.deployment;

CREATE VIEW onceward_states AS
SELECT p.name AS pipeline, k.key, k.state, k.state_version
FROM onceward_keys k
JOIN onceward_pipelines p ON p.id = k.pipeline
WHERE k.state IS NOT NULL;

CREATE VIEW onceward_dead_letters AS
SELECT p.name AS pipeline, i.id, i.event_id, CASE WHEN substr(i.key, 1, 2) <> '\-' THEN i.key END AS key,
       s.topic, s.kafka_partition, i.kafka_offset, i.body, i.code, i.reason, i.attempts,
       {time i.failed_at * 1000} AS failed_at, i.standing AS status
FROM onceward_items i
JOIN onceward_pipelines p ON p.id = i.pipeline
JOIN onceward_sources s ON s.id = i.source
WHERE i.standing IS NOT NULL;

CREATE VIEW onceward_progress AS
SELECT p.name AS pipeline, s.topic, s.kafka_partition, s.next_offset
FROM onceward_sources s
JOIN onceward_pipelines p ON p.id = s.pipeline
WHERE s.next_offset IS NOT NULL;

CREATE VIEW onceward_operations AS
SELECT {time logged_at * 1000} AS at, actor, pipeline, action, reason, detail FROM onceward_log;
