"""A recogniser for a user's own videos: a motion network and an appearance network, voting together."""
