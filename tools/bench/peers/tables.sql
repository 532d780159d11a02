-- The tables of a site that keeps its likes in MySQL alone.
CREATE TABLE peer_likes (
    id       VARBINARY(512) NOT NULL,
    user     VARBINARY(128) NOT NULL,
    liked    BOOLEAN        NOT NULL DEFAULT TRUE,
    liked_at DATETIME(6)    NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
    PRIMARY KEY (id, user),
    KEY by_user (user, liked_at),
    KEY by_time (id, liked_at)
);

CREATE TABLE peer_counts (
    id    VARBINARY(512) PRIMARY KEY,
    likes BIGINT NOT NULL
);
