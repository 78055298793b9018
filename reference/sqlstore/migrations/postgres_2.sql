-- server names the PostgreSQL server and table that last wrote, and resumed the position from which they went on.
ALTER TABLE wake_log ADD COLUMN server text NOT NULL DEFAULT '', ADD COLUMN resumed bigint NOT NULL DEFAULT 0;
