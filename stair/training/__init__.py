"""What `stair train`, `evaluate`, `fuse` and `finetune` do."""
