ALTER TABLE wake_subscriptions ADD COLUMN name BLOB;
ALTER TABLE wake_subscriptions ADD COLUMN named_by TEXT NOT NULL DEFAULT '';
CREATE UNIQUE INDEX wake_subscriptions_name ON wake_subscriptions (name, named_by) WHERE name IS NOT NULL;
CREATE TABLE wake_history (
	subscription TEXT NOT NULL, number INTEGER NOT NULL, entry BLOB NOT NULL,
	PRIMARY KEY (subscription, number)) WITHOUT ROWID;
