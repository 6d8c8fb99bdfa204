"""The paper's steps 3 to 5: who is asked about which clip, and what the answers decide.

The functions here take a connection on which the caller has begun a transaction.
"""
