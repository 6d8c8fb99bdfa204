-- A project's database. Times within a video are seconds from its first frame.

CREATE TABLE sources (
    id INTEGER PRIMARY KEY,
    identity TEXT NOT NULL UNIQUE,      -- of the content, so a moved or repeated file is not cut twice
    path TEXT NOT NULL,                 -- absolute, percent-encoded, since a name need not be UTF-8
    duration REAL NOT NULL,
    position REAL NOT NULL DEFAULT 0,   -- everything before it is in `clips` or `dropped`
    finished INTEGER NOT NULL DEFAULT 0
);

CREATE TABLE dropped (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source INTEGER NOT NULL REFERENCES sources,
    start REAL NOT NULL,
    end REAL NOT NULL,
    reason TEXT NOT NULL
);

CREATE INDEX dropped_by_source ON dropped (source, reason);

CREATE TABLE clips (
    id INTEGER PRIMARY KEY,
    file TEXT NOT NULL UNIQUE,          -- relative to the project's folder
    source INTEGER REFERENCES sources,
    start REAL NOT NULL,
    end REAL NOT NULL,
    copy_of INTEGER REFERENCES clips
);

-- Apart from `clips`, whose rows are read often and should stay small.
CREATE TABLE appearances (
    clip INTEGER PRIMARY KEY REFERENCES clips,
    hashes BLOB,                        -- perceptual hashes, to find near-copies
    features BLOB                       -- SigLIP's, little-endian float16
);
