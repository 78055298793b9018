-- Text that clients choose is bytea, because text and jsonb refuse U+0000.
CREATE TABLE wake_schema (version integer NOT NULL);
INSERT INTO wake_schema VALUES (0);
CREATE TABLE wake_log (
	one boolean PRIMARY KEY DEFAULT true CHECK (one),
	head bigint NOT NULL, dropped bigint NOT NULL, clock_ahead bigint NOT NULL);
INSERT INTO wake_log VALUES (true, 0, 0, 0);
CREATE TABLE wake_events (
	seq bigint PRIMARY KEY, identity bytea NOT NULL UNIQUE, id bytea NOT NULL, type bytea NOT NULL,
	source bytea NOT NULL, subject bytea, received bigint NOT NULL, json bytea NOT NULL);
CREATE INDEX wake_events_type ON wake_events (substr(type, 1, 256), seq);
CREATE INDEX wake_events_source ON wake_events (substr(source, 1, 256), seq);
CREATE INDEX wake_events_subject ON wake_events (substr(subject, 1, 256), seq) WHERE subject IS NOT NULL;
CREATE TABLE wake_subscriptions (
	id text COLLATE "C" PRIMARY KEY, owner text NOT NULL, token_hash text NOT NULL, pushing boolean NOT NULL,
	settled bigint NOT NULL, revision bigint NOT NULL, state bytea NOT NULL);
CREATE INDEX wake_subscriptions_owner ON wake_subscriptions (owner, id);
CREATE INDEX wake_subscriptions_token ON wake_subscriptions (token_hash);
CREATE TABLE wake_dead_letters (
	subscription text NOT NULL, seq bigint NOT NULL, skipped_at bigint NOT NULL, skipped_by text NOT NULL,
	reason bytea, json bytea NOT NULL, PRIMARY KEY (subscription, seq));
CREATE TABLE wake_keys (id text COLLATE "C" PRIMARY KEY, token_hash text NOT NULL UNIQUE, state bytea NOT NULL);
