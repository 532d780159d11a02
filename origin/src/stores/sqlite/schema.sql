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
  alias         TEXT    NOT NULL DEFAULT '',
  alias_version INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (ns, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_total ON subjects (ns, total DESC, id);
CREATE INDEX IF NOT EXISTS by_change ON subjects (changed_at);
CREATE INDEX IF NOT EXISTS with_base ON subjects (ns, id) WHERE base > 0;

CREATE TABLE IF NOT EXISTS bans (
  lane    INTEGER NOT NULL,
  visitor INTEGER NOT NULL,
  user    TEXT    NOT NULL,
  banned  INTEGER NOT NULL,
  version INTEGER NOT NULL,
  PRIMARY KEY (lane, visitor, user)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS tombstones (
  version INTEGER NOT NULL,
  ns      TEXT    NOT NULL,
  id      TEXT    NOT NULL,
  lane    INTEGER NOT NULL,
  visitor INTEGER NOT NULL,
  user    TEXT    NOT NULL,
  PRIMARY KEY (version, ns, id, visitor, user)
) STRICT, WITHOUT ROWID;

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
  committed_at INTEGER NOT NULL,
  records      BLOB    NOT NULL,
  PRIMARY KEY (lane, number)
) STRICT, WITHOUT ROWID;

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
