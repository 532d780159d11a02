-- Takes the tables from format 2 back to format 1, with all that has been written since the upgrade.
-- Stop every origin and run `seawall migrate --redis off` first: see "Going back" in docs/runbook.md.
--
--   mysql seawall <deploy/back-to-format-1.sql
--
-- Format 1 knows no reactions, aliases or bans: every reaction becomes a plain like, and the rest is dropped.
-- If this is cut off, run `seawall migrate`, which makes format 2 whole again, and start over.

-- The client stops at the first error, and MySQL's message names the constraint.
CREATE TEMPORARY TABLE preconditions (
  is_settled BOOLEAN NOT NULL,
  CONSTRAINT `first run: seawall migrate --redis off` CHECK (is_settled = TRUE)
);
INSERT INTO preconditions
  SELECT COUNT(*) = 2 AND NOT EXISTS (SELECT 1 FROM rollups) AND NOT EXISTS (SELECT 1 FROM stuck_sums)
    AND NOT EXISTS (SELECT 1 FROM stuck_likes) AND NOT EXISTS (SELECT 1 FROM unreadable)
  FROM settings WHERE (name, value) IN (('schema', 2), ('redis', 0));

-- From here until the last step, neither release can start.
UPDATE settings SET value = 1 WHERE name = 'schema';

-- `subjects` goes first: its sums follow the slices only while its revisions are not ahead of theirs.
ALTER TABLE subjects DROP revision, DROP base_version, DROP buckets,
  DROP KEY rank_1h, DROP rank_1h, DROP KEY rank_24h, DROP rank_24h,
  DROP KEY rank_7d, DROP rank_7d, DROP KEY rank_30d, DROP rank_30d;
ALTER TABLE lane_counts DROP revision, DROP reactions, DROP buckets;
ALTER TABLE likes DROP reaction, DROP amount;
ALTER TABLE tombstones DROP KEY by_user, DROP lane;
RENAME TABLE lane_counts TO like_counts;

-- Redis holds none of Seawall's keys now, so there is nothing in it to repair.
DROP TABLE repairs, rollups, stuck_likes, stuck_sums, unreadable, scores, facts, job_queue, origins,
  changes, change_heads;
CREATE TABLE repairs (
  number BIGINT UNSIGNED   NOT NULL AUTO_INCREMENT PRIMARY KEY,
  lane   SMALLINT UNSIGNED NOT NULL,
  due_at DATETIME(6)       NOT NULL,
  body   MEDIUMBLOB        NOT NULL,
  KEY by_lane (lane, due_at)
);

-- This lifts the fence.
START TRANSACTION;
DELETE FROM settings WHERE name IN ('lanes', 'redis');
UPDATE settings SET name = 'lanes' WHERE name = 'lane_count';
COMMIT;
