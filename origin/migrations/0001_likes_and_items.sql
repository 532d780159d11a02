-- Names are VARBINARY because every text collation treats some different ids as equal.
-- Versions and liked_at are microseconds since 1970, UTC.

CREATE TABLE IF NOT EXISTS settings (
  name  VARCHAR(32) NOT NULL PRIMARY KEY,
  value BIGINT      NOT NULL
);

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
  PRIMARY KEY (ns, id, lane, visitor, user),
  KEY by_user (user, visitor, liked, ns, liked_at, id)
);

-- Whoever changes rows of `likes` locks their lane's row here first, since a row that is missing cannot be locked.
CREATE TABLE IF NOT EXISTS like_counts (
  ns      VARBINARY(32)     NOT NULL,
  id      VARBINARY(512)    NOT NULL,
  lane    SMALLINT UNSIGNED NOT NULL,
  likes   BIGINT            NOT NULL DEFAULT 0,
  members BIGINT            NOT NULL DEFAULT 0, -- tombstones included
  PRIMARY KEY (ns, id, lane)
);

CREATE TABLE IF NOT EXISTS subjects (
  ns         VARBINARY(32)  NOT NULL,
  id         VARBINARY(512) NOT NULL,
  base       BIGINT         NOT NULL DEFAULT 0, -- an imported total that has no users
  likes      BIGINT         NOT NULL DEFAULT 0,
  total      BIGINT AS (base + likes) STORED NOT NULL,
  changed_at DATETIME(6)    NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
  PRIMARY KEY (ns, id),
  KEY by_total (ns, total DESC, id),
  KEY by_change (changed_at)
);

-- Unlikes in the order in which they expire. An index on `likes` would make every like pay for it.
CREATE TABLE IF NOT EXISTS tombstones (
  version BIGINT UNSIGNED NOT NULL,
  ns      VARBINARY(32)   NOT NULL,
  id      VARBINARY(512)  NOT NULL,
  visitor BOOLEAN         NOT NULL,
  user    VARBINARY(128)  NOT NULL,
  PRIMARY KEY (version, ns, id, visitor, user)
);

-- What MySQL has committed and Redis may lack.
CREATE TABLE IF NOT EXISTS repairs (
  number BIGINT UNSIGNED   NOT NULL AUTO_INCREMENT PRIMARY KEY,
  lane   SMALLINT UNSIGNED NOT NULL,
  due_at DATETIME(6)       NOT NULL,
  body   MEDIUMBLOB        NOT NULL,
  KEY by_lane (lane, due_at)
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
);
