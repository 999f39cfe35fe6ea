"""Running a study: config, plan, blocks and workers."""
