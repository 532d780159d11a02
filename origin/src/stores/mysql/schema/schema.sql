-- Format 2. Every table that a like writes to has its lane, and a transaction needs to be atomic in one lane only.
-- deploy/vschema.json says how Vitess shards each table.
-- MySQL cannot roll DDL back, so this is safe to run twice.
--
-- Names are VARBINARY because every text collation treats some different ids as equal.
-- Versions and liked_at are microseconds since 1970, UTC.

CREATE TABLE IF NOT EXISTS settings (
  name  VARCHAR(32) NOT NULL PRIMARY KEY,
  value BIGINT      NOT NULL
);

-- An origin of format 1 accepts any later schema, but refuses to start with a number of lanes that is not its own.
INSERT IGNORE INTO settings (name, value) VALUES ('lanes', 0);

-- One register for each subject and user. An unlike stays as a tombstone, with liked = 0.
CREATE TABLE IF NOT EXISTS likes (
  ns       VARBINARY(32)     NOT NULL,
  id       VARBINARY(512)    NOT NULL,
  lane     SMALLINT UNSIGNED NOT NULL,
  visitor  BOOLEAN           NOT NULL,
  user     VARBINARY(128)    NOT NULL,
  version  BIGINT UNSIGNED   NOT NULL,
  liked    BOOLEAN           NOT NULL,
  liked_at BIGINT UNSIGNED   NOT NULL,
  reaction TINYINT UNSIGNED  NULL, -- both are NULL for a plain like, and then take no room
  amount   TINYINT UNSIGNED  NULL,
  PRIMARY KEY (ns, id, lane, visitor, user),
  KEY by_user (user, visitor, liked, ns, liked_at, id)
);

-- Each slice's tally. Whoever changes rows of `likes` locks it first, since a row that is missing cannot be locked.
CREATE TABLE IF NOT EXISTS lane_counts (
  ns        VARBINARY(32)     NOT NULL,
  id        VARBINARY(512)    NOT NULL,
  lane      SMALLINT UNSIGNED NOT NULL,
  likes     BIGINT            NOT NULL DEFAULT 0,
  members   BIGINT            NOT NULL DEFAULT 0, -- tombstones included
  revision  BIGINT UNSIGNED   NOT NULL DEFAULT 0,
  reactions VARBINARY(4096)   NULL,
  buckets   BLOB              NULL, -- when its recent likes were made
  PRIMARY KEY (ns, id, lane)
);

-- The roll-up of `lane_counts`, which it trails, and the base, which is a register. An alias's base stays in its own
-- row: its `likes` takes that off again, and the `likes` of the subject that it stands for adds it.
CREATE TABLE IF NOT EXISTS subjects (
  ns           VARBINARY(32)   NOT NULL,
  id           VARBINARY(512)  NOT NULL,
  base         BIGINT          NOT NULL DEFAULT 0, -- an imported total that has no users
  likes        BIGINT          NOT NULL DEFAULT 0,
  total        BIGINT AS (base + likes) STORED /*!80000 NOT NULL */, -- MariaDB skips this comment
  changed_at   DATETIME(6)     NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
  revision     BIGINT UNSIGNED NOT NULL DEFAULT 0,
  base_version BIGINT UNSIGNED NOT NULL DEFAULT 0,
  buckets      BLOB            NULL,
  rank_1h      BIGINT          NOT NULL DEFAULT 0,
  rank_24h     BIGINT          NOT NULL DEFAULT 0,
  rank_7d      BIGINT          NOT NULL DEFAULT 0,
  rank_30d     BIGINT          NOT NULL DEFAULT 0,
  PRIMARY KEY (ns, id),
  KEY by_total (ns, total DESC, id),
  KEY by_change (changed_at),
  KEY rank_1h (ns, rank_1h, id),
  KEY rank_24h (ns, rank_24h, id),
  KEY rank_7d (ns, rank_7d, id),
  KEY rank_30d (ns, rank_30d, id)
);

-- The same roll-up by score, for the namespaces that have reactions.
CREATE TABLE IF NOT EXISTS scores (
  ns       VARBINARY(32)   NOT NULL,
  id       VARBINARY(512)  NOT NULL,
  total    BIGINT          NOT NULL,
  score    BIGINT          NULL, -- NULL if nobody likes it
  revision BIGINT UNSIGNED NOT NULL,
  buckets  BLOB            NULL,
  rank_1h  BIGINT          NOT NULL,
  rank_24h BIGINT          NOT NULL,
  rank_7d  BIGINT          NOT NULL,
  rank_30d BIGINT          NOT NULL,
  PRIMARY KEY (ns, id),
  KEY by_score (ns, score DESC, id),
  KEY rank_1h (ns, rank_1h, id),
  KEY rank_24h (ns, rank_24h, id),
  KEY rank_7d (ns, rank_7d, id),
  KEY rank_30d (ns, rank_30d, id)
);

