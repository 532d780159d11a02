-- Fills the tables of format 1 with @subjects subjects, in key order. They start with one subject, which everyone
-- likes: the release has put each of those users in a lane, and here they are used again.

CREATE TABLE people (n INT PRIMARY KEY, lane SMALLINT UNSIGNED, user VARBINARY(128))
  SELECT ROW_NUMBER() OVER (ORDER BY lane, user) - 1 AS n, lane, user FROM likes;
SELECT COUNT(*), FLOOR(UNIX_TIMESTAMP() * 1000000) FROM people INTO @people, @now;

-- Of 10,000 subjects, one has 25,800 rows, 99 have 300, and the rest have 5. That makes 105,000.
SET cte_max_recursion_depth = @subjects;
CREATE TABLE posts (n INT PRIMARY KEY, size INT)
  WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < @subjects)
  SELECT n, CASE WHEN n % 10000 = 0 THEN 25800 WHEN n % 100 = 0 THEN 300 ELSE 5 END AS size FROM numbers;
CREATE TABLE places (size INT, place INT, PRIMARY KEY (size, place))
  SELECT size, n AS place FROM (SELECT DISTINCT size FROM posts) AS sizes JOIN people ON n < size;

TRUNCATE likes;
TRUNCATE like_counts;
TRUNCATE subjects;
ALTER TABLE likes DROP KEY by_user;

-- One row in 21 is an unlike. The times are spread over the last 20 days, so that no tombstone is due to expire.
INSERT INTO likes (ns, id, lane, visitor, user, version, liked, liked_at)
  SELECT STRAIGHT_JOIN 'posts', CONCAT('post-', LPAD(posts.n, 8, '0')), lane, FALSE, user,
    @now - CRC32(posts.n * 100000 + place) * 400, (posts.n * 5 + place) % 21 > 0,
    @now - CRC32(posts.n * 100000 + place) * 400
  FROM posts FORCE INDEX (PRIMARY)
    JOIN places ON places.size = posts.size
    JOIN people ON people.n = place * (@people DIV posts.size) + CRC32(posts.n) % (@people DIV posts.size);

INSERT INTO like_counts SELECT ns, id, lane, SUM(liked), COUNT(*) FROM likes GROUP BY ns, id, lane;
INSERT INTO subjects (ns, id, likes, changed_at)
  SELECT ns, id, SUM(likes), NOW(6) - INTERVAL 1 DAY FROM like_counts GROUP BY ns, id;
INSERT INTO tombstones SELECT version, ns, id, visitor, user FROM likes WHERE NOT liked ORDER BY version;
ALTER TABLE likes ADD KEY by_user (user, visitor, liked, ns, liked_at, id);

TRUNCATE repairs;
DROP TABLE people, posts, places;
