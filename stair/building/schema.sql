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
    source INTEGER REFERENCES sources,  -- NULL if it was filmed on request
    start REAL NOT NULL,
    end REAL NOT NULL,
    copy_of INTEGER REFERENCES clips,
    request INTEGER REFERENCES requests ON DELETE SET NULL,
    in_test INTEGER NOT NULL DEFAULT 0,
    -- The rest follows from the votes.
    state TEXT NOT NULL DEFAULT 'new',  -- new, open, checking, accepted, rejected or none
    label INTEGER REFERENCES classes,
    disputed INTEGER NOT NULL DEFAULT 0,
    menu INTEGER,                       -- which set of labels an open clip waits for
    rank REAL                           -- the lowest goes first
);

CREATE INDEX clips_to_label ON clips (menu, rank) WHERE state = 'open';
CREATE INDEX clips_by_state ON clips (state, label);
CREATE INDEX clips_by_request ON clips (request) WHERE request IS NOT NULL;
CREATE INDEX clips_in_test ON clips (id) WHERE in_test;

-- Apart from `clips`, whose rows are read often and should stay small.
CREATE TABLE appearances (
    clip INTEGER PRIMARY KEY REFERENCES clips,
    hashes BLOB,                        -- perceptual hashes, to find near-copies
    features BLOB                       -- SigLIP's, little-endian float16
);

CREATE TABLE settings (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    json TEXT NOT NULL
);

CREATE TABLE classes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    position INTEGER NOT NULL,
    description TEXT NOT NULL DEFAULT '',
    features BLOB                       -- SigLIP's, of the name
);

CREATE TABLE people (
    id INTEGER PRIMARY KEY,             -- 1 is the owner
    name TEXT NOT NULL,
    secret TEXT UNIQUE,                 -- NULL once removed
    admitted INTEGER NOT NULL DEFAULT 0,
    attempts INTEGER NOT NULL DEFAULT 0,
    score REAL,                         -- in the last attempt at the test
    seen REAL NOT NULL,                 -- Unix time, like all times below
    menu INTEGER,
    last_check INTEGER                  -- the clip where the search for their next check starts
);

CREATE TABLE requests (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    label INTEGER NOT NULL REFERENCES classes ON DELETE CASCADE,
    person INTEGER REFERENCES people,   -- NULL for anyone
    wanted INTEGER NOT NULL
);

-- Questions that are handed out. One that has expired can be answered until its clip goes to someone else.
CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    clip INTEGER NOT NULL REFERENCES clips,
    person INTEGER NOT NULL REFERENCES people,
    kind TEXT NOT NULL,                 -- label or check
    offered TEXT NOT NULL,              -- a JSON list of classes: those to choose from, or the one to check
    expires REAL NOT NULL,
    UNIQUE (clip, person)
);

CREATE INDEX tasks_by_person ON tasks (person);

CREATE TABLE votes (
    id INTEGER PRIMARY KEY,
    task INTEGER UNIQUE,                -- the one it answered, so that an answer sent twice counts once
    clip INTEGER NOT NULL REFERENCES clips,
    person INTEGER NOT NULL REFERENCES people,
    kind TEXT NOT NULL,                 -- label, film, check or settle
    offered TEXT NOT NULL,
    label INTEGER REFERENCES classes,   -- NULL for none of those offered, which in a check means "wrong"
    final INTEGER NOT NULL,             -- the owner's decision, which nobody checks
    time REAL NOT NULL
);

CREATE INDEX votes_by_clip ON votes (clip, person, kind, label);
CREATE UNIQUE INDEX one_check_each ON votes (clip, person) WHERE kind = 'check';

-- By which an export knows the project that it came from.
CREATE TABLE project AS SELECT lower(hex(randomblob(16))) AS identity;
