ALTER TABLE wake_subscriptions ADD COLUMN name bytea, ADD COLUMN named_by text NOT NULL DEFAULT '';
CREATE UNIQUE INDEX wake_subscriptions_name ON wake_subscriptions (name, named_by) WHERE name IS NOT NULL;
CREATE TABLE wake_history (
	subscription text NOT NULL, number bigint NOT NULL, entry bytea NOT NULL, PRIMARY KEY (subscription, number));
