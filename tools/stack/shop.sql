-- A site's own table, which the `goods` namespace reads through a SQL source.
CREATE TABLE IF NOT EXISTS goods (
    id    VARCHAR(64) PRIMARY KEY,
    name  TEXT,
    price DECIMAL(10, 2)
);

INSERT IGNORE INTO goods VALUES
    ('kettle', 'Copper kettle', 49.00),
    ('lantern', 'Storm lantern', 24.50),
    ('oilskin', 'Oilskin jacket', 129.90);
