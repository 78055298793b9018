CREATE TABLE wake_log (head INTEGER NOT NULL, dropped INTEGER NOT NULL, clock_ahead INTEGER NOT NULL);
INSERT INTO wake_log VALUES (0, 0, 0);
CREATE TABLE wake_events (
	seq INTEGER PRIMARY KEY, identity BLOB NOT NULL UNIQUE, id BLOB NOT NULL, type BLOB NOT NULL,
	source BLOB NOT NULL, subject BLOB, received INTEGER NOT NULL, json BLOB NOT NULL);
CREATE INDEX wake_events_type ON wake_events (substr(type, 1, 256));
CREATE INDEX wake_events_source ON wake_events (substr(source, 1, 256));
CREATE INDEX wake_events_subject ON wake_events (substr(subject, 1, 256)) WHERE subject IS NOT NULL;
CREATE TABLE wake_subscriptions (
	id TEXT PRIMARY KEY, owner TEXT NOT NULL, token_hash TEXT NOT NULL, pushing INTEGER NOT NULL,
	settled INTEGER NOT NULL, revision INTEGER NOT NULL, state BLOB NOT NULL);
CREATE INDEX wake_subscriptions_owner ON wake_subscriptions (owner, id);
CREATE INDEX wake_subscriptions_token ON wake_subscriptions (token_hash);
CREATE TABLE wake_dead_letters (
	subscription TEXT NOT NULL, seq INTEGER NOT NULL, skipped_at INTEGER NOT NULL, skipped_by TEXT NOT NULL,
	reason BLOB, json BLOB NOT NULL, PRIMARY KEY (subscription, seq));
CREATE TABLE wake_keys (id TEXT PRIMARY KEY, token_hash TEXT NOT NULL UNIQUE, state BLOB NOT NULL);
