"""From long videos to clips of people: the paper's step 2. See docs/cutting.md."""
