"""Building a dataset as STAIR Actions was built: cutting videos, labelling and checking the clips, and exporting."""
