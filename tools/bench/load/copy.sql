-- Copies a table's rows of the posts whose ids start with one text to ids that start with another.
SET SESSION sql_log_bin = 0, transaction_isolation = 'READ-COMMITTED';

INSERT INTO {{table}} (id, {{others}})
SELECT REPLACE(id, '{{from}}', '{{to}}'), {{others}}
FROM {{table}} FORCE INDEX (PRIMARY) WHERE ns = 'posts' AND id LIKE '{{from}}%';