-- Aliases, bans, erasures and the names of reactions. Every origin follows it by `changed_at`.
CREATE TABLE IF NOT EXISTS facts (
  kind       VARBINARY(16)   NOT NULL,
  name       VARBINARY(600)  NOT NULL,
  value      VARBINARY(600)  NOT NULL,
  version    BIGINT UNSIGNED NOT NULL,
  changed_at DATETIME(6)     NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
  PRIMARY KEY (kind, name),
  KEY by_change (changed_at)
);

-- Unlikes in the order in which they expire. An index on `likes` would make every like pay for it.
CREATE TABLE IF NOT EXISTS tombstones (
  version BIGINT UNSIGNED   NOT NULL,
  ns      VARBINARY(32)     NOT NULL,
  id      VARBINARY(512)    NOT NULL,
  lane    SMALLINT UNSIGNED NOT NULL,
  visitor BOOLEAN           NOT NULL,
  user    VARBINARY(128)    NOT NULL,
  PRIMARY KEY (version, ns, id, visitor, user),
  KEY by_user (user, visitor)
);

-- What has been committed here, and Redis may lack.
CREATE TABLE IF NOT EXISTS repairs (
  lane    SMALLINT UNSIGNED NOT NULL,
  number  BIGINT UNSIGNED   NOT NULL,
  due_at  DATETIME(6)       NOT NULL,
  records MEDIUMBLOB        NOT NULL,
  PRIMARY KEY (lane, number),
  KEY by_lane (lane, due_at)
);

-- The subjects whose sums are behind their slices.
CREATE TABLE IF NOT EXISTS rollups LIKE repairs;

-- Set aside: acknowledged likes and sums that keep failing to commit, and rows that the running release cannot read.
CREATE TABLE IF NOT EXISTS stuck_likes LIKE repairs;
CREATE TABLE IF NOT EXISTS stuck_sums LIKE repairs;
CREATE TABLE IF NOT EXISTS unreadable LIKE repairs;

-- Each lane's log of the writes that won, and the number of its last write.
CREATE TABLE IF NOT EXISTS changes (
  lane         SMALLINT UNSIGNED NOT NULL,
  number       BIGINT UNSIGNED   NOT NULL, -- of the row's last write
  size         SMALLINT UNSIGNED NOT NULL, -- how many it has
  committed_at DATETIME(6)       NOT NULL,
  records      MEDIUMBLOB        NOT NULL,
  PRIMARY KEY (lane, number),
  KEY by_time (committed_at)
);

CREATE TABLE IF NOT EXISTS change_heads (
  lane   SMALLINT UNSIGNED NOT NULL PRIMARY KEY,
  number BIGINT UNSIGNED   NOT NULL
);

-- The body is bytes, because a JSON column would rewrite the document.
CREATE TABLE IF NOT EXISTS items (
  ns   VARBINARY(32)  NOT NULL,
  id   VARBINARY(512) NOT NULL,
  body MEDIUMBLOB     NOT NULL,
  PRIMARY KEY (ns, id)
);

-- Work that one origin at a time does for all.
CREATE TABLE IF NOT EXISTS jobs (
  name       VARCHAR(64) NOT NULL PRIMARY KEY,
  holder     CHAR(16)    NULL,
  held_until DATETIME(6) NULL,
  last_start DATETIME(6) NULL, -- of the last run that finished
  report     TEXT        NULL
) DEFAULT CHARSET = utf8mb4;

-- What each origin is doing, for the dashboard, while there is no Redis to hold that.
CREATE TABLE IF NOT EXISTS origins (
  name    VARBINARY(16) NOT NULL PRIMARY KEY,
  seen_at DATETIME(6)   NOT NULL,
  report  BLOB          NOT NULL
);

-- Merges, bans and the other jobs that were asked for.
CREATE TABLE IF NOT EXISTS job_queue (
  id       VARBINARY(16)   NOT NULL PRIMARY KEY,
  state    VARBINARY(8)    NOT NULL,
  done     BIGINT UNSIGNED NOT NULL,
  added_at BIGINT UNSIGNED NOT NULL,
  body     BLOB            NOT NULL,
  KEY by_state (state, added_at)
);
