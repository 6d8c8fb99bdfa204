"""Devices, the ranks of a job, and the pool of workers."""
