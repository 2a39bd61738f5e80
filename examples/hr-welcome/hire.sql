-- Hires one person. Set @name, @email and @kind first. The kind becomes the routing key.
START TRANSACTION;

INSERT INTO employee (name, email, kind) VALUES (@name, @email, @kind);

INSERT INTO tidings_outbox (message) VALUES (JSON_OBJECT(
  'to', CONCAT('hr:', @kind),
  'data', JSON_OBJECT('id', LAST_INSERT_ID(), 'name', @name, 'email', @email)
));

COMMIT;
