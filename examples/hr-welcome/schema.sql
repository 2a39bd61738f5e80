-- The application's own table. `tidings outbox schema mysql` prints the outbox's.
CREATE TABLE employee (
  id BIGINT AUTO_INCREMENT PRIMARY KEY,
  name VARCHAR(200) NOT NULL,
  email VARCHAR(254) NOT NULL UNIQUE,
  kind VARCHAR(20) NOT NULL
) ENGINE = InnoDB CHARACTER SET utf8mb4;
