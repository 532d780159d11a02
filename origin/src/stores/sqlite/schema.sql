-- Format 2, with the names of MySQL's schema, which says what each table is for.
--
-- Text is compared byte by byte. Versions and all times are microseconds since 1970, UTC.

CREATE TABLE IF NOT EXISTS settings (
  name  TEXT    NOT NULL PRIMARY KEY,
  value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS likes (
  ns       TEXT    NOT NULL,
  id       TEXT    NOT NULL,
  lane     INTEGER NOT NULL,
  visitor  INTEGER NOT NULL,
  user     TEXT    NOT NULL,
  version  INTEGER NOT NULL,
  liked    INTEGER NOT NULL,
  liked_at INTEGER NOT NULL,
  reaction INTEGER, -- both are NULL for a plain like
  amount   INTEGER,
  PRIMARY KEY (ns, id, lane, visitor, user)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_user ON likes (user, visitor, ns, liked_at, id) WHERE liked = 1;

CREATE TABLE IF NOT EXISTS lane_counts (
  ns        TEXT    NOT NULL,
  id        TEXT    NOT NULL,
  lane      INTEGER NOT NULL,
  likes     INTEGER NOT NULL DEFAULT 0,
  members   INTEGER NOT NULL DEFAULT 0,
  revision  INTEGER NOT NULL DEFAULT 0,
  reactions BLOB,
  buckets   BLOB,
  PRIMARY KEY (ns, id, lane)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS subjects (
  ns            TEXT    NOT NULL,
  id            TEXT    NOT NULL,
  base          INTEGER NOT NULL DEFAULT 0,
  likes         INTEGER NOT NULL DEFAULT 0,
  total         INTEGER AS (base + likes) STORED,
  changed_at    INTEGER NOT NULL DEFAULT (unixepoch() * 1000000),
  revision      INTEGER NOT NULL DEFAULT 0,
  base_version  INTEGER NOT NULL DEFAULT 0,
  buckets       BLOB,
  rank_1h       INTEGER NOT NULL DEFAULT 0,
  rank_24h      INTEGER NOT NULL DEFAULT 0,
  rank_7d       INTEGER NOT NULL DEFAULT 0,
  rank_30d      INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (ns, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_total ON subjects (ns, total DESC, id);
CREATE INDEX IF NOT EXISTS by_change ON subjects (changed_at);
CREATE INDEX IF NOT EXISTS with_base ON subjects (ns, id) WHERE base > 0;
CREATE INDEX IF NOT EXISTS subjects_rank_1h ON subjects (ns, rank_1h, id);
CREATE INDEX IF NOT EXISTS subjects_rank_24h ON subjects (ns, rank_24h, id);
CREATE INDEX IF NOT EXISTS subjects_rank_7d ON subjects (ns, rank_7d, id);
CREATE INDEX IF NOT EXISTS subjects_rank_30d ON subjects (ns, rank_30d, id);

CREATE TABLE IF NOT EXISTS scores (
  ns       TEXT    NOT NULL,
  id       TEXT    NOT NULL,
  total    INTEGER NOT NULL,
  score    INTEGER,
  revision INTEGER NOT NULL,
  buckets  BLOB,
  rank_1h  INTEGER NOT NULL,
  rank_24h INTEGER NOT NULL,
  rank_7d  INTEGER NOT NULL,
  rank_30d INTEGER NOT NULL,
  PRIMARY KEY (ns, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_score ON scores (ns, score DESC, id);
CREATE INDEX IF NOT EXISTS scores_rank_1h ON scores (ns, rank_1h, id);
CREATE INDEX IF NOT EXISTS scores_rank_24h ON scores (ns, rank_24h, id);
CREATE INDEX IF NOT EXISTS scores_rank_7d ON scores (ns, rank_7d, id);
CREATE INDEX IF NOT EXISTS scores_rank_30d ON scores (ns, rank_30d, id);

CREATE TABLE IF NOT EXISTS facts (
  kind       TEXT    NOT NULL,
  name       TEXT    NOT NULL,
  value      TEXT    NOT NULL,
  version    INTEGER NOT NULL,
  changed_at INTEGER NOT NULL DEFAULT (unixepoch() * 1000000),
  PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS facts_by_change ON facts (changed_at);

CREATE TABLE IF NOT EXISTS tombstones (
  version INTEGER NOT NULL,
  ns      TEXT    NOT NULL,
  id      TEXT    NOT NULL,
  lane    INTEGER NOT NULL,
  visitor INTEGER NOT NULL,
  user    TEXT    NOT NULL,
  PRIMARY KEY (version, ns, id, visitor, user)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS tombstones_by_user ON tombstones (user, visitor);

CREATE TABLE IF NOT EXISTS repairs (
  lane    INTEGER NOT NULL,
  number  INTEGER NOT NULL,
  due_at  INTEGER NOT NULL,
  records BLOB    NOT NULL,
  PRIMARY KEY (lane, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS repairs_by_lane ON repairs (lane, due_at);

CREATE TABLE IF NOT EXISTS rollups (
  lane    INTEGER NOT NULL,
  number  INTEGER NOT NULL,
  due_at  INTEGER NOT NULL,
  records BLOB    NOT NULL,
  PRIMARY KEY (lane, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS rollups_by_lane ON rollups (lane, due_at);

CREATE TABLE IF NOT EXISTS stuck_likes (
  lane    INTEGER NOT NULL,
  number  INTEGER NOT NULL,
  due_at  INTEGER NOT NULL,
  records BLOB    NOT NULL,
  PRIMARY KEY (lane, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS stuck_likes_by_lane ON stuck_likes (lane, due_at);

CREATE TABLE IF NOT EXISTS stuck_sums (
  lane    INTEGER NOT NULL,
  number  INTEGER NOT NULL,
  due_at  INTEGER NOT NULL,
  records BLOB    NOT NULL,
  PRIMARY KEY (lane, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS stuck_sums_by_lane ON stuck_sums (lane, due_at);

CREATE TABLE IF NOT EXISTS unreadable (
  lane    INTEGER NOT NULL,
  number  INTEGER NOT NULL,
  due_at  INTEGER NOT NULL,
  records BLOB    NOT NULL,
  PRIMARY KEY (lane, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS unreadable_by_lane ON unreadable (lane, due_at);

CREATE TABLE IF NOT EXISTS changes (
  lane         INTEGER NOT NULL,
  number       INTEGER NOT NULL,
  size         INTEGER NOT NULL,
  committed_at INTEGER NOT NULL,
  records      BLOB    NOT NULL,
  PRIMARY KEY (lane, number)
) STRICT;
CREATE INDEX IF NOT EXISTS changes_by_time ON changes (committed_at);

CREATE TABLE IF NOT EXISTS change_heads (
  lane   INTEGER NOT NULL PRIMARY KEY,
  number INTEGER NOT NULL
) STRICT;

-- This one has row ids, so that a search does not pass through large bodies.
CREATE TABLE IF NOT EXISTS items (
  ns   TEXT NOT NULL,
  id   TEXT NOT NULL,
  body BLOB NOT NULL,
  PRIMARY KEY (ns, id)
) STRICT;

CREATE TABLE IF NOT EXISTS jobs (
  name       TEXT NOT NULL PRIMARY KEY,
  holder     TEXT,
  held_until INTEGER,
  last_start INTEGER,
  report     TEXT
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS job_queue (
  id       TEXT    NOT NULL PRIMARY KEY,
  state    TEXT    NOT NULL,
  done     INTEGER NOT NULL,
  added_at INTEGER NOT NULL,
  body     BLOB    NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS jobs_by_state ON job_queue (state, added_at);
