-- A post with a million likes that Redis does not hold, for a site with one lane.
SET SESSION sql_log_bin = 0, unique_checks = 0;

INSERT INTO likes (ns, id, lane, visitor, user, version, liked, liked_at)
WITH RECURSIVE thousand (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM thousand WHERE n < 999)
SELECT 'posts', 'viral', 0, FALSE, CONCAT('u', 1000000 + 1000 * high.n + low.n) AS user, 1, TRUE, 1
FROM thousand AS high, thousand AS low
ORDER BY 1000 * high.n + low.n;

INSERT INTO lane_counts (ns, id, lane, likes, members, revision) VALUES ('posts', 'viral', 0, 1000000, 1000000, 1);
INSERT INTO subjects (ns, id, likes, revision) VALUES ('posts', 'viral', 1000000, 1);
