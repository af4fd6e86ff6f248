-- A small source database for a first pipeline: sqlite3 shop.db < examples/shop.sql

-- With this, the application's writes and the pipeline's reads never wait for each other.
PRAGMA journal_mode = WAL;

CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, placed DATE, status TEXT);
CREATE TABLE items (
  order_id INTEGER,
  line INTEGER,
  product TEXT,
  amount DECIMAL(9, 2),
  PRIMARY KEY (order_id, line)
);

INSERT INTO customers VALUES (1, 'Huber Pumpen', 'Linz'), (2, 'Valves & Co', 'Leeds');
INSERT INTO orders VALUES
  (1, 1, '2026-03-01', 'shipped'),
  (2, 2, '2026-03-02', 'open'),
  (3, 1, '2026-03-02', 'open');
INSERT INTO items VALUES
  (1, 1, 'PUMP-100', 1200.00),
  (1, 2, 'SEAL-KIT', 19.90),
  (2, 1, 'VALVE-20', 50.00),
  (3, 1, 'GEAR-42', 70.00);
