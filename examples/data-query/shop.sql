-- Two years of made-up orders. It runs on SQLite and on PostgreSQL.
CREATE TABLE orders (id INTEGER PRIMARY KEY, day TEXT, region TEXT, product TEXT, channel TEXT, units INTEGER, price INTEGER);
CREATE TABLE refunds (order_id INTEGER PRIMARY KEY, amount INTEGER);

INSERT INTO orders
WITH RECURSIVE dice (id, roll) AS (SELECT 1, 4242 UNION ALL SELECT id + 1, (roll * 75 + 74) % 65537 FROM dice WHERE id < 2000)
SELECT id,
    (2025 + id % 2) || '-' || substr(CAST(101 + id / 2 % 12 AS TEXT), 2) || '-' || substr(CAST(101 + roll % 28 AS TEXT), 2),
    CASE roll / 28 % 4 WHEN 0 THEN 'north' WHEN 1 THEN 'south' WHEN 2 THEN 'east' ELSE 'west' END,
    CASE roll / 112 % 3 WHEN 0 THEN 'kettle' WHEN 1 THEN 'lamp' ELSE 'chair' END,
    CASE roll / 336 % 3 WHEN 0 THEN 'store' ELSE 'web' END,
    1 + roll / 1008 % 5,
    CASE roll / 112 % 3 WHEN 0 THEN 35 WHEN 1 THEN 48 ELSE 129 END
FROM dice;

INSERT INTO refunds SELECT id, price FROM orders WHERE id % 17 = 0;
