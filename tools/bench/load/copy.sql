-- Copies the rows of the posts whose ids start with one text to ids that start with another.
SET SESSION sql_log_bin = 0, transaction_isolation = 'READ-COMMITTED';

INSERT INTO likes (ns, id, lane, visitor, user, version, liked, liked_at)
SELECT ns, REPLACE(id, '{{from}}', '{{to}}'), lane, visitor, user, version, liked, liked_at
FROM likes FORCE INDEX (PRIMARY) WHERE ns = 'posts' AND id LIKE '{{from}}%';

INSERT INTO like_counts (ns, id, lane, likes, members)
SELECT ns, REPLACE(id, '{{from}}', '{{to}}'), lane, likes, members
FROM like_counts WHERE ns = 'posts' AND id LIKE '{{from}}%';

INSERT INTO subjects (ns, id, likes, changed_at)
SELECT ns, REPLACE(id, '{{from}}', '{{to}}'), likes, changed_at
FROM subjects FORCE INDEX (PRIMARY) WHERE ns = 'posts' AND id LIKE '{{from}}%';
