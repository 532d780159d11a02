-- The tables whose primary key starts with a subject, and the columns that an insert sets besides `id`.
SELECT table_name AS `table`, GROUP_CONCAT(CONCAT('`', column_name, '`')) AS others
FROM information_schema.columns
WHERE table_schema = DATABASE() AND column_name <> 'id' AND generation_expression = '' AND table_name IN (
  SELECT table_name FROM information_schema.statistics
  WHERE table_schema = DATABASE() AND index_name = 'PRIMARY' AND column_name = 'id' AND seq_in_index = 2
)
GROUP BY table_name;
