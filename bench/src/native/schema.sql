-- The native consumer's tables. They serve one pipeline, so no index carries a pipeline's name.

CREATE TABLE records (
    event_id        text COLLATE "C" PRIMARY KEY,
    key             text COLLATE "C" NOT NULL,
    topic           text NOT NULL,
    kafka_partition int NOT NULL,
    kafka_offset    bigint NOT NULL,
    status          text NOT NULL DEFAULT 'applied',
    processed_at    timestamptz NOT NULL DEFAULT now()
);

-- The deadline, in epoch milliseconds, has no index, and pages have room, so that an update stays in its page.
CREATE TABLE states (
    key      text COLLATE "C" PRIMARY KEY,
    state    text NOT NULL,
    deadline bigint
) WITH (fillfactor = 80);

CREATE TABLE progress (
    kafka_partition int PRIMARY KEY,
    next_offset     bigint NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE outbox (
    id   bigserial PRIMARY KEY,
    key  text NOT NULL,
    body bytea NOT NULL
);

-- Onceward's views, as far as the benchmark reads them.
CREATE VIEW onceward_records AS SELECT '$pipeline' AS pipeline, * FROM records;
CREATE VIEW onceward_states AS SELECT '$pipeline' AS pipeline, key, state FROM states;
CREATE VIEW onceward_progress AS SELECT '$pipeline' AS pipeline, * FROM progress;
